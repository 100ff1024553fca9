// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},pack-operands{target=avx512-vnni},bufferize,schedule{target=avx512-vnni}' -o %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: opt-tool %t.mlir --lower-to llvm | filecheck %s --check-prefix LLVM

// Four products of bytes are one instruction.
// CHECK: ll.dot {{.*}}vector<16xi32>
// LLVM: call <16 x i32> @llvm.x86.avx512.vpdpbusd.512
func.func @main(%a: tensor<4x64xui8>, %w: tensor<16x64xi8>) -> tensor<4x16xi32> {
  %b = onnx.Transpose(%w) : (tensor<16x64xi8>) -> tensor<64x16xi8>
  %y = onnx.MatMulInteger(%a, %b) : (tensor<4x64xui8>, tensor<64x16xi8>) -> tensor<4x16xi32>
  func.return %y : tensor<4x16xi32>
}

// RUN: opt-tool %s --cpu sse --lower-to vector | filecheck %s -DLANES=4
// RUN: opt-tool %s --cpu avx2 --lower-to vector | filecheck %s -DLANES=8
// RUN: opt-tool %s --cpu avx512 --lower-to vector | filecheck %s -DLANES=16
// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},bufferize,schedule{target=neon}' -o %t.mlir
// RUN: filecheck %s -DLANES=4 < %t.mlir
// RUN: opt-tool %t.mlir --lower-to llvm | filecheck %s --check-prefix LLVM

// Equal nests share their code.
// CHECK: ll.launch @elementwise_37({{.*}}, %x)
// CHECK: ll.launch @elementwise_37({{.*}}, %y)

// Elementwise: whole vectors, then a masked one.
// CHECK-LABEL: func.func private @elementwise_37
// CHECK:       arith.negf {{.*}} : vector<[[LANES]]xf32>
// CHECK:       vector.maskedstore

// A contraction carries a tile of sums through its loop.
// CHECK-LABEL: func.func private @contraction_2x16x50
// CHECK:       scf.for {{.*}} -> (vector<[[LANES]]xf32>, vector<[[LANES]]xf32>
// CHECK:         vector.fma

// A row is reduced in vectors, and across their lanes at the end.
// CHECK-LABEL: func.func private @reduction_37
// CHECK:       arith.maximumf {{.*}} : vector<[[LANES]]xf32>
// CHECK:       vector.reduction <maximumf>

// LLVM: target triple = "aarch64
// LLVM: fneg <4 x float>
func.func @main(%x: tensor<37xf32>, %y: tensor<37xf32>, %a: tensor<2x50xf32>, %b: tensor<50x16xf32>)
    -> (tensor<37xf32>, tensor<37xf32>, tensor<2x16xf32>, tensor<1xf32>) {
  %0 = onnx.Neg(%x) : (tensor<37xf32>) -> tensor<37xf32>
  %1 = onnx.Neg(%y) : (tensor<37xf32>) -> tensor<37xf32>
  %2 = onnx.MatMul(%a, %b) : (tensor<2x50xf32>, tensor<50x16xf32>) -> tensor<2x16xf32>
  %3 = onnx.ReduceMax(%x) : (tensor<37xf32>) -> tensor<1xf32>
  func.return %0, %1, %2, %3 : tensor<37xf32>, tensor<37xf32>, tensor<2x16xf32>, tensor<1xf32>
}

// RUN: opt-tool %s --cpu avx2 --precision fast --lower-to kernels | filecheck %s
// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},round-products{target=avx2}' \
// RUN:   | filecheck %s --check-prefix PASS
// RUN: opt-tool %s --precision fast --check-stages --random-inputs --tolerance 1e-3

// Each row and each column gets a step, and the contraction sums their codes.
// PASS:       ll.reduction ["max", "add"]
// PASS:       arith.trunci {{.*}} to i16
// PASS:       ll.contraction
// PASS:       epilogue(%{{.*}} : i32
// CHECK:      #ll.schedule<contraction, {{.*}} dot = hh
func.func @main(%x: tensor<64x64xf32>, %w: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  func.return %y : tensor<64x64xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[1, 2], [3, 4]]' | filecheck %s --check-prefix RESULT

// Each step of the loop finds a pivot and clears its column.
// PRINTED: %y = onnx.Det(%x)
// CHECK: scf.while
// CHECK: math.absf
// CHECK: arith.divf
// RESULT: y: tensor<f32> = -2.0
func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
  %y = onnx.Det(%x) : (tensor<2x2xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// Only a square matrix has a determinant.
// CHECK: (onnx.Det): expected square matrices, not 1x2
func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
  %row = ll.constant tensor<1x2xf32> = [1.0, 2.0]
  %y = onnx.Det(%row) : (tensor<1x2xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

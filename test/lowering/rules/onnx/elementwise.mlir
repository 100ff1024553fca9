// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[-4, 0, 9]' | filecheck %s --check-prefix RESULT

// Clip uses the maximum and minimum that pass NaN on.
// PRINTED: %y = onnx.Clip(%x, %low, %high)
// CHECK: linalg.generic
// CHECK: arith.maximumf
// CHECK: arith.minimumf
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<3xf32> = [-1.0, 0.0, 2.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %low = ll.constant tensor<f32> = [-1.0]
  %high = ll.constant tensor<f32> = [2.0]
  %y = onnx.Clip(%x, %low, %high) : (tensor<3xf32>, tensor<f32>, tensor<f32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// Sign is two selections.
// PRINTED: %y = onnx.Sign(%x)
// CHECK: arith.select
// CHECK: arith.select
// RESULT: y: tensor<3xf32> = [-1.0, 0.0, 1.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.Sign(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// Floats have no bits to invert.
// CHECK: (onnx.BitwiseNot): there is no xor of float
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.BitwiseNot(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[1, 2]' | filecheck %s --check-prefix RESULT

// Adagrad's first step has the size of the rate.
// PRINTED: %moved, %total = onnx.Adagrad(%rate, %step, %x, %gradient, %squares) {epsilon = 0.000000e+00 : f32}
// CHECK: math.sqrt
// RESULT: moved: tensor<2xf32> = [0.5, 2.5]
// RESULT: total: tensor<2xf32> = [9.0, 16.0]
func.func @main(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %rate = ll.constant tensor<f32> = [0.5]
  %step = ll.constant tensor<i64> = [0]
  %gradient = ll.constant tensor<2xf32> = [3.0, -4.0]
  %squares = ll.constant tensor<2xf32> = [0.0, 0.0]
  %moved, %total = onnx.Adagrad(%rate, %step, %x, %gradient, %squares) {epsilon = 0.000000e+00 : f32}
    : (tensor<f32>, tensor<i64>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  func.return %moved, %total : tensor<2xf32>, tensor<2xf32>
}

// -----

// Adam keeps two states for each tensor.
// CHECK: (onnx.Adam): expected 4 inputs for each tensor, not 2 in all
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %rate = ll.constant tensor<f32> = [0.5]
  %step = ll.constant tensor<i64> = [0]
  %gradient = ll.constant tensor<2xf32> = [3.0, -4.0]
  %y = onnx.Adam(%rate, %step, %x, %gradient)
    : (tensor<f32>, tensor<i64>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

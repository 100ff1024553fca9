// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[-1, -2], [-5, -5]]' | filecheck %s --check-prefix RESULT

// The mean is weighted by class.
// PRINTED: %y = onnx.NegativeLogLikelihoodLoss(%x, %labels, %weights)
// CHECK: arith.negf
// CHECK: arith.divf
// RESULT: y: tensor<f32> = 3.0
func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
  %labels = ll.constant tensor<2xi64> = [1, 0]
  %weights = ll.constant tensor<2xf32> = [1.0, 2.0]
  %y = onnx.NegativeLogLikelihoodLoss(%x, %labels, %weights)
    : (tensor<2x2xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// Cross entropy is the same loss after a LogSoftmax.
// PRINTED: %y = onnx.SoftmaxCrossEntropyLoss(%x, %labels) {reduction = "none"}
// CHECK: math.exp
// CHECK: math.log1p
// RESULT: y: tensor<2xf32> = [1.31326, 0.693147]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2xf32> {
  %labels = ll.constant tensor<2xi64> = [1, 0]
  %y = onnx.SoftmaxCrossEntropyLoss(%x, %labels) {reduction = "none"}
    : (tensor<2x2xf32>, tensor<2xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// A label must name a class.
// CHECK: (onnx.NegativeLogLikelihoodLoss): index of a class 2 is out of range [0, 1]
func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
  %labels = ll.constant tensor<2xi64> = [0, 2]
  %y = onnx.NegativeLogLikelihoodLoss(%x, %labels)
    : (tensor<2x2xf32>, tensor<2xi64>) -> tensor<f32>
  func.return %y : tensor<f32>
}

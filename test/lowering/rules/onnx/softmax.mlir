// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[1000, 1001]' | filecheck %s --check-prefix RESULT

// The maximum comes off before the exponential.
// PRINTED: %y = onnx.Softmax(%x)
// CHECK: arith.maximumf
// CHECK: arith.subf
// CHECK: math.exp
// RESULT: y: tensor<2xf32> = [0.268941, 0.731059]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = onnx.Softmax(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// LogSoftmax takes no logarithm of a rounded probability.
// PRINTED: %y = onnx.LogSoftmax(%x)
// CHECK: math.log1p
// RESULT: y: tensor<2xf32> = [-1.31326, -0.313262]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = onnx.LogSoftmax(%x) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// The axis must exist.
// CHECK: (onnx.Hardmax): axis 1 is out of range for rank 1
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = onnx.Hardmax(%x) {axis = 1 : i64} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

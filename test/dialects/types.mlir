// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: {{.*}}(onnx.MatMul): cannot multiply
func.func @operands(%x: tensor<2x3xf32>, %w: tensor<4x5xf32>) {
  %y = onnx.MatMul(%x, %w) : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  func.return
}

// -----

// CHECK: error: {{.*}}(tf.Relu): it gives a tensor<?x3xf32>, not a tensor<2x4xf32>
func.func @sizes(%x: tensor<?x3xf32>) {
  %y = tf.Relu(%x) : (tensor<?x3xf32>) -> tensor<2x4xf32>
  func.return
}

// -----

// CHECK: error: {{.*}}(ov.Less): it gives a tensor<3xi1>, not a tensor<*xf32>
func.func @elements(%x: tensor<3xf32>) {
  %y = ov.Less(%x, %x) : (tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
  func.return
}

// -----

// CHECK: error: {{.*}}(tfl.RESHAPE): it gives a tensor<3x2xf32>, not a tensor<6xf32>
func.func @constants(%x: tensor<2x3xf32>) {
  %shape = ll.constant tensor<2xi32> = [3, 2]
  %y = tfl.RESHAPE(%x, %shape) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<6xf32>
  func.return
}

// -----

// A type may tell more or less than the rule does, and what only a run can tell is taken on trust.
// CHECK: func.func @open
func.func @open(%x: tensor<?x3xf32>, %axes: tensor<?xi64>) {
  %0 = onnx.Relu(%x) : (tensor<?x3xf32>) -> tensor<2x?xf32>
  %1 = onnx.Squeeze(%x, %axes) : (tensor<?x3xf32>, tensor<?xi64>) -> tensor<3xf32>
  func.return
}

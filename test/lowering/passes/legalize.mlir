// RUN: opt-tool %s --split-input-file -p legalize-to-onnx | opt-tool --split-input-file | filecheck %s

// Weights are transposed once and for all, and the changes of layout between two ops cancel.
// CHECK-LABEL: func.func
// CHECK-NEXT: onnx.Transpose(%x)
// CHECK-NEXT: ll.constant tensor<3x2x1x1xf32> = [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]
// CHECK-NEXT: onnx.Conv{{.*}}auto_pad = "SAME_UPPER"{{.*}} -> tensor<?x3x4x4xf32>
// CHECK-NEXT: onnx.AveragePool
// CHECK-NEXT: onnx.Transpose{{.*}} -> tensor<?x3x3x3xf32>
// CHECK-NEXT: func.return
func.func @main(%x: tensor<?x8x8x2xf32>) -> (!ll.unknown) {
  %w = ll.constant tensor<1x1x2x3xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
  %c = tf.Conv2D(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : (tensor<?x8x8x2xf32>, tensor<1x1x2x3xf32>) -> !ll.unknown
  %y = tf.AvgPool(%c) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"} : (!ll.unknown) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// What TensorFlow refuses and ONNX would accept is checked first.
// CHECK-LABEL: func.func
// CHECK: ll.check {{.*}}(tf.Gather): index {} is out of range [0, 4]
// CHECK: onnx.Gather(%x, %at)
func.func @main(%x: tensor<5xf32>, %at: tensor<3xi32>) -> (!ll.unknown) {
  %y = tf.Gather(%x, %at) : (tensor<5xf32>, tensor<3xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// What ONNX lacks becomes linalg, which has no unsigned types.
// CHECK-LABEL: func.func
// CHECK: unrealized_conversion_cast %x : tensor<4xui8> to tensor<4xi8>
// CHECK: arith.shrui
// CHECK: unrealized_conversion_cast {{.*}} : tensor<4xi8> to tensor<4xui8>
// CHECK: onnx.Mul({{.*}}) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
func.func @main(%x: tensor<4xui8>) -> (!ll.unknown) {
  %shifted = tf.RightShift(%x, %x) : (tensor<4xui8>, tensor<4xui8>) -> !ll.unknown
  %y = tf.Mul(%shifted, %x) : (!ll.unknown, tensor<4xui8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The rank of the result depends on an input, so the op has to wait for a run.
// CHECK-LABEL: func.func
// CHECK-NEXT: tf.Sum
func.func @main(%x: tensor<2x2xf32>, %axes: tensor<1xi32>) -> (!ll.unknown) {
  %y = tf.Sum(%x, %axes) : (tensor<2x2xf32>, tensor<1xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// Branches become scf, with ONNX ops inside.
// CHECK-LABEL: func.func
// CHECK: scf.if
// CHECK-NEXT: onnx.Tanh(%x)
// CHECK: else
// CHECK-NEXT: scf.yield %x
func.func @main(%flag: tensor<i1>, %x: tensor<2xf32>) -> !ll.unknown {
  %y = tf.If(%flag) then_branch {
    %z = tf.Tanh(%x) : (tensor<2xf32>) -> !ll.unknown
    ll.yield %z : !ll.unknown
  } else_branch {
    ll.yield %x : tensor<2xf32>
  } : (tensor<i1>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The other formats take the same road.
// CHECK-LABEL: func.func
// CHECK: onnx.Tanh(%x)
// CHECK-NOT: {{tfl|ov}}.
// CHECK: func.return
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ov.Tanh(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %z = tfl.TANH(%y) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %z : tensor<2xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s

// CHECK: the input filter is missing
func.func @main(%x: tensor<1x4x4x1xf32>) -> (!ll.unknown) {
  %y = tf.Conv2D(%x) : (tensor<1x4x4x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the attribute alpha must be a float
func.func @main(%x: tensor<2xf32>) -> (!ll.unknown) {
  %y = tf.LeakyRelu(%x) {alpha = "steep"} : (tensor<2xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// AddN does not broadcast.
// CHECK: node "y" (tf.AddN): each input must have the shape 2x3, not 1x3
func.func @main(%x: tensor<2x3xf32>, %z: tensor<1x3xf32>) -> (!ll.unknown) {
  %y = tf.AddN(%x, %z) : (tensor<2x3xf32>, tensor<1x3xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: node "y" (tf.Gather): index -1 is out of range [0, 1]
func.func @main(%x: tensor<2xf32>) -> (!ll.unknown) {
  %at = ll.constant tensor<i32> = [-1]
  %y = tf.Gather(%x, %at) : (tensor<2xf32>, tensor<i32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: strides must be 1 for the batch and the channels
func.func @main(%x: tensor<1x4x4x1xf32>, %w: tensor<1x1x1x1xf32>) -> (!ll.unknown) {
  %y = tf.Conv2D(%x, %w) {strides = [2, 1, 1, 1], padding = "SAME"} : (tensor<1x4x4x1xf32>, tensor<1x1x1x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: there can be only one ellipsis
func.func @main(%x: tensor<2x2xf32>) -> (!ll.unknown) {
  %at = ll.constant tensor<2xi32> = [1, 1]
  %y = tf.StridedSlice(%x, %at, %at, %at) {ellipsis_mask = 3} : (tensor<2x2xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: align_corners and half_pixel_centers exclude each other
func.func @main(%x: tensor<1x2x2x1xf32>) -> (!ll.unknown) {
  %size = ll.constant tensor<2xi32> = [1, 4]
  %y = tf.ResizeBilinear(%x, %size) {align_corners = true, half_pixel_centers = true} : (tensor<1x2x2x1xf32>, tensor<2xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: expected a list of tensors
func.func @main(%x: tensor<2xf32>) -> (!ll.unknown) {
  %y = tf.TensorListLength(%x) : (tensor<2xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

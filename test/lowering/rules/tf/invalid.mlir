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

// -----

// The compiler does no work for a count that the op merely declares.
// CHECK: the op has 1 outputs, but declares 1099511627776
func.func @main(%x: tensor<?xf32>) -> (!ll.unknown) {
  %y = tf.Unpack(%x) {num = 1099511627776} : (tensor<?xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the op has 2 outputs, but declares 1099511627776
func.func @main(%x: tensor<2xf32>, %a: tensor<2xi32>) -> (!ll.unknown) {
  %y, %z = tf.DynamicPartition(%x, %a) {num_partitions = 1099511627776} : (tensor<2xf32>, tensor<2xi32>) -> (!ll.unknown, !ll.unknown)
  func.return %y : !ll.unknown
}

// -----

// CHECK: expected integers, not float
func.func @main(%x: tensor<2xf32>, %a: tensor<2xf32>) -> (!ll.unknown) {
  %b = ll.constant tensor<i32> = [2]
  %y = tf.UnsortedSegmentSum(%x, %a, %b) : (tensor<2xf32>, tensor<2xf32>, tensor<i32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: expected a vector, not a tensor of rank 2
func.func @main(%a: tensor<f32>) -> (!ll.unknown) {
  %x = ll.constant tensor<2x2xi32> = [1, 2, 3, 4]
  %y = tf.Fill(%x, %a) : (tensor<2x2xi32>, tensor<f32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: align must be one of {{.*}}, not UP_DOWN
func.func @main(%x: tensor<2x2xf32>, %b: tensor<f32>) -> (!ll.unknown) {
  %a = ll.constant tensor<i32> = [0]
  %y = tf.MatrixDiagPartV3(%x, %a, %b) {align = "UP_DOWN"} : (tensor<2x2xf32>, tensor<i32>, tensor<f32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the explicit_paddings do not fit the padding VALID
func.func @main(%x: tensor<1x2x2x1xf32>) -> (!ll.unknown) {
  %y = tf.MaxPool(%x) {ksize = [1, 1, 1, 1], strides = [1, 1, 1, 1], padding = "VALID", explicit_paddings = [0, 0, 1, 1, 0, 0, 0, 0]} : (tensor<1x2x2x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the range ends before it starts
func.func @main(%x: tensor<2xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<f32> = [1.0]
  %b = ll.constant tensor<f32> = [-1.0]
  %y = tf.FakeQuantWithMinMaxVars(%x, %a, %b) : (tensor<2xf32>, tensor<f32>, tensor<f32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s

// CHECK: the input axis is missing
func.func @main(%x: tensor<2xf32>, %i: tensor<1xi64>) -> tensor<1xf32> {
  %y = ov.Gather(%x, %i) : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32>
  func.return %y : tensor<1xf32>
}

// -----

// CHECK: the attribute axis must be an integer
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ov.SoftMax(%x) {axis = "last"} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: mode must be one of half_to_even, half_away_from_zero, not up
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ov.Round(%x) {mode = "up"} : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: without broadcasting, each operand must have the shape 2, not 1
func.func @main(%x: tensor<2xf32>, %z: tensor<1xf32>) -> tensor<2xf32> {
  %y = ov.Add(%x, %z) {auto_broadcast = "none"} : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: an input of 1x3x8 and weights of 4x2x3 do not make 2 groups
func.func @main(%x: tensor<1x3x8xf32>, %w: tensor<2x2x2x3xf32>) -> tensor<1x4x6xf32> {
  %y = ov.GroupConvolution(%x, %w) : (tensor<1x3x8xf32>, tensor<2x2x2x3xf32>) -> tensor<1x4x6xf32>
  func.return %y : tensor<1x4x6xf32>
}

// -----

// CHECK: the indices must have the shape 2x1, not 4x1
func.func @main(%x: tensor<2x3xf32>, %i: tensor<4x1xi64>) -> tensor<2x1xf32> {
  %axis = ll.constant tensor<i64> = [1]
  %y = ov.Gather(%x, %i, %axis) {batch_dims = 1} : (tensor<2x3xf32>, tensor<4x1xi64>, tensor<i64>) -> tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}

// -----

// CHECK: cannot pool a size of 4 to 0
func.func @main(%x: tensor<1x1x4xf32>) -> tensor<1x1x0xf32> {
  %size = ll.constant tensor<1xi64> = [0]
  %y = ov.AdaptiveAvgPool(%x, %size) : (tensor<1x1x4xf32>, tensor<1xi64>) -> tensor<1x1x0xf32>
  func.return %y : tensor<1x1x0xf32>
}

// -----

// CHECK: soft suppression is not supported
func.func @main(%boxes: tensor<1x2x4xf32>, %scores: tensor<1x1x2xf32>) -> tensor<?x3xi64> {
  %most = ll.constant tensor<i64> = [1]
  %half = ll.constant tensor<f32> = [0.5]
  %y = ov.NonMaxSuppression(%boxes, %scores, %most, %half, %half, %half) : (tensor<1x2x4xf32>, tensor<1x1x2xf32>, tensor<i64>, tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<?x3xi64>
  func.return %y : tensor<?x3xi64>
}

// -----

// The gates are cut out of the weights, so all must be there.
// CHECK: W must have the shape 1x8x3, not 1x2x3
func.func @main(%x: tensor<1x3xf32>, %a: tensor<1x2xf32>, %b: tensor<1x2xf32>, %c: tensor<2x3xf32>, %d: tensor<8x2xf32>, %e: tensor<8xf32>) -> (!ll.unknown) {
  %y = ov.LSTMCell(%x, %a, %b, %c, %d, %e) : (tensor<1x3xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<2x3xf32>, tensor<8x2xf32>, tensor<8xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: B must have the shape 1x6, not 1x8
func.func @main(%x: tensor<1x3xf32>, %a: tensor<1x2xf32>, %b: tensor<6x3xf32>, %c: tensor<6x2xf32>, %d: tensor<8xf32>) -> (!ll.unknown) {
  %y = ov.GRUCell(%x, %a, %b, %c, %d) : (tensor<1x3xf32>, tensor<1x2xf32>, tensor<6x3xf32>, tensor<6x2xf32>, tensor<8xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: expected one element, not 2
func.func @main(%x: tensor<2x3xf32>, %a: tensor<1xi64>) -> (!ll.unknown) {
  %b = ll.constant tensor<2xi64> = [-1, -1]
  %y = ov.Gather(%x, %a, %b) : (tensor<2x3xf32>, tensor<1xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the pads must have the shape 2, not 1
func.func @main(%x: tensor<2x3xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<1xi64> = [1]
  %b = ll.constant tensor<3xi64> = [1, 1, 1]
  %y = ov.Pad(%x, %a, %b) : (tensor<2x3xf32>, tensor<1xi64>, tensor<3xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: pads_begin and pads_end differ in length
func.func @main(%x: tensor<1x1x2x2xf32>) -> (!ll.unknown) {
  %y = ov.MaxPool(%x) {kernel = [1, 1], pads_begin = [0], pads_end = [0, 0, 0]} : (tensor<1x1x2x2xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the axes do not place 2x3 in 3x2
func.func @main(%x: tensor<2x3xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<2xi64> = [3, 2]
  %b = ll.constant tensor<2xi64> = [1, 0]
  %y = ov.Broadcast(%x, %a, %b) {mode = "explicit"} : (tensor<2x3xf32>, tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the updates must have the shape 2x3, not 3x2
func.func @main(%x: tensor<4x3xf32>, %a: tensor<2xi64>, %b: tensor<3x2xf32>) -> (!ll.unknown) {
  %c = ll.constant tensor<i64> = [0]
  %y = ov.ScatterUpdate(%x, %a, %b, %c) : (tensor<4x3xf32>, tensor<2xi64>, tensor<3x2xf32>, tensor<i64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: along the batch, the block must be 1 and the margins 0
func.func @main(%x: tensor<1x2xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<2xi64> = [1, 2]
  %b = ll.constant tensor<2xi64> = [1, 0]
  %c = ll.constant tensor<2xi64> = [0, 0]
  %y = ov.SpaceToBatch(%x, %a, %b, %c) : (tensor<1x2xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: begin_mask must hold only 0 and 1
func.func @main(%x: tensor<2x2xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<2xi64> = [1, 1]
  %b = ll.constant tensor<2xi64> = [2, 2]
  %y = ov.StridedSlice(%x, %a, %b) {begin_mask = [2, 0]} : (tensor<2x2xf32>, tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the op has 2 outputs, but declares 1099511627776
func.func @main(%x: tensor<0xf32>) -> (!ll.unknown) {
  %a = ll.constant tensor<i64> = [0]
  %y, %z = ov.Split(%x, %a) {num_splits = 1099511627776} : (tensor<0xf32>, tensor<i64>) -> (!ll.unknown, !ll.unknown)
  func.return %y : !ll.unknown
}

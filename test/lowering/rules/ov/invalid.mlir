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

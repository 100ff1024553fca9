// RUN: opt-tool %s -p legalize-to-onnx | filecheck %s

// The groups move from the shape of the weights to an attribute.
// CHECK-LABEL: @grouped
// CHECK:       %[[W:.*]] = ll.constant tensor<2x1x2xf32>
// CHECK-NEXT:  onnx.Conv(%x, %[[W]])
// CHECK-SAME:  group = 2
// CHECK-SAME:  pads = [1 : i64, 0 : i64]
// CHECK:       onnx.Clip(
// CHECK-NOT:   ov.
func.func @grouped(%x: tensor<?x2x8xf32>) -> tensor<?x2x8xf32> {
  %stored = ll.constant tensor<2x1x1x2xf16> = [1.0, 2.0, 3.0, 4.0]
  %w = ov.Convert(%stored) {destination_type = f32} : (tensor<2x1x1x2xf16>) -> tensor<2x1x1x2xf32>
  %c = ov.GroupConvolution(%x, %w) {pads_begin = [1], pads_end = [0]} : (tensor<?x2x8xf32>, tensor<2x1x1x2xf32>) -> tensor<?x2x8xf32>
  %y = ov.Clamp(%c) {min = 0.0, max = 6.0} : (tensor<?x2x8xf32>) -> tensor<?x2x8xf32>
  func.return %y : tensor<?x2x8xf32>
}

// Transposes that undo each other cancel.
// CHECK-LABEL: @product
// CHECK-NOT:   onnx.Transpose
// CHECK:       onnx.MatMul(%x, %w)
func.func @product(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %order = ll.constant tensor<2xi64> = [1, 0]
  %t = ov.Transpose(%w, %order) : (tensor<3x4xf32>, tensor<2xi64>) -> tensor<4x3xf32>
  %y = ov.MatMul(%x, %t) {transpose_b = true} : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// What OpenVINO shares with TensorFlow goes through its rules.
// CHECK-LABEL: @shared
// CHECK:       onnx.Slice(%x
// CHECK:       onnx.Squeeze(
// CHECK-SAME:  -> tensor<3xf32>
func.func @shared(%x: tensor<2x3xf32>) -> tensor<3xf32> {
  %one = ll.constant tensor<1xi64> = [1]
  %y = ov.StridedSlice(%x, %one, %one) {shrink_axis_mask = [1]} : (tensor<2x3xf32>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// No ONNX op gives zeros for indices that are out of range.
// CHECK-LABEL: @zeros
// CHECK-NOT:   onnx.Gather
// CHECK:       linalg.generic
func.func @zeros(%x: tensor<5xf32>, %i: tensor<?xi32>) -> tensor<?xf32> {
  %y = ov.LegacyGather(%x, %i) : (tensor<5xf32>, tensor<?xi32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// RUN: opt-tool %s --split-input-file --lower-to linalg | filecheck %s

// Compressed weights are widened and transposed at compile time, which leaves one product.
// CHECK-LABEL: @dense
// CHECK-NOT:   f16
// CHECK:       ll.constant tensor<2x3xf32> = [1.0, 3.0, 5.0, 2.0, 4.0, 6.0]
// CHECK:       linalg.matmul
// CHECK-NOT:   linalg.generic
// CHECK:       func.return
func.func @dense(%x: tensor<?x2xf32>) -> tensor<?x3xf32> {
  %stored = ll.constant tensor<3x2xf16> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
  %w = ov.Convert(%stored) {destination_type = f32} : (tensor<3x2xf16>) -> tensor<3x2xf32>
  %y = ov.MatMul(%x, %w) {transpose_b = true} : (tensor<?x2xf32>, tensor<3x2xf32>) -> tensor<?x3xf32>
  func.return %y : tensor<?x3xf32>
}

// -----

// Indices that nothing reads cost nothing.
// CHECK-LABEL: @pool
// CHECK:       linalg.pooling_ncw_max
// CHECK-NOT:   linalg.generic
// CHECK:       func.return
func.func @pool(%x: tensor<1x2x8xf32>) -> tensor<1x2x4xf32> {
  %y, %i = ov.MaxPool(%x) {kernel = [2], strides = [2]} : (tensor<1x2x8xf32>) -> (tensor<1x2x4xf32>, tensor<1x2x4xi64>)
  func.return %y : tensor<1x2x4xf32>
}

// -----

// A chain of shape ops leaves no loops.
// CHECK-LABEL: @flatten
// CHECK-NOT:   linalg.generic
// CHECK:       tensor.collapse_shape %x
// CHECK-SAME:  into tensor<?x6xf32>
func.func @flatten(%x: tensor<?x2x3xf32>) -> tensor<?x6xf32> {
  %zero = ll.constant tensor<1xi64> = [0]
  %six = ll.constant tensor<1xi64> = [6]
  %shape = ov.ShapeOf(%x) : (tensor<?x2x3xf32>) -> tensor<3xi64>
  %batch = ov.Gather(%shape, %zero, %zero) : (tensor<3xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  %target = ov.Concat(%batch, %six) {axis = 0} : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  %y = ov.Reshape(%x, %target) : (tensor<?x2x3xf32>, tensor<2xi64>) -> tensor<?x6xf32>
  func.return %y : tensor<?x6xf32>
}

// RUN: opt-tool %s | opt-tool | filecheck %s

// CHECK-LABEL: @attributes
// CHECK: ov.Convolution(%x, %w) {strides = [2 : i64], auto_pad = "same_upper"}
// CHECK: ov.Convert(%c) {destination_type = f16} : (tensor<?x4x4xf32>) -> tensor<?x4x4xf16>
// CHECK: %y, %i = ov.MaxPool(%h) {kernel = [2 : i64]}
func.func @attributes(%x: tensor<?x3x8xf32>, %w: tensor<4x3x3xf32>) -> tensor<?x4x3xf16> {
  %c = ov.Convolution(%x, %w) {strides = [2], auto_pad = "same_upper"} : (tensor<?x3x8xf32>, tensor<4x3x3xf32>) -> tensor<?x4x4xf32>
  %h = ov.Convert(%c) {destination_type = f16} : (tensor<?x4x4xf32>) -> tensor<?x4x4xf16>
  %y, %i = ov.MaxPool(%h) {kernel = [2]} : (tensor<?x4x4xf16>) -> (tensor<?x4x3xf16>, tensor<?x4x3xi64>)
  func.return %y : tensor<?x4x3xf16>
}

// CHECK-LABEL: @body
// CHECK:      ov.TensorIterator(%x) {inputs = [0 : i64], outputs = [0 : i64]} body {
// CHECK-NEXT: ^bb0(%a: tensor<2xf32>):
// CHECK-NEXT:   ov.Custom(%a) {op_type = "Stretch", factor = 2 : i64}
func.func @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = ov.TensorIterator(%x) {inputs = [0], outputs = [0]} body {
  ^bb0(%a: tensor<2xf32>):
    %b = ov.Custom(%a) {op_type = "Stretch", factor = 2} : (tensor<2xf32>) -> tensor<2xf32>
    ll.yield %b : tensor<2xf32>
  } : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

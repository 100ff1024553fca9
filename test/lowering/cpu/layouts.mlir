// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},assign-layouts' | filecheck %s

// Channels go last from the convolution on, and only the result is transposed back.
// CHECK: ll.contraction outs({{.*}} : tensor<1x7x8x32xf32>)
// CHECK: ll.reduction ["max"] outs({{.*}} : tensor<1x6x7x32xf32>)
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<1x32x6x7xf32>)
func.func @main(%x: tensor<1x16x9x10xf32>) -> tensor<1x32x6x7xf32> {
  %zero = ll.constant tensor<f32> = [0.0]
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [4608.0]
  %ramp = onnx.Range(%zero, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<4608xf32>
  %shape = ll.constant tensor<4xi64> = [32, 16, 3, 3]
  %w = onnx.Reshape(%ramp, %shape) : (tensor<4608xf32>, tensor<4xi64>) -> tensor<32x16x3x3xf32>
  %c = onnx.Conv(%x, %w) : (tensor<1x16x9x10xf32>, tensor<32x16x3x3xf32>) -> tensor<1x32x7x8xf32>
  %y = onnx.MaxPool(%c) {kernel_shape = [2, 2]} : (tensor<1x32x7x8xf32>) -> tensor<1x32x6x7xf32>
  func.return %y : tensor<1x32x6x7xf32>
}

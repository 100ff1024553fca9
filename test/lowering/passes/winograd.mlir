// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},winograd{target=avx2}' | filecheck %s

// The data goes to points, is multiplied there with the transformed weights, and comes back.
// CHECK-LABEL: @dense
// CHECK-NOT:   tensor<64x64x3x3xf32>
// CHECK:       linalg.generic
// CHECK:       linalg.generic
// CHECK:         tensor.extract {{.*}} : tensor<{{[468]x[468]}}x64x64xf32>
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<1x64x48x48xf32>)
func.func @dense(%x: tensor<1x64x50x50xf32>) -> tensor<1x64x48x48xf32> {
  %zero = ll.constant tensor<f32> = [0.0]
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36864.0]
  %ramp = onnx.Range(%zero, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %w = onnx.Reshape(%ramp, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x48x48xf32>
  func.return %y : tensor<1x64x48x48xf32>
}

// Strided windows share too little.
// CHECK-LABEL: @strided
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic
func.func @strided(%x: tensor<1x64x49x49xf32>) -> tensor<1x64x24x24xf32> {
  %zero = ll.constant tensor<f32> = [0.0]
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36864.0]
  %ramp = onnx.Range(%zero, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %w = onnx.Reshape(%ramp, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) {strides = [2, 2]} : (tensor<1x64x49x49xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x24x24xf32>
  func.return %y : tensor<1x64x24x24xf32>
}

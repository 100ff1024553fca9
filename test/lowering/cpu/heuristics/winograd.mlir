// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to vector | filecheck %s --check-prefix VECTOR

// The data goes to points, is multiplied there with the transformed weights, and comes back. The
// direct sum is a launch of its own, which has no tasks while all tiles are even.
// CHECK-LABEL:  @dense
// CHECK:        #ll.schedule<winograd, lanes = 8, outputs = [4, 4], rows = {{.*}}, product = <contraction, {{.*}}, direct = <contraction,
// VECTOR-LABEL: @dense
// VECTOR:       ll.launch @{{.*}}_even(
// VECTOR:       ll.constant memref<6x6x4x64x16xf32>
// VECTOR:       ll.launch @{{.*}}_direct(
func.func @dense(%x: tensor<1x64x50x50xf32>) -> tensor<1x64x48x48xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36865.0]
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %wave = onnx.Sin(%ramp) : (tensor<36864xf32>) -> tensor<36864xf32>
  %w = onnx.Reshape(%wave, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x48x48xf32>
  func.return %y : tensor<1x64x48x48xf32>
}

// -----

// Sums with integer weights may be exact, and must stay so.
// CHECK-LABEL: @integers
// CHECK-NOT:   winograd
func.func @integers(%x: tensor<1x64x50x50xf32>) -> tensor<1x64x48x48xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36865.0]
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %w = onnx.Reshape(%ramp, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x48x48xf32>
  func.return %y : tensor<1x64x48x48xf32>
}

// -----

// Strided windows share too little.
// CHECK-LABEL: @strided
// CHECK-NOT:   winograd
func.func @strided(%x: tensor<1x64x49x49xf32>) -> tensor<1x64x24x24xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36865.0]
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %wave = onnx.Sin(%ramp) : (tensor<36864xf32>) -> tensor<36864xf32>
  %w = onnx.Reshape(%wave, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) {strides = [2, 2]} : (tensor<1x64x49x49xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x24x24xf32>
  func.return %y : tensor<1x64x24x24xf32>
}

// -----

// With few positions, reading four times the weights costs more than it saves.
// CHECK-LABEL: @small
// CHECK-NOT:   winograd
func.func @small(%x: tensor<1x64x4x4xf32>) -> tensor<1x64x2x2xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36865.0]
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %wave = onnx.Sin(%ramp) : (tensor<36864xf32>) -> tensor<36864xf32>
  %w = onnx.Reshape(%wave, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x64x4x4xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x2x2xf32>
  func.return %y : tensor<1x64x2x2xf32>
}

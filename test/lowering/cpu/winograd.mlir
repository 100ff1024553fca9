// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true},winograd{target=avx2}' | filecheck %s
// RUN: opt-tool %s --signature dense -p 'convert-onnx-to-linalg,fuse{reductions=true},winograd{target=avx2},assign-layouts,pack-operands{target=avx2},bufferize,schedule{target=avx2}' | filecheck %s --check-prefix LAUNCH

// Each tile gets a flag. The data goes to points, is multiplied there with the transformed
// weights, and comes back; where the flag is off, the direct sum takes its place.
// CHECK-LABEL: @dense
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<12x1x12x1xi1>)
// CHECK:         tensor.extract {{.*}} : tensor<6x6x64x64xf32>
// CHECK:       linalg.generic {{.*}} outs({{.*}} : tensor<1x64x48x48xf32>)
// CHECK:         tensor.extract {{.*}} : tensor<64x64x3x3xf32>
// CHECK:         arith.select
// CHECK-NEXT:    linalg.yield

// The direct sum is a kernel of its own, which has no tasks while all tiles are even.
// LAUNCH-LABEL: @dense
// LAUNCH:       [[EVEN:%[0-9]+]] = memref.load {{.*}} : memref<i1>
// LAUNCH:       ll.launch @group
// LAUNCH:       arith.xori [[EVEN]]
// LAUNCH:       arith.select
// LAUNCH:       ll.launch {{.*}} memref<4x64x3x3x16xf32>
func.func @dense(%x: tensor<1x64x50x50xf32>) -> tensor<1x64x48x48xf32> {
  %zero = ll.constant tensor<f32> = [0.0]
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [36864.0]
  %ramp = onnx.Range(%zero, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<36864xf32>
  %wave = onnx.Sin(%ramp) : (tensor<36864xf32>) -> tensor<36864xf32>
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %w = onnx.Reshape(%wave, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x64x50x50xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x48x48xf32>
  func.return %y : tensor<1x64x48x48xf32>
}

// Sums with integer weights may be exact, and must stay so.
// CHECK-LABEL: @integers
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic
func.func @integers(%x: tensor<1x64x50x50xf32>) -> tensor<1x64x48x48xf32> {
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
  %wave = onnx.Sin(%ramp) : (tensor<36864xf32>) -> tensor<36864xf32>
  %shape = ll.constant tensor<4xi64> = [64, 64, 3, 3]
  %w = onnx.Reshape(%wave, %shape) : (tensor<36864xf32>, tensor<4xi64>) -> tensor<64x64x3x3xf32>
  %y = onnx.Conv(%x, %w) {strides = [2, 2]} : (tensor<1x64x49x49xf32>, tensor<64x64x3x3xf32>) -> tensor<1x64x24x24xf32>
  func.return %y : tensor<1x64x24x24xf32>
}

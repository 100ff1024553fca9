// RUN: opt-tool %s -p legalize-to-onnx | opt-tool | filecheck %s

// The changes of layout between layers cancel.
// CHECK-LABEL: @layers
// CHECK:       onnx.Transpose(%x) {perm = [0 : i64, 3 : i64, 1 : i64, 2 : i64]}
// CHECK-NOT:   onnx.Transpose
// CHECK:       onnx.Conv({{.*}}) {group = 2 : i64, auto_pad = "SAME_UPPER"
// CHECK-NOT:   onnx.Transpose
// CHECK:       onnx.Clip
// CHECK-NOT:   onnx.Transpose
// CHECK:       onnx.MaxPool
// CHECK-NOT:   onnx.Transpose
// CHECK:       onnx.Clip
// CHECK-NEXT:  onnx.Transpose
// CHECK-NEXT:  func.return
func.func @layers(%x: tensor<1x8x8x2xf32>) -> tensor<1x8x8x2xf32> {
  %w = ll.constant tensor<1x1x2x2xf32> = [1.0, 2.0, 3.0, 4.0]
  %bias = ll.constant tensor<2xf32> = [1.0, 2.0]
  %c = tfl.DEPTHWISE_CONV_2D(%x, %w, %bias) {fused_activation_function = "RELU6"} : (tensor<1x8x8x2xf32>, tensor<1x1x2x2xf32>, tensor<2xf32>) -> tensor<1x8x8x2xf32>
  %y = tfl.MAX_POOL_2D(%c) {filter_height = 2, filter_width = 2} : (tensor<1x8x8x2xf32>) -> tensor<1x8x8x2xf32>
  func.return %y : tensor<1x8x8x2xf32>
}

// ONNX has the integer convolution, but not its rescaling.
// CHECK-LABEL: @int8
// CHECK:       onnx.ConvInteger
// CHECK:       linalg.generic
// CHECK:       arith.shrsi
func.func @int8(%x: tensor<1x8x8x4xi8>) -> tensor<1x8x8x2xi8> {
  %w = ll.constant tensor<2x1x1x4xi8> = [1, 2, 3, 4, 5, 6, 7, 8]
  %y = tfl.CONV_2D(%x, %w) {
    input_quantization = [{scale = 0.5, zero_point = 3}, {scale = 0.1}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<1x8x8x4xi8>, tensor<2x1x1x4xi8>) -> tensor<1x8x8x2xi8>
  func.return %y : tensor<1x8x8x2xi8>
}

// What TFLite shares with TensorFlow goes through the tf rules.
// CHECK-LABEL: @shared
// CHECK-NOT:   tf{{l?}}.
// CHECK:       onnx.Sigmoid
// CHECK-NOT:   tf{{l?}}.
// CHECK:       onnx.ReduceMean
// CHECK-NOT:   tf{{l?}}.
func.func @shared(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %axes = ll.constant tensor<1xi32> = [1]
  %s = tfl.LOGISTIC(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = tfl.MEAN(%s, %axes) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

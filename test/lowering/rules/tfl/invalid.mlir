// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s

// CHECK: the input weights is missing
func.func @main(%x: tensor<1x4xf32>) -> tensor<1x2xf32> {
  %y = tfl.FULLY_CONNECTED(%x) : (tensor<1x4xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// CHECK: the attribute axis must be an integer
func.func @main(%x: tensor<4xf32>) -> tensor<4x1xf32> {
  %y = tfl.PACK(%x) {axis = "last"} : (tensor<4xf32>) -> tensor<4x1xf32>
  func.return %y : tensor<4x1xf32>
}

// -----

// CHECK: the activation SIGN_BIT is not supported
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tfl.ADD(%x, %x) {fused_activation_function = "SIGN_BIT"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// CHECK: padding must be one of SAME, VALID, not FULL
func.func @main(%x: tensor<1x4x4x3xf32>, %w: tensor<2x1x1x3xf32>) -> tensor<1x4x4x2xf32> {
  %y = tfl.CONV_2D(%x, %w) {padding = "FULL"} : (tensor<1x4x4x3xf32>, tensor<2x1x1x3xf32>) -> tensor<1x4x4x2xf32>
  func.return %y : tensor<1x4x4x2xf32>
}

// -----

// CHECK: a bias of 3 does not fit 2 channels
func.func @main(%x: tensor<1x4xf32>, %w: tensor<2x4xf32>, %bias: tensor<3xf32>) -> tensor<1x2xf32> {
  %y = tfl.FULLY_CONNECTED(%x, %w, %bias) : (tensor<1x4xf32>, tensor<2x4xf32>, tensor<3xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// CHECK: some of the inputs are quantized, and some are not
func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
  %y = tfl.ADD(%x, %x) {
    input_quantization = [{scale = 1.0}, {}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

// -----

// CHECK: a quantization scale must be positive
func.func @main(%x: tensor<4xi8>) -> tensor<4xf32> {
  %y = tfl.DEQUANTIZE(%x) {input_quantization = [{scale = -1.0}]} : (tensor<4xi8>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// CHECK: 2 scales do not fit axis 1 of 2x3
func.func @main(%x: tensor<2x3xi8>) -> tensor<2x3xf32> {
  %y = tfl.DEQUANTIZE(%x) {input_quantization = [{scale = [1.0, 2.0], axis = 1}]} : (tensor<2x3xi8>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// CHECK: 3 scales do not fit 2 channels
func.func @main(%x: tensor<1x4xf32>, %w: tensor<2x4xi8>) -> tensor<1x2xf32> {
  %y = tfl.FULLY_CONNECTED(%x, %w) {input_quantization = [{}, {scale = [1.0, 2.0, 3.0]}]} : (tensor<1x4xf32>, tensor<2x4xi8>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// CHECK: the op cannot take a scale for each channel
func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
  %y = tfl.ADD(%x, %x) {
    input_quantization = [{scale = [1.0, 2.0]}, {scale = 1.0}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  func.return %y : tensor<2xi8>
}

// -----

// CHECK: the scales of the inputs and the output are too far apart
func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {
  %y = tfl.QUANTIZE(%x) {
    input_quantization = [{scale = 1.0}],
    output_quantization = [{scale = 1.0e-12, type = i8}]
  } : (tensor<4xi8>) -> tensor<4xi8>
  func.return %y : tensor<4xi8>
}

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

// -----

// CHECK: 3 zero points do not fit 2 scales
func.func @main(%x: tensor<3xi8>) -> (!ll.unknown) {
  %y = tfl.DEQUANTIZE(%x) {input_quantization = [{scale = [1.0, 2.0], zero_point = [0, 0, 0]}]} : (tensor<3xi8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: a zero point is far outside the range of int8
func.func @main(%x: tensor<3xi8>) -> (!ll.unknown) {
  %y = tfl.DEQUANTIZE(%x) {input_quantization = [{scale = 1.0, zero_point = 4294967296}]} : (tensor<3xi8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the input is neither quantized nor of floats
func.func @main(%x: tensor<3xi8>) -> (!ll.unknown) {
  %y = tfl.DEQUANTIZE(%x) : (tensor<3xi8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: 3 scales do not fit axis 0 of 2x4
func.func @main(%x: tensor<1xi32>, %a: tensor<2x4xi8>) -> (!ll.unknown) {
  %y = tfl.EMBEDDING_LOOKUP(%x, %a) {input_quantization = [{}, {scale = [1.0, 2.0, 3.0]}]} : (tensor<1xi32>, tensor<2x4xi8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: weights or a bias of int8 do not fit values of float
func.func @main(%x: tensor<1x4xf32>, %a: tensor<2x4xi8>) -> (!ll.unknown) {
  %y = tfl.FULLY_CONNECTED(%x, %a) : (tensor<1x4xf32>, tensor<2x4xi8>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the output shape must have the shape 4, not 2
func.func @main(%a: tensor<1x1x1x1xf32>, %b: tensor<1x2x2x1xf32>) -> (!ll.unknown) {
  %x = ll.constant tensor<2xi32> = [2, 2]
  %y = tfl.TRANSPOSE_CONV(%x, %a, %b) : (tensor<2xi32>, tensor<1x1x1x1xf32>, tensor<1x2x2x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the images must have rank 4, not 3
func.func @main(%x: tensor<1x2x2xi8>) -> (!ll.unknown) {
  %a = ll.constant tensor<2xi32> = [3, 3]
  %y = tfl.RESIZE_BILINEAR(%x, %a) : (tensor<1x2x2xi8>, tensor<2xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The parameters of a recurrent op do not broadcast.
// CHECK: the recurrent weights must have the shape 3x3, not 1x3
func.func @main(%x: tensor<1x2xf32>, %a: tensor<3x2xf32>, %b: tensor<1x3xf32>, %c: tensor<1xf32>, %d: tensor<1x3xf32>) -> (!ll.unknown) {
  %y = tfl.RNN(%x, %a, %b, %c, %d) : (tensor<1x2xf32>, tensor<3x2xf32>, tensor<1x3xf32>, tensor<1xf32>, tensor<1x3xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: 3 filters do not have a rank of 2
func.func @main(%x: tensor<1x2xf32>, %a: tensor<3x2xf32>, %b: tensor<3x4xf32>, %c: tensor<1xf32>, %d: tensor<1x12xf32>) -> (!ll.unknown) {
  %y = tfl.SVDF(%x, %a, %b, %c, %d) {rank = 2} : (tensor<1x2xf32>, tensor<3x2xf32>, tensor<3x4xf32>, tensor<1xf32>, tensor<1x12xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The size would wrap around to 1.
// CHECK: a size of 18446745173221179392 is too large
func.func @main(%x: tensor<16777217x0xf32>, %value: tensor<f32>) -> (!ll.unknown) {
  %gaps = ll.constant tensor<2xi64> = [1099511627776, 1]
  %y = tfl.DILATE(%x, %gaps, %value) : (tensor<16777217x0xf32>, tensor<2xi64>, tensor<f32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: the inputs and attributes do not fit the op: missing a required{{.*}}num_classes
func.func @main(%x: tensor<1x1x4xf32>, %anchors: tensor<1x4xf32>) -> !ll.unknown {
  %y = tfl.Custom(%x, %x, %anchors) {op_type = "TFLite_Detection_PostProcess"} : (tensor<1x1x4xf32>, tensor<1x1x4xf32>, tensor<1x4xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

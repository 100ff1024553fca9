// RUN: opt-tool %s --split-input-file --run | filecheck %s

// Quantizing rounds ties away from zero, and saturates.
// CHECK: codes: tensor<4xi8> = [2, 4, -2, 127]
// CHECK: back: tensor<4xf32> = [0.5, 1.5, -1.5, 63.0]
func.func @main() -> (tensor<4xi8>, tensor<4xf32>) {
  %x = ll.constant tensor<4xf32> = [0.25, 1.25, -1.25, 99.0]
  %codes = tfl.QUANTIZE(%x) {output_quantization = [{scale = 0.5, zero_point = 1, type = i8}]} : (tensor<4xf32>) -> tensor<4xi8>
  %back = tfl.DEQUANTIZE(%codes) {input_quantization = [{scale = 0.5, zero_point = 1}]} : (tensor<4xi8>) -> tensor<4xf32>
  func.return %codes, %back : tensor<4xi8>, tensor<4xf32>
}

// -----

// A convolution rounds twice, so that 5 / 4 becomes 2; a fully connected layer rounds once.
// CHECK{LITERAL}: twice: tensor<1x1x3x1xi8> = [[[[2], [-1], [-2]]]]
// CHECK{LITERAL}: once: tensor<3x1xi8> = [[1], [-1], [-2]]
func.func @main() -> (tensor<1x1x3x1xi8>, tensor<3x1xi8>) {
  %x = ll.constant tensor<1x1x3x1xi8> = [5, -5, -6]
  %kernel = ll.constant tensor<1x1x1x1xi8> = [1]
  %matrix = ll.constant tensor<1x1xi8> = [1]
  %twice = tfl.CONV_2D(%x, %kernel) {
    input_quantization = [{scale = 1.0}, {scale = 1.0}],
    output_quantization = [{scale = 4.0, type = i8}]
  } : (tensor<1x1x3x1xi8>, tensor<1x1x1x1xi8>) -> tensor<1x1x3x1xi8>
  %once = tfl.FULLY_CONNECTED(%x, %matrix) {
    input_quantization = [{scale = 1.0}, {scale = 1.0}],
    output_quantization = [{scale = 4.0, type = i8}]
  } : (tensor<1x1x3x1xi8>, tensor<1x1xi8>) -> tensor<3x1xi8>
  func.return %twice, %once : tensor<1x1x3x1xi8>, tensor<3x1xi8>
}

// -----

// Padding stands for zero, whatever the zero point; each channel has its scale; RELU6 clamps codes.
// CHECK{LITERAL}: y: tensor<1x1x2x2xi8> = [[[[3, 6], [2, 4]]]]
// CHECK{LITERAL}: padded: tensor<1x1x3x1xi8> = [[[[10], [12], [12]]]]
func.func @main() -> (tensor<1x1x2x2xi8>, tensor<1x1x3x1xi8>) {
  %x = ll.constant tensor<1x1x2x1xi8> = [12, 12]
  %w = ll.constant tensor<1x1x2x2xi8> = [2, 2, 1, 2]
  %amounts = ll.constant tensor<4x2xi32> = [0, 0, 0, 0, 1, 0, 0, 0]
  %y = tfl.DEPTHWISE_CONV_2D(%x, %w) {
    fused_activation_function = "RELU6",
    input_quantization = [{scale = 0.5, zero_point = 10}, {scale = [1.0, 2.0], axis = 3}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<1x1x2x1xi8>, tensor<1x1x2x2xi8>) -> tensor<1x1x2x2xi8>
  %padded = tfl.PAD(%x, %amounts) {
    input_quantization = [{scale = 0.5, zero_point = 10}]
  } : (tensor<1x1x2x1xi8>, tensor<4x2xi32>) -> tensor<1x1x3x1xi8>
  func.return %y, %padded : tensor<1x1x2x2xi8>, tensor<1x1x3x1xi8>
}

// -----

// With quantized weights, a float input is quantized too: beside 127, 0.4 is lost.
// CHECK{LITERAL}: y: tensor<1x1xf32> = [[63.5]]
func.func @main() -> tensor<1x1xf32> {
  %x = ll.constant tensor<1x2xf32> = [127.0, 0.4]
  %w = ll.constant tensor<1x2xi8> = [1, 100]
  %y = tfl.FULLY_CONNECTED(%x, %w) {
    input_quantization = [{}, {scale = 0.5}]
  } : (tensor<1x2xf32>, tensor<1x2xi8>) -> tensor<1x1xf32>
  func.return %y : tensor<1x1xf32>
}

// -----

// An average leaves the padding out, and rounds ties away from zero. Axes may repeat.
// CHECK{LITERAL}: pooled: tensor<1x1x3x1xi8> = [[[[-2], [3], [7]]]]
// CHECK: mean: tensor<1x1xi8> = {{.}}[3]]
func.func @main() -> (tensor<1x1x3x1xi8>, tensor<1x1xi8>) {
  %x = ll.constant tensor<1x1x3x1xi8> = [-1, -2, 7]
  %axes = ll.constant tensor<3xi32> = [1, 2, -2]
  %pooled = tfl.AVERAGE_POOL_2D(%x) {
    filter_height = 1, filter_width = 2,
    input_quantization = [{scale = 1.0}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<1x1x3x1xi8>) -> tensor<1x1x3x1xi8>
  %mean = tfl.MEAN(%x, %axes) {
    input_quantization = [{scale = 1.0}],
    output_quantization = [{scale = 0.5, type = i8}]
  } : (tensor<1x1x3x1xi8>, tensor<3xi32>) -> tensor<1x1xi8>
  func.return %pooled, %mean : tensor<1x1x3x1xi8>, tensor<1x1xi8>
}

// -----

// A fused activation applies to integers too. An update that sticks out is moved back.
// CHECK: sum: tensor<3xi32> = [0, 2, 6]
// CHECK: updated: tensor<3xi32> = [-4, 8, 9]
// CHECK{LITERAL}: column: tensor<3x1xi32> = [[-4], [1], [5]]
func.func @main() -> (tensor<3xi32>, tensor<3xi32>, tensor<3x1xi32>) {
  %x = ll.constant tensor<3xi32> = [-4, 1, 5]
  %piece = ll.constant tensor<2xi32> = [8, 9]
  %start = ll.constant tensor<1xi32> = [2]
  %sum = tfl.ADD(%x, %x) {fused_activation_function = "RELU6"} : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  %updated = tfl.DYNAMIC_UPDATE_SLICE(%x, %piece, %start) : (tensor<3xi32>, tensor<2xi32>, tensor<1xi32>) -> tensor<3xi32>
  %column = tfl.RESHAPE(%x) {new_shape = [-1, 1]} : (tensor<3xi32>) -> tensor<3x1xi32>
  func.return %sum, %updated, %column : tensor<3xi32>, tensor<3xi32>, tensor<3x1xi32>
}

// -----

// Each step adds its input to twice the last output.
// CHECK{LITERAL}: y: tensor<1x3x1xf32> = [[[1.0], [0.0], [3.0]]]
func.func @main() -> tensor<1x3x1xf32> {
  %x = ll.constant tensor<1x3x1xf32> = [1.0, -5.0, 3.0]
  %w = ll.constant tensor<1x1xf32> = [1.0]
  %r = ll.constant tensor<1x1xf32> = [2.0]
  %bias = ll.constant tensor<1xf32> = [0.0]
  %state = ll.constant tensor<1x1xf32> = [0.0]
  %y = tfl.UNIDIRECTIONAL_SEQUENCE_RNN(%x, %w, %r, %bias, %state) {fused_activation_function = "RELU"} : (tensor<1x3x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<1xf32>, tensor<1x1xf32>) -> tensor<1x3x1xf32>
  func.return %y : tensor<1x3x1xf32>
}

// -----

// A loop's values may grow.
// CHECK: y: tensor<4xf32> = [7.0, 7.0, 7.0, 7.0]
func.func @main() -> tensor<?xf32> {
  %zero = ll.constant tensor<i32> = [0]
  %x = ll.constant tensor<1xf32> = [7.0]
  %count, %y = tfl.WHILE(%zero, %x) cond {
  ^bb0(%i: tensor<i32>, %unused: tensor<?xf32>):
    %two = ll.constant tensor<i32> = [2]
    %again = tfl.LESS(%i, %two) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    ll.yield %again : tensor<i1>
  } body {
  ^bb0(%j: tensor<i32>, %a: tensor<?xf32>):
    %one = ll.constant tensor<i32> = [1]
    %next = tfl.ADD(%j, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %twice = tfl.CONCATENATION(%a, %a) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    ll.yield %next, %twice : tensor<i32>, tensor<?xf32>
  } : (tensor<i32>, tensor<1xf32>) -> (tensor<i32>, tensor<?xf32>)
  func.return %y : tensor<?xf32>
}

// -----

// The second box overlaps the first, which is better. A score at the threshold counts.
// CHECK{LITERAL}: boxes: tensor<1x3x4xf32> = [[[0.0, 0.0, 2.0, 2.0], [5.0, 4.0, 7.0, 6.0], [0.0, 0.0, 0.0, 0.0]]]
// CHECK{LITERAL}: classes: tensor<1x3xf32> = [[1.0, 0.0, 0.0]]
// CHECK{LITERAL}: scores: tensor<1x3xf32> = [[0.9, 0.5, 0.0]]
// CHECK: count: tensor<1xf32> = [2.0]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %offsets = ll.constant tensor<1x3x4xf32> = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0]
  %chances = ll.constant tensor<1x3x2xf32> = [0.1, 0.9, 0.8, 0.1, 0.5, 0.2]
  %anchors = ll.constant tensor<3x4xf32> = [1.0, 1.0, 2.0, 2.0, 1.0, 1.0, 2.0, 2.0, 5.0, 5.0, 2.0, 2.0]
  %boxes, %classes, %scores, %count = tfl.Custom(%offsets, %chances, %anchors) {
    op_type = "TFLite_Detection_PostProcess", num_classes = 2, max_detections = 3,
    max_classes_per_detection = 1, nms_score_threshold = 0.5, nms_iou_threshold = 0.5,
    y_scale = 10.0, x_scale = 10.0, h_scale = 5.0, w_scale = 5.0
  } : (tensor<1x3x4xf32>, tensor<1x3x2xf32>, tensor<3x4xf32>) -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown)
  func.return %boxes, %classes, %scores, %count : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The row is padded to [3, 4, 0, 0].
// CHECK{LITERAL}: re: tensor<1x3xf32> = [[7.0, 3.0, -1.0]]
// CHECK{LITERAL}: im: tensor<1x3xf32> = [[0.0, -4.0, 0.0]]
// CHECK{LITERAL}: size: tensor<1x3xf32> = [[7.0, 5.0, 1.0]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x2xf32> = [3.0, 4.0]
  %lengths = ll.constant tensor<2xi32> = [1, 4]
  %z = tfl.RFFT2D(%x, %lengths) : (tensor<1x2xf32>, tensor<2xi32>) -> !ll.unknown
  %re = tfl.REAL(%z) : (!ll.unknown) -> !ll.unknown
  %im = tfl.IMAG(%z) : (!ll.unknown) -> !ll.unknown
  %size = tfl.COMPLEX_ABS(%z) : (!ll.unknown) -> !ll.unknown
  func.return %re, %im, %size : !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// CHECK: found: tensor<2xi64> = [-1, 20]
// CHECK: size: tensor<1xi64> = [2]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %keys = ll.constant tensor<2xi64> = [1, 2]
  %values = ll.constant tensor<2xi64> = [10, 20]
  %x = ll.constant tensor<2xi64> = [3, 2]
  %default = ll.constant tensor<1xi64> = [-1]
  %found = tfl.HASHTABLE_FIND(%keys, %values, %x, %default) : (tensor<2xi64>, tensor<2xi64>, tensor<2xi64>, tensor<1xi64>) -> !ll.unknown
  %size = tfl.HASHTABLE_SIZE(%keys, %values) : (tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %found, %size : !ll.unknown, !ll.unknown
}

// -----

// MediaPipe's options are three int32: the padding, and the strides across and down.
// CHECK{LITERAL}: y: tensor<1x1x4x1xf32> = [[[[1.5], [10.5], [2.5], [20.5]]]]
func.func @main() -> !ll.unknown {
  %x = ll.constant tensor<1x1x2x1xf32> = [1.0, 2.0]
  %w = ll.constant tensor<1x1x2x1xf32> = [1.0, 10.0]
  %bias = ll.constant tensor<1xf32> = [0.5]
  %y = tfl.Custom(%x, %w, %bias) {
    op_type = "Convolution2DTransposeBias", custom_options = "\01\00\00\00\02\00\00\00\01\00\00\00"
  } : (tensor<1x1x2x1xf32>, tensor<1x1x2x1xf32>, tensor<1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// RUN: opt-tool %s --split-input-file --run | filecheck %s

// Halves go to even or away from zero; the bounds of an integer Clamp are rounded inwards.
// CHECK: even: tensor<3xf32> = [-2.0, 0.0, 2.0]
// CHECK: away: tensor<3xf32> = [-3.0, 1.0, 2.0]
// CHECK: clamped: tensor<3xi32> = [-2, 0, 7]
func.func @main() -> (tensor<3xf32>, tensor<3xf32>, tensor<3xi32>) {
  %x = ll.constant tensor<3xf32> = [-2.5, 0.5, 1.5]
  %n = ll.constant tensor<3xi32> = [-7, 0, 7]
  %even = ov.Round(%x) : (tensor<3xf32>) -> tensor<3xf32>
  %away = ov.Round(%x) {mode = "half_away_from_zero"} : (tensor<3xf32>) -> tensor<3xf32>
  %clamped = ov.Clamp(%n) {min = -2.5, max = 1.0e30} : (tensor<3xi32>) -> tensor<3xi32>
  func.return %even, %away, %clamped : tensor<3xf32>, tensor<3xf32>, tensor<3xi32>
}

// -----

// A vector of slopes runs along the channels, even if it would fit the last axis.
// CHECK{LITERAL}: y: tensor<1x2x2xf32> = [[[-2.0, 1.0], [-3.0, -6.0]]]
func.func @main() -> tensor<1x2x2xf32> {
  %x = ll.constant tensor<1x2x2xf32> = [-1.0, 1.0, -1.0, -2.0]
  %slope = ll.constant tensor<2xf32> = [2.0, 3.0]
  %y = ov.PReLU(%x, %slope) : (tensor<1x2x2xf32>, tensor<2xf32>) -> tensor<1x2x2xf32>
  func.return %y : tensor<1x2x2xf32>
}

// -----

// Integer division floors unless told otherwise.
// CHECK: floored: tensor<2xi32> = [-4, 3]
// CHECK: truncated: tensor<2xi32> = [-3, 3]
// CHECK: modulo: tensor<2xi32> = [1, 1]
// CHECK: remainder: tensor<2xi32> = [-1, 1]
func.func @main() -> (tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) {
  %x = ll.constant tensor<2xi32> = [-7, 7]
  %y = ll.constant tensor<i32> = [2]
  %floored = ov.Divide(%x, %y) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %truncated = ov.Divide(%x, %y) {m_pythondiv = false} : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %modulo = ov.FloorMod(%x, %y) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  %remainder = ov.Mod(%x, %y) : (tensor<2xi32>, tensor<i32>) -> tensor<2xi32>
  func.return %floored, %truncated, %modulo, %remainder : tensor<2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>
}

// -----

// PaddlePaddle's broadcasting starts at an axis.
// CHECK{LITERAL}: sum: tensor<2x2xi32> = [[11, 12], [23, 24]]
func.func @main() -> tensor<2x2xi32> {
  %x = ll.constant tensor<2x2xi32> = [1, 2, 3, 4]
  %y = ll.constant tensor<2xi32> = [10, 20]
  %sum = ov.Add(%x, %y) {auto_broadcast = "pdpd", auto_broadcast_axis = 0} : (tensor<2x2xi32>, tensor<2xi32>) -> tensor<2x2xi32>
  func.return %sum : tensor<2x2xi32>
}

// -----

// No axes: a reduction does nothing, and a transpose reverses. Squeeze keeps a size that is not 1.
// CHECK{LITERAL}: same: tensor<1x2xi32> = [[1, 2]]
// CHECK{LITERAL}: turned: tensor<2x1xi32> = [[1], [2]]
// CHECK: flat: tensor<2xi32> = [1, 2]
func.func @main() -> (tensor<1x2xi32>, tensor<2x1xi32>, tensor<2xi32>) {
  %x = ll.constant tensor<1x2xi32> = [1, 2]
  %empty = ll.constant tensor<0xi64> = []
  %both = ll.constant tensor<2xi64> = [0, 1]
  %same = ov.ReduceSum(%x, %empty) : (tensor<1x2xi32>, tensor<0xi64>) -> tensor<1x2xi32>
  %turned = ov.Transpose(%x, %empty) : (tensor<1x2xi32>, tensor<0xi64>) -> tensor<2x1xi32>
  %flat = ov.Squeeze(%x, %both) : (tensor<1x2xi32>, tensor<2xi64>) -> tensor<2xi32>
  func.return %same, %turned, %flat : tensor<1x2xi32>, tensor<2x1xi32>, tensor<2xi32>
}

// -----

// TopK takes no more than there is, and can keep the elements in their order.
// CHECK: top: tensor<2xf32> = [2.0, 3.0]
// CHECK: at: tensor<2xi32> = [0, 2]
// CHECK: all: tensor<3xf32> = [3.0, 2.0, 1.0]
// CHECK: order: tensor<3xi32> = [2, 0, 1]
func.func @main() -> (tensor<2xf32>, tensor<2xi32>, tensor<3xf32>, tensor<3xi32>) {
  %x = ll.constant tensor<3xf32> = [2.0, 1.0, 3.0]
  %two = ll.constant tensor<i64> = [2]
  %nine = ll.constant tensor<i64> = [9]
  %top, %at = ov.TopK(%x, %two) {axis = 0, sort = "index"} : (tensor<3xf32>, tensor<i64>) -> (tensor<2xf32>, tensor<2xi32>)
  %all, %order = ov.TopK(%x, %nine) {axis = 0} : (tensor<3xf32>, tensor<i64>) -> (tensor<3xf32>, tensor<3xi32>)
  func.return %top, %at, %all, %order : tensor<2xf32>, tensor<2xi32>, tensor<3xf32>, tensor<3xi32>
}

// -----

// MVN adds its epsilon inside or outside the root.
// CHECK: inside: tensor<2xf32> = [-0.75, 0.75]
// CHECK: outside: tensor<2xf32> = [-0.3, 0.3]
func.func @main() -> (tensor<2xf32>, tensor<2xf32>) {
  %x = ll.constant tensor<2xf32> = [1.0, 7.0]
  %axes = ll.constant tensor<1xi64> = [0]
  %inside = ov.MVN(%x, %axes) {eps = 7.0} : (tensor<2xf32>, tensor<1xi64>) -> tensor<2xf32>
  %outside = ov.MVN(%x, %axes) {eps = 7.0, eps_mode = "OUTSIDE_SQRT"} : (tensor<2xf32>, tensor<1xi64>) -> tensor<2xf32>
  func.return %inside, %outside : tensor<2xf32>, tensor<2xf32>
}

// -----

// Causal attention with equal scores is a running mean.
// CHECK{LITERAL}: y: tensor<2x1xf32> = [[2.0], [3.0]]
func.func @main() -> tensor<2x1xf32> {
  %q = ll.constant tensor<2x1xf32> = [0.0, 0.0]
  %v = ll.constant tensor<2x1xf32> = [2.0, 4.0]
  %y = ov.ScaledDotProductAttention(%q, %q, %v) {causal = true} : (tensor<2x1xf32>, tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  func.return %y : tensor<2x1xf32>
}

// -----

// An average that includes padding divides by the whole window, even past it; if there is any.
// CHECK{LITERAL}: unpadded: tensor<1x1x2xf32> = [[[2.0, 5.0]]]
// CHECK{LITERAL}: whole: tensor<1x1x2xf32> = [[[1.0, 2.25]]]
// CHECK{LITERAL}: part: tensor<1x1x2xf32> = [[[2.0, 5.0]]]
// CHECK{LITERAL}: bins: tensor<1x1x2xf32> = [[[2.0, 4.0]]]
// CHECK{LITERAL}: convolved: tensor<1x1x3xf32> = [[[10.0, 31.0, 53.0]]]
func.func @main() -> (tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x3xf32>) {
  %x = ll.constant tensor<1x1x3xf32> = [1.0, 3.0, 5.0]
  %w = ll.constant tensor<1x1x1x2xf32> = [1.0, 10.0]
  %two = ll.constant tensor<1xi64> = [2]
  %whole = ov.AvgPool(%x) {kernel = [4], strides = [2], pads_begin = [2], pads_end = [0], rounding_type = "ceil", exclude_pad = false} : (tensor<1x1x3xf32>) -> tensor<1x1x2xf32>
  %unpadded = ov.AvgPool(%x) {kernel = [2], strides = [2], rounding_type = "ceil_torch", exclude_pad = false} : (tensor<1x1x3xf32>) -> tensor<1x1x2xf32>
  %part = ov.AvgPool(%x) {kernel = [2], strides = [2], rounding_type = "ceil"} : (tensor<1x1x3xf32>) -> tensor<1x1x2xf32>
  %bins = ov.AdaptiveAvgPool(%x, %two) : (tensor<1x1x3xf32>, tensor<1xi64>) -> tensor<1x1x2xf32>
  %convolved = ov.GroupConvolution(%x, %w) {auto_pad = "same_lower"} : (tensor<1x1x3xf32>, tensor<1x1x1x2xf32>) -> tensor<1x1x3xf32>
  func.return %unpadded, %whole, %part, %bins, %convolved : tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x3xf32>
}

// -----

// The nearest mode `simple` rounds up when it shrinks.
// CHECK: y: tensor<2xf32> = [0.0, 3.0]
func.func @main() -> tensor<2xf32> {
  %x = ll.constant tensor<5xf32> = [0.0, 1.0, 2.0, 3.0, 4.0]
  %size = ll.constant tensor<1xi64> = [2]
  %y = ov.Interpolate(%x, %size) {mode = "nearest", axes = [0], align_corners = false, version = 1} : (tensor<5xf32>, tensor<1xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// Gather gives zeros out of range. In IR version 2, negative indices are out of range.
// CHECK: today: tensor<4xi32> = [20, 30, 0, 0]
// CHECK: legacy: tensor<4xi32> = [20, 0, 0, 0]
func.func @main() -> (tensor<4xi32>, tensor<4xi32>) {
  %x = ll.constant tensor<3xi32> = [10, 20, 30]
  %i = ll.constant tensor<4xi64> = [1, -1, 3, -4]
  %axis = ll.constant tensor<i64> = [0]
  %today = ov.Gather(%x, %i, %axis) : (tensor<3xi32>, tensor<4xi64>, tensor<i64>) -> tensor<4xi32>
  %legacy = ov.LegacyGather(%x, %i) : (tensor<3xi32>, tensor<4xi64>) -> tensor<4xi32>
  func.return %today, %legacy : tensor<4xi32>, tensor<4xi32>
}

// -----

// A mirror sees what the other end crops.
// CHECK: y: tensor<3xi32> = [3, 2, 1]
func.func @main() -> tensor<3xi32> {
  %x = ll.constant tensor<3xi32> = [1, 2, 3]
  %before = ll.constant tensor<1xi64> = [2]
  %after = ll.constant tensor<1xi64> = [-2]
  %y = ov.Pad(%x, %before, %after) {pad_mode = "reflect"} : (tensor<3xi32>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// The gates of an LSTM are forget, input, cell and output.
// CHECK{LITERAL}: h: tensor<1x1xf32> = [[1.0]]
// CHECK{LITERAL}: cell: tensor<1x1xf32> = [[14.0]]
func.func @main() -> (tensor<1x1xf32>, tensor<1x1xf32>) {
  %z = ll.constant tensor<1x1xf32> = [0.0]
  %c = ll.constant tensor<1x1xf32> = [30.0]
  %w = ll.constant tensor<4x1xf32> = [0.0, 0.0, 0.0, 0.0]
  %bias = ll.constant tensor<4xf32> = [0.0, 40.0, -40.0, 40.0]
  %h, %cell = ov.LSTMCell(%z, %z, %c, %w, %w, %bias) : (tensor<1x1xf32>, tensor<1x1xf32>, tensor<1x1xf32>, tensor<4x1xf32>, tensor<4x1xf32>, tensor<4xf32>) -> (tensor<1x1xf32>, tensor<1x1xf32>)
  func.return %h, %cell : tensor<1x1xf32>, tensor<1x1xf32>
}

// -----

// A sum that runs backwards.
// CHECK: last: tensor<1xi32> = [7]
// CHECK: all: tensor<3xi32> = [7, 6, 4]
func.func @main() -> (tensor<1xi32>, tensor<3xi32>) {
  %x = ll.constant tensor<3xi32> = [1, 2, 4]
  %zero = ll.constant tensor<1xi32> = [0]
  %last, %all = ov.TensorIterator(%x, %zero) {inputs = [0, 1], outputs = [0, 0], back_edges = [-1, 0], slices = [0, 0, -1, 0, -1, 1], concatenations = [1, 0, -1, 0, -1, 1]} body {
  ^bb0(%part: tensor<1xi32>, %sum: tensor<1xi32>):
    %next = ov.Add(%part, %sum) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    ll.yield %next : tensor<1xi32>
  } : (tensor<3xi32>, tensor<1xi32>) -> (tensor<1xi32>, tensor<3xi32>)
  func.return %last, %all : tensor<1xi32>, tensor<3xi32>
}

// -----

// Interpolate finds its size with some slack, and leaves alone an axis that keeps its size.
// Opset 1 centres the pixels of what is no image.
// CHECK: same: tensor<2xf32> = [0.0, 4.0]
// CHECK: slack: tensor<1xf32> = [0.0]
// CHECK: centred: tensor<4xf32> = [0.0, 1.0, 3.0, 4.0]
func.func @main() -> (tensor<2xf32>, tensor<1xf32>, tensor<4xf32>) {
  %x = ll.constant tensor<2xf32> = [0.0, 4.0]
  %more = ll.constant tensor<1xf32> = [1.25]
  %half = ll.constant tensor<1xf32> = [0.4999995]
  %four = ll.constant tensor<1xi64> = [4]
  %same = ov.Interpolate(%x, %more) {mode = "linear_onnx", shape_calculation_mode = "scales"} : (tensor<2xf32>, tensor<1xf32>) -> tensor<2xf32>
  %slack = ov.Interpolate(%x, %half) {mode = "nearest", shape_calculation_mode = "scales", coordinate_transformation_mode = "asymmetric"} : (tensor<2xf32>, tensor<1xf32>) -> tensor<1xf32>
  %centred = ov.Interpolate(%x, %four) {mode = "linear", axes = [0], align_corners = false, version = 1} : (tensor<2xf32>, tensor<1xi64>) -> tensor<4xf32>
  func.return %same, %slack, %centred : tensor<2xf32>, tensor<1xf32>, tensor<4xf32>
}

// -----

// MaxPool skips NaN, an LRN of size 2 sees only the element itself, and Mod rounds its quotient.
// CHECK{LITERAL}: max: tensor<1x1x1xf32> = [[[1.0]]]
// CHECK{LITERAL}: lrn: tensor<1x2xf32> = [[0.5, 0.25]]
// CHECK{LITERAL}: mod: tensor<1x2xf32> = [[0.0, 0.0]]
func.func @main() -> (tensor<1x1x1xf32>, tensor<1x2xf32>, tensor<1x2xf32>) {
  %gap = ll.constant tensor<1x1x2xf32> = [1.0, nan]
  %x = ll.constant tensor<1x2xf32> = [2.0, 4.0]
  %axes = ll.constant tensor<1xi64> = [1]
  %tenth = ll.constant tensor<1xf32> = [0.1]
  %max = ov.MaxPool(%gap) {kernel = [2]} : (tensor<1x1x2xf32>) -> tensor<1x1x1xf32>
  %lrn = ov.LRN(%x, %axes) {alpha = 2.0, beta = 1.0, bias = 0.0, size = 2} : (tensor<1x2xf32>, tensor<1xi64>) -> tensor<1x2xf32>
  %mod = ov.Mod(%x, %tenth) : (tensor<1x2xf32>, tensor<1xf32>) -> tensor<1x2xf32>
  func.return %max, %lrn, %mod : tensor<1x1x1xf32>, tensor<1x2xf32>, tensor<1x2xf32>
}

// -----

// CHECK{LITERAL}: half: tensor<3x2xf32> = [[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]
// CHECK: signal: tensor<4xf32> = [1.0, 2.0, 3.0, 4.0]
// CHECK{LITERAL}: cropped: tensor<2x2xf32> = [[8.0, 2.0], [12.0, -2.0]]
// CHECK{LITERAL}: back: tensor<2x2xf32> = [[10.0, 0.0], [-2.0, 2.0]]
// CHECK{LITERAL}: frames: tensor<2x2x2xf32> = [[[3.0, 0.0], [7.0, 0.0]], [[-1.0, 0.0], [-1.0, 0.0]]]
// CHECK: joined: tensor<4xf32> = [1.0, 2.0, 3.0, 4.0]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<4xf32> = [1.0, 2.0, 3.0, 4.0]
  %axes = ll.constant tensor<1xi64> = [-1]
  %two = ll.constant tensor<1xi64> = [2]
  %window = ll.constant tensor<2xf32> = [1.0, 1.0]
  %half = ov.RDFT(%x, %axes) : (tensor<4xf32>, tensor<1xi64>) -> !ll.unknown
  %signal = ov.IRDFT(%half, %axes) : (!ll.unknown, tensor<1xi64>) -> !ll.unknown
  %cropped = ov.DFT(%half, %axes, %two) : (!ll.unknown, tensor<1xi64>, tensor<1xi64>) -> !ll.unknown
  %back = ov.IDFT(%cropped, %axes) : (!ll.unknown, tensor<1xi64>) -> !ll.unknown
  %frames = ov.STFT(%x, %window, %two, %two) {transpose_frames = 1} : (tensor<4xf32>, tensor<2xf32>, tensor<1xi64>, tensor<1xi64>) -> !ll.unknown
  %joined = ov.ISTFT(%frames, %window, %two, %two) : (!ll.unknown, tensor<2xf32>, tensor<1xi64>, tensor<1xi64>) -> !ll.unknown
  func.return %half, %signal, %cropped, %back, %frames, %joined : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The region's one sample lies between the pixels. Both offsets lead half a pixel out of the image.
// CHECK{LITERAL}: region: tensor<1x1x1x1xf32> = [[[[3.0]]]]
// CHECK{LITERAL}: deformed: tensor<1x1x1x2xf32> = [[[[0.0, 4.0]]]]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x1x2xf32> = [2.0, 4.0]
  %rois = ll.constant tensor<1x4xf32> = [0.0, 0.0, 1.0, 1.0]
  %image = ll.constant tensor<1xi32> = [0]
  %offsets = ll.constant tensor<1x2x1x2xf32> = [0.0, 0.0, -0.5, 0.5]
  %w = ll.constant tensor<1x1x1x1xf32> = [1.0]
  %region = ov.ROIAlign(%x, %rois, %image) {pooled_h = 1, pooled_w = 1, sampling_ratio = 1, spatial_scale = 1.0, mode = "max"} : (tensor<1x1x1x2xf32>, tensor<1x4xf32>, tensor<1xi32>) -> !ll.unknown
  %deformed = ov.DeformableConvolution(%x, %offsets, %w) : (tensor<1x1x1x2xf32>, tensor<1x2x1x2xf32>, tensor<1x1x1x1xf32>) -> !ll.unknown
  func.return %region, %deformed : !ll.unknown, !ll.unknown
}

// -----

// CHECK{LITERAL}: image: tensor<1x1x3xf32> = [[[1.1, 5.0, 400.0]]]
// CHECK{LITERAL}: rounded: tensor<2x2xf32> = [[1.125, 2.0], [3.0, 224.0]]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x2xf32> = [1.1, 2.0, 3.0, 400.0]
  %size = ll.constant tensor<2xi64> = [1, 3]
  %kernel = ll.constant tensor<2xi64> = [1, 2]
  %scale = ll.constant tensor<f32> = [2.0]
  %image = ov.Col2Im(%x, %size, %kernel) : (tensor<2x2xf32>, tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  %rounded = ov.FakeConvert(%x, %scale) {destination_type = f8E4M3FN} : (tensor<2x2xf32>, tensor<f32>) -> !ll.unknown
  func.return %image, %rounded : !ll.unknown, !ll.unknown
}

// -----

// A real transform pads with zeros too.
// CHECK{LITERAL}: y: tensor<2x3x2xf32> = [[[7.0, 0.0], [3.0, -4.0], [-1.0, 0.0]], [[7.0, 0.0], [3.0, -4.0], [-1.0, 0.0]]]
func.func @main() -> !ll.unknown {
  %x = ll.constant tensor<1x2xf32> = [3.0, 4.0]
  %axes = ll.constant tensor<2xi64> = [0, 1]
  %sizes = ll.constant tensor<2xi64> = [2, 4]
  %y = ov.RDFT(%x, %axes, %sizes) : (tensor<1x2xf32>, tensor<2xi64>, tensor<2xi64>) -> !ll.unknown
  func.return %y : !ll.unknown
}

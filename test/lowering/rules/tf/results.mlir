// RUN: opt-tool %s --split-input-file --run | filecheck %s
// RUN: opt-tool %s --split-input-file --lower-to onnx --run | filecheck %s

// FloorDiv and FloorMod round down, where Div and Mod round towards zero.
// CHECK: floor: tensor<2xi32> = [-4, -4]
// CHECK: rest: tensor<2xi32> = [1, -1]
// CHECK: cut: tensor<2xi32> = [-3, -3]
// CHECK: sign: tensor<2xi32> = [-1, 1]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2xi32> = [-7, 7]
  %y = ll.constant tensor<2xi32> = [2, -2]
  %floor = tf.FloorDiv(%x, %y) : (tensor<2xi32>, tensor<2xi32>) -> !ll.unknown
  %rest = tf.FloorMod(%x, %y) : (tensor<2xi32>, tensor<2xi32>) -> !ll.unknown
  %cut = tf.Div(%x, %y) : (tensor<2xi32>, tensor<2xi32>) -> !ll.unknown
  %sign = tf.Mod(%x, %y) : (tensor<2xi32>, tensor<2xi32>) -> !ll.unknown
  func.return %floor, %rest, %cut, %sign : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// A reduction over no axes changes nothing.
// CHECK: same: tensor<2xf32> = [1.0, 2.0]
// CHECK: running: tensor<2xf32> = [2.0, 1.0]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2xf32> = [1.0, 2.0]
  %none = ll.constant tensor<0xi32> = []
  %axis = ll.constant tensor<i32> = [0]
  %same = tf.Sum(%x, %none) : (tensor<2xf32>, tensor<0xi32>) -> !ll.unknown
  %running = tf.Cumprod(%x, %axis) {exclusive = true, reverse = true} : (tensor<2xf32>, tensor<i32>) -> !ll.unknown
  func.return %same, %running : !ll.unknown, !ll.unknown
}

// -----

// SAME puts the odd element of padding at the end, and averages leave the padding out.
// CHECK: conv: tensor<1x1x3x1xf32> = {{\[+}}21.0], [42.0], [4.0]
// CHECK: mean: tensor<1x1x2x1xf32> = {{\[+}}1.5], [4.0]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x3x1xf32> = [1.0, 2.0, 4.0]
  %w = ll.constant tensor<1x2x1x1xf32> = [1.0, 10.0]
  %conv = tf.Conv2D(%x, %w) {strides = [1, 1, 1, 1], padding = "SAME"} : (tensor<1x1x3x1xf32>, tensor<1x2x1x1xf32>) -> !ll.unknown
  %mean = tf.AvgPool(%x) {ksize = [1, 1, 2, 1], strides = [1, 1, 2, 1], padding = "SAME"} : (tensor<1x1x3x1xf32>) -> !ll.unknown
  func.return %conv, %mean : !ll.unknown, !ll.unknown
}

// -----

// x[None, -1, ::-1]
// CHECK: y: tensor<1x3xi32> = {{\[+}}6, 5, 4]]
func.func @main() -> (!ll.unknown) {
  %x = ll.constant tensor<2x3xi32> = [1, 2, 3, 4, 5, 6]
  %begin = ll.constant tensor<3xi32> = [0, -1, 0]
  %steps = ll.constant tensor<3xi32> = [1, 1, -1]
  %y = tf.StridedSlice(%x, %begin, %begin, %steps) {new_axis_mask = 1, shrink_axis_mask = 2, begin_mask = 4, end_mask = 4} : (tensor<2x3xi32>, tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// With batch_dims, each row has indices of its own.
// CHECK: y: tensor<2xi32> = [3, 4]
func.func @main() -> (!ll.unknown) {
  %x = ll.constant tensor<2x3xi32> = [1, 2, 3, 4, 5, 6]
  %at = ll.constant tensor<2xi64> = [2, 0]
  %axis = ll.constant tensor<i32> = [1]
  %y = tf.GatherV2(%x, %at, %axis) {batch_dims = 1} : (tensor<2x3xi32>, tensor<2xi64>, tensor<i32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// SYMMETRIC repeats the edge, and REFLECT does not.
// CHECK: symmetric: tensor<6xi32> = [2, 1, 1, 2, 3, 3]
// CHECK: reflect: tensor<6xi32> = [3, 2, 1, 2, 3, 2]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<3xi32> = [1, 2, 3]
  %margins = ll.constant tensor<1x2xi32> = [2, 1]
  %symmetric = tf.MirrorPad(%x, %margins) {mode = "SYMMETRIC"} : (tensor<3xi32>, tensor<1x2xi32>) -> !ll.unknown
  %reflect = tf.MirrorPad(%x, %margins) {mode = "REFLECT"} : (tensor<3xi32>, tensor<1x2xi32>) -> !ll.unknown
  func.return %symmetric, %reflect : !ll.unknown, !ll.unknown
}

// -----

// Without half_pixel_centers, a resize lines up the first pixels' corners.
// CHECK: corners: tensor<1x1x4x1xf32> = {{\[+}}0.0], [2.0], [4.0], [4.0]
// CHECK: centres: tensor<1x1x4x1xf32> = {{\[+}}0.0], [1.0], [3.0], [4.0]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x2x1xf32> = [0.0, 4.0]
  %size = ll.constant tensor<2xi32> = [1, 4]
  %corners = tf.ResizeBilinear(%x, %size) : (tensor<1x1x2x1xf32>, tensor<2xi32>) -> !ll.unknown
  %centres = tf.ResizeBilinear(%x, %size) {half_pixel_centers = true} : (tensor<1x1x2x1xf32>, tensor<2xi32>) -> !ll.unknown
  func.return %corners, %centres : !ll.unknown, !ll.unknown
}

// -----

// A negative segment id drops its row.
// CHECK: y: tensor<3xf32> = [4.0, 0.0, 9.0]
func.func @main() -> (!ll.unknown) {
  %x = ll.constant tensor<4xf32> = [1.0, 2.0, 4.0, 8.0]
  %ids = ll.constant tensor<4xi32> = [2, -1, 0, 2]
  %count = ll.constant tensor<i32> = [3]
  %y = tf.UnsortedSegmentSum(%x, %ids, %count) : (tensor<4xf32>, tensor<4xi32>, tensor<i32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: top: tensor<3xi32> = [9, 7, 5]
// CHECK: places: tensor<3xi32> = [3, 1, 0]
// CHECK: values: tensor<3xi32> = [5, 7, 9]
// CHECK: groups: tensor<4xi32> = [0, 1, 0, 2]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<4xi32> = [5, 7, 5, 9]
  %k = ll.constant tensor<i32> = [3]
  %top, %places = tf.TopKV2(%x, %k) : (tensor<4xi32>, tensor<i32>) -> (!ll.unknown, !ll.unknown)
  %values, %groups = tf.Unique(%x) : (tensor<4xi32>) -> (!ll.unknown, !ll.unknown)
  func.return %top, %places, %values, %groups : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The first box overlaps the better second one.
// CHECK: y: tensor<2xi32> = [1, 2]
func.func @main() -> (!ll.unknown) {
  %boxes = ll.constant tensor<3x4xf32> = [0.0, 0.0, 1.0, 1.0, 0.0, 0.1, 1.0, 1.1, 2.0, 2.0, 3.0, 3.0]
  %scores = ll.constant tensor<3xf32> = [0.5, 0.9, 0.1]
  %most = ll.constant tensor<i32> = [3]
  %y = tf.NonMaxSuppression(%boxes, %scores, %most) : (tensor<3x4xf32>, tensor<3xf32>, tensor<i32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The range moves to [-1, 2], so that 0 is one of the four levels.
// CHECK: y: tensor<4xf32> = [-1.0, 0.0, 1.0, 2.0]
func.func @main() -> (!ll.unknown) {
  %x = ll.constant tensor<4xf32> = [-5.0, 0.4, 0.6, 5.0]
  %y = tf.FakeQuantWithMinMaxArgs(%x) {min = -1.25 : f32, max = 1.75 : f32, num_bits = 2} : (tensor<4xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// A loop that fills a list. The item that it leaves out stacks as zeros.
// CHECK: y: tensor<4xi32> = [0, 1, 4, 0]
func.func @main() -> !ll.unknown {
  %zero = ll.constant tensor<i32> = [0]
  %one = ll.constant tensor<i32> = [1]
  %three = ll.constant tensor<i32> = [3]
  %four = ll.constant tensor<i32> = [4]
  %shape = ll.constant tensor<0xi32> = []
  %empty = tf.TensorListReserve(%shape, %four) {element_dtype = i32} : (tensor<0xi32>, tensor<i32>) -> !ll.unknown
  %end, %full = tf.While(%zero, %empty) cond {
  ^bb0(%i: tensor<i32>, %list: !ll.unknown):
    %again = tf.Less(%i, %three) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    ll.yield %again : tensor<i1>
  } body {
  ^bb0(%i: tensor<i32>, %list: !ll.unknown):
    %square = tf.Square(%i) : (tensor<i32>) -> tensor<i32>
    %longer = tf.TensorListSetItem(%list, %i, %square) : (!ll.unknown, tensor<i32>, tensor<i32>) -> !ll.unknown
    %next = tf.AddV2(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    ll.yield %next, %longer : tensor<i32>, !ll.unknown
  } : (tensor<i32>, !ll.unknown) -> (tensor<i32>, !ll.unknown)
  %y = tf.TensorListStack(%full, %shape) {element_dtype = i32} : (!ll.unknown, tensor<0xi32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The search for a maximum passes over NaN, and each NaN is a value of its own.
// CHECK{LITERAL}: top: tensor<1x1x1xi64> = [[[1]]]
// CHECK{LITERAL}: pooled: tensor<1x1x1x1xf32> = [[[[2.0]]]]
// CHECK: places: tensor<3xi32> = [0, 1, 2]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x3x1xf32> = [nan, 2.0, nan]
  %row = ll.constant tensor<3xf32> = [nan, 2.0, nan]
  %axis = ll.constant tensor<i32> = [2]
  %top = tf.ArgMax(%x, %axis) : (tensor<1x1x3x1xf32>, tensor<i32>) -> !ll.unknown
  %pooled = tf.MaxPool(%x) {ksize = [1, 1, 3, 1], strides = [1, 1, 1, 1], padding = "VALID"} : (tensor<1x1x3x1xf32>) -> !ll.unknown
  %values, %places = tf.Unique(%row) : (tensor<3xf32>) -> (!ll.unknown, !ll.unknown)
  func.return %top, %pooled, %places : !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// In float32, 0.3 / 0.1 is 3. In float64 the same two numbers give a little more.
// CHECK: steps: tensor<3xf32> = [0.0, 0.1, 0.2]
func.func @main() -> !ll.unknown {
  %start = ll.constant tensor<f32> = [0.0]
  %limit = ll.constant tensor<f32> = [0.3]
  %delta = ll.constant tensor<f32> = [0.1]
  %steps = tf.Range(%start, %limit, %delta) : (tensor<f32>, tensor<f32>, tensor<f32>) -> !ll.unknown
  func.return %steps : !ll.unknown
}

// -----

// A table is its keys and their values. Of equal keys, the last counts.
// CHECK: ids: tensor<3xi64> = [3, -1, 2]
// CHECK: size: tensor<i64> = 2
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %keys = ll.constant tensor<3x!ll.string> = ["cat", "\FF", "cat"]
  %values = ll.constant tensor<3xi64> = [1, 2, 3]
  %words = ll.constant tensor<3x!ll.string> = ["cat", "dog", "\FF"]
  %default = ll.constant tensor<i64> = [-1]
  %ids = tf.LookupTableFindV2(%keys, %values, %words, %default)
      : (tensor<3x!ll.string>, tensor<3xi64>, tensor<3x!ll.string>, tensor<i64>) -> !ll.unknown
  %size = tf.LookupTableSizeV2(%keys, %values) : (tensor<3x!ll.string>, tensor<3xi64>) -> !ll.unknown
  func.return %ids, %size : !ll.unknown, !ll.unknown
}

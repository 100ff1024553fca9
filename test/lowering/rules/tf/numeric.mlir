// RUN: opt-tool %s --split-input-file --run | filecheck %s

// Linear systems. A triangular solve reads only its triangle.
// CHECK{LITERAL}: solution: tensor<2x1xf32> = [[1.0], [2.0]]
// CHECK{LITERAL}: fit: tensor<2x1xf32> = [[1.0], [2.0]]
// CHECK{LITERAL}: lower: tensor<2x1xf32> = [[2.0], [1.6]]
// CHECK{LITERAL}: inverse: tensor<2x2xf32> = [[0.3125, -0.125], [-0.125, 0.25]]
// CHECK: volume: tensor<f32> = 16.0
// CHECK: sign: tensor<f32> = 1.0
// CHECK: log: tensor<f32> = 2.77259
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %a = ll.constant tensor<2x2xf32> = [4.0, 2.0, 2.0, 5.0]
  %y = ll.constant tensor<2x1xf32> = [8.0, 12.0]
  %ridge = ll.constant tensor<f64> = [0.0]
  %solution = tf.MatrixSolve(%a, %y) : (tensor<2x2xf32>, tensor<2x1xf32>) -> !ll.unknown
  %fit = tf.MatrixSolveLs(%a, %y, %ridge) : (tensor<2x2xf32>, tensor<2x1xf32>, tensor<f64>) -> !ll.unknown
  %lower = tf.MatrixTriangularSolve(%a, %y) : (tensor<2x2xf32>, tensor<2x1xf32>) -> !ll.unknown
  %inverse = tf.MatrixInverse(%a) : (tensor<2x2xf32>) -> !ll.unknown
  %volume = tf.MatrixDeterminant(%a) : (tensor<2x2xf32>) -> !ll.unknown
  %sign, %log = tf.LogMatrixDeterminant(%a) : (tensor<2x2xf32>) -> (!ll.unknown, !ll.unknown)
  func.return %solution, %fit, %lower, %inverse, %volume, %sign, %log : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// A matrix that is not positive definite has a factor of NaN.
// CHECK{LITERAL}: factors: tensor<2x2x2xf32> = [[[2.0, 0.0], [1.0, 2.0]], [[nan, 0.0], [nan, nan]]]
func.func @main() -> (!ll.unknown) {
  %a = ll.constant tensor<2x2x2xf32> = [4.0, 0.0, 2.0, 5.0, 1.0, 2.0, 2.0, 1.0]
  %factors = tf.Cholesky(%a) : (tensor<2x2x2xf32>) -> !ll.unknown
  func.return %factors : !ll.unknown
}

// -----

// A seed gives TensorFlow's own numbers.
// CHECK: uniform: tensor<3xf32> = [0.84406, 0.192045, 0.996223]
// CHECK: normal: tensor<3xf32> = [0.54411, 0.20738, 0.0735643]
// CHECK: whole: tensor<3xi32> = [40, 49, 94]
// CHECK{LITERAL}: classes: tensor<1x4xi64> = [[1, 1, 0, 1]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %shape = ll.constant tensor<1xi32> = [3]
  %seed = ll.constant tensor<2xi32> = [1, 2]
  %low = ll.constant tensor<i32> = [0]
  %high = ll.constant tensor<i32> = [100]
  %logits = ll.constant tensor<1x2xf32> = [0.0, 1.0]
  %count = ll.constant tensor<i32> = [4]
  %uniform = tf.StatelessRandomUniform(%shape, %seed) : (tensor<1xi32>, tensor<2xi32>) -> !ll.unknown
  %normal = tf.StatelessRandomNormal(%shape, %seed) : (tensor<1xi32>, tensor<2xi32>) -> !ll.unknown
  %whole = tf.StatelessRandomUniformInt(%shape, %seed, %low, %high)
      : (tensor<1xi32>, tensor<2xi32>, tensor<i32>, tensor<i32>) -> !ll.unknown
  %classes = tf.StatelessMultinomial(%logits, %count, %seed)
      : (tensor<1x2xf32>, tensor<i32>, tensor<2xi32>) -> !ll.unknown
  func.return %uniform, %normal, %whole, %classes : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// Certain outcomes stay certain.
// CHECK: successes: tensor<2xi64> = [0, 50]
// CHECK: arrivals: tensor<2xi32> = [0, 0]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %shape = ll.constant tensor<1xi32> = [2]
  %seed = ll.constant tensor<2xi32> = [1, 2]
  %trials = ll.constant tensor<f32> = [50.0]
  %chance = ll.constant tensor<2xf32> = [0.0, 1.0]
  %rate = ll.constant tensor<f32> = [0.0]
  %successes = tf.StatelessRandomBinomial(%shape, %seed, %trials, %chance)
      : (tensor<1xi32>, tensor<2xi32>, tensor<f32>, tensor<2xf32>) -> !ll.unknown
  %arrivals = tf.StatelessRandomPoisson(%shape, %seed, %rate) {dtype = i32}
      : (tensor<1xi32>, tensor<2xi32>, tensor<f32>) -> !ll.unknown
  func.return %successes, %arrivals : !ll.unknown, !ll.unknown
}

// -----

// Shrinking widens the filter. A shift brings in the reflection of the edge.
// CHECK{LITERAL}: small: tensor<1x1x2x1xf32> = [[[[5.0], [19.0]]]]
// CHECK{LITERAL}: moved: tensor<1x1x2x1xf32> = [[[[7.0], [0.0]]]]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x4x1xf32> = [0.0, 7.0, 14.0, 28.0]
  %size = ll.constant tensor<2xi32> = [1, 2]
  %scale = ll.constant tensor<2xf32> = [1.0, 0.5]
  %shift = ll.constant tensor<2xf32> = [0.0, 0.0]
  %map = ll.constant tensor<1x8xf32> = [1.0, 0.0, -2.0, 0.0, 1.0, 0.0, 0.0, 0.0]
  %fill = ll.constant tensor<f32> = [0.0]
  %small = tf.ScaleAndTranslate(%x, %size, %scale, %shift) {kernel_type = "triangle"}
      : (tensor<1x1x4x1xf32>, tensor<2xi32>, tensor<2xf32>, tensor<2xf32>) -> !ll.unknown
  %moved = tf.ImageProjectiveTransformV3(%x, %map, %size, %fill) {interpolation = "BILINEAR", fill_mode = "REFLECT"}
      : (tensor<1x1x4x1xf32>, tensor<1x8xf32>, tensor<2xi32>, tensor<f32>) -> !ll.unknown
  func.return %small, %moved : !ll.unknown, !ll.unknown
}

// -----

// Hue runs from 0 to 1.
// CHECK{LITERAL}: hsv: tensor<1x1x3xf32> = [[[0.5, 0.5, 1.0]]]
// CHECK{LITERAL}: rgb: tensor<1x1x3xf32> = [[[0.0, 1.0, 1.0]]]
// CHECK{LITERAL}: turned: tensor<1x1x3xf32> = [[[1.0, 0.5, 0.5]]]
// CHECK{LITERAL}: pale: tensor<1x1x3xf32> = [[[0.75, 1.0, 1.0]]]
// CHECK{LITERAL}: flat: tensor<1x1x3xf32> = [[[0.5, 1.0, 1.0]]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x1x3xf32> = [0.5, 1.0, 1.0]
  %half = ll.constant tensor<f32> = [0.5]
  %hsv = tf.RGBToHSV(%x) : (tensor<1x1x3xf32>) -> !ll.unknown
  %rgb = tf.HSVToRGB(%x) : (tensor<1x1x3xf32>) -> !ll.unknown
  %turned = tf.AdjustHue(%x, %half) : (tensor<1x1x3xf32>, tensor<f32>) -> !ll.unknown
  %pale = tf.AdjustSaturation(%x, %half) : (tensor<1x1x3xf32>, tensor<f32>) -> !ll.unknown
  %flat = tf.AdjustContrastv2(%x, %half) : (tensor<1x1x3xf32>, tensor<f32>) -> !ll.unknown
  func.return %hsv, %rgb, %turned, %pale, %flat : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

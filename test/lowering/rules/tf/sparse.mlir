// RUN: opt-tool %s --split-input-file --run | filecheck %s

// The rows are [1, 2], [] and [3].
// CHECK{LITERAL}: dense: tensor<3x2xi32> = [[1, 2], [9, 9], [3, 9]]
// CHECK{LITERAL}: indices: tensor<3x2xi64> = [[0, 0], [0, 1], [2, 0]]
// CHECK: shape: tensor<2xi64> = [3, 2]
// CHECK: ends: tensor<3xi64> = [0, 1, 3]
// CHECK: picked: tensor<3xi32> = [3, 1, 2]
// CHECK{LITERAL}: counts: tensor<3x3xf32> = [[0.0, 1.0, 1.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %values = ll.constant tensor<3xi32> = [1, 2, 3]
  %splits = ll.constant tensor<4xi64> = [0, 2, 2, 3]
  %unknown = ll.constant tensor<i64> = [-1]
  %pad = ll.constant tensor<i32> = [9]
  %picks = ll.constant tensor<2xi32> = [2, 0]
  %three = ll.constant tensor<i32> = [3]
  %none = ll.constant tensor<0xf32> = []
  %dense = tf.RaggedTensorToTensor(%unknown, %values, %pad, %splits) {row_partition_types = ["ROW_SPLITS"]}
      : (tensor<i64>, tensor<3xi32>, tensor<i32>, tensor<4xi64>) -> !ll.unknown
  %indices, %0, %shape = tf.RaggedTensorToSparse(%splits, %values)
      : (tensor<4xi64>, tensor<3xi32>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %ends, %picked = tf.RaggedGather(%splits, %values, %picks) {OUTPUT_RAGGED_RANK = 1}
      : (tensor<4xi64>, tensor<3xi32>, tensor<2xi32>) -> (!ll.unknown, !ll.unknown)
  %counts = tf.RaggedBincount(%splits, %values, %three, %none)
      : (tensor<4xi64>, tensor<3xi32>, tensor<i32>, tensor<0xf32>) -> !ll.unknown
  func.return %dense, %indices, %shape, %ends, %picked, %counts : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// A range that leads away from its limit is empty.
// CHECK: splits: tensor<3xi64> = [0, 3, 3]
// CHECK: values: tensor<3xi32> = [0, 2, 4]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %starts = ll.constant tensor<2xi32> = [0, 9]
  %limit = ll.constant tensor<i32> = [5]
  %step = ll.constant tensor<i32> = [2]
  %splits, %values = tf.RaggedRange(%starts, %limit, %step)
      : (tensor<2xi32>, tensor<i32>, tensor<i32>) -> (!ll.unknown, !ll.unknown)
  func.return %splits, %values : !ll.unknown, !ll.unknown
}

// -----

// Entries move, and empty rows get one.
// CHECK{LITERAL}: places: tensor<3x2xi64> = [[0, 0], [1, 0], [2, 1]]
// CHECK: filled: tensor<3xf32> = [2.0, 9.0, -3.0]
// CHECK: empty: tensor<3xi1> = [false, true, false]
// CHECK: padded: tensor<3xf32> = [9.0, -3.0, 2.0]
// CHECK{LITERAL}: positions: tensor<2x1xi64> = [[5], [0]]
// CHECK: sorted: tensor<2xf32> = [2.0, -3.0]
// CHECK: rest: tensor<1xf32> = [-3.0]
// CHECK: size: tensor<2xi64> = [2, 2]
// CHECK: both: tensor<4xf32> = [2.0, 2.0, -3.0, -3.0]
// CHECK: wide: tensor<2xi64> = [3, 4]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %at = ll.constant tensor<2x2xi64> = [2, 1, 0, 0]
  %values = ll.constant tensor<2xf32> = [-3.0, 2.0]
  %shape = ll.constant tensor<2xi64> = [3, 2]
  %pad = ll.constant tensor<f32> = [9.0]
  %flat = ll.constant tensor<1xi64> = [-1]
  %start = ll.constant tensor<2xi64> = [1, 0]
  %ids = ll.constant tensor<2xi64> = [1, 1]
  %rows = ll.constant tensor<i64> = [2]
  %places, %filled, %empty, %0 = tf.SparseFillEmptyRows(%at, %values, %shape, %pad)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<f32>) -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown)
  %1, %padded, %2, %3 = tf.RaggedFillEmptyRows(%ids, %values, %rows, %pad)
      : (tensor<2xi64>, tensor<2xf32>, tensor<i64>, tensor<f32>) -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown)
  %positions, %4 = tf.SparseReshape(%at, %shape, %flat)
      : (tensor<2x2xi64>, tensor<2xi64>, tensor<1xi64>) -> (!ll.unknown, !ll.unknown)
  %5, %sorted = tf.SparseReorder(%at, %values, %shape)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>) -> (!ll.unknown, !ll.unknown)
  %6, %rest, %size = tf.SparseSlice(%at, %values, %shape, %start, %shape)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<2xi64>, tensor<2xi64>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %7, %both, %wide = tf.SparseConcat(%at, %at, %values, %values, %shape, %shape) {concat_dim = 1}
      : (tensor<2x2xi64>, tensor<2x2xi64>, tensor<2xf32>, tensor<2xf32>, tensor<2xi64>, tensor<2xi64>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  func.return %places, %filled, %empty, %padded, %positions, %sorted, %rest, %size, %both, %wide : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// Only the entries that are present count, also in a maximum.
// CHECK{LITERAL}: product: tensor<3x1xf32> = [[2.0], [0.0], [-30.0]]
// CHECK{LITERAL}: total: tensor<3x2xf32> = [[3.0, 2.0], [1.0, 2.0], [1.0, -1.0]]
// CHECK: scaled: tensor<2xf32> = [-6.0, 2.0]
// CHECK: sums: tensor<3xf32> = [2.0, 0.0, -3.0]
// CHECK: largest: tensor<3xf32> = [2.0, 0.0, -3.0]
// CHECK{LITERAL}: counts: tensor<3x2xf32> = [[2.0, 0.0], [0.0, 0.0], [0.0, -3.0]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %at = ll.constant tensor<2x2xi64> = [2, 1, 0, 0]
  %values = ll.constant tensor<2xf32> = [-3.0, 2.0]
  %shape = ll.constant tensor<2xi64> = [3, 2]
  %y = ll.constant tensor<2x1xf32> = [1.0, 10.0]
  %z = ll.constant tensor<3x2xf32> = [1.0, 2.0, 1.0, 2.0, 1.0, 2.0]
  %axis = ll.constant tensor<1xi32> = [1]
  %ids = ll.constant tensor<2xi32> = [1, 0]
  %two = ll.constant tensor<i32> = [2]
  %product = tf.SparseTensorDenseMatMul(%at, %values, %shape, %y)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<2x1xf32>) -> !ll.unknown
  %total = tf.SparseTensorDenseAdd(%at, %values, %shape, %z)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<3x2xf32>) -> !ll.unknown
  %scaled = tf.SparseDenseCwiseMul(%at, %values, %shape, %z)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<3x2xf32>) -> !ll.unknown
  %sums = tf.SparseReduceSum(%at, %values, %shape, %axis)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<1xi32>) -> !ll.unknown
  %largest = tf.SparseReduceMax(%at, %values, %shape, %axis)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<1xi32>) -> !ll.unknown
  %counts = tf.SparseBincount(%at, %ids, %shape, %two, %values)
      : (tensor<2x2xi64>, tensor<2xi32>, tensor<2xi64>, tensor<i32>, tensor<2xf32>) -> !ll.unknown
  func.return %product, %total, %scaled, %sums, %largest, %counts : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// Entries with equal indices merge.
// CHECK: doubled: tensor<2xf32> = [2.0, 2.0]
// CHECK: shares: tensor<2xf32> = [0.5, 0.5]
// CHECK: sums: tensor<1xf32> = [2.0]
// CHECK: counts: tensor<1xf32> = [2.0]
// CHECK: width: tensor<1xi64> = [8]
// CHECK{LITERAL}: places: tensor<1x2xi64> = [[1, 7]]
// CHECK: bins: tensor<2xi32> = [2, 0]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %at = ll.constant tensor<2x2xi64> = [0, 0, 0, 1]
  %values = ll.constant tensor<2xf32> = [1.0, 1.0]
  %shape = ll.constant tensor<2xi64> = [2, 2]
  %least = ll.constant tensor<f32> = [0.0]
  %axis = ll.constant tensor<1xi32> = [1]
  %ids = ll.constant tensor<2xi64> = [7, 7]
  %splits = ll.constant tensor<3xi64> = [0, 0, 2]
  %ends = ll.constant tensor<2xf32> = [0.0, 3.0]
  %two = ll.constant tensor<i32> = [2]
  %0, %doubled, %1 = tf.SparseAdd(%at, %values, %shape, %at, %values, %shape, %least)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<f32>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %shares = tf.SparseSoftmax(%at, %values, %shape)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>) -> !ll.unknown
  %2, %sums, %3 = tf.SparseReduceSumSparse(%at, %values, %shape, %axis)
      : (tensor<2x2xi64>, tensor<2xf32>, tensor<2xi64>, tensor<1xi32>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %4, %counts, %width = tf.DenseCountSparseOutput(%ids, %values) {binary_output = false}
      : (tensor<2xi64>, tensor<2xf32>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %places, %5, %6 = tf.RaggedCountSparseOutput(%splits, %ids, %values) {binary_output = true}
      : (tensor<3xi64>, tensor<2xi64>, tensor<2xf32>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %bins = tf.HistogramFixedWidth(%values, %ends, %two)
      : (tensor<2xf32>, tensor<2xf32>, tensor<i32>) -> !ll.unknown
  func.return %doubled, %shares, %sums, %counts, %width, %places, %bins : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

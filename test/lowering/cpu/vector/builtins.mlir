// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --run --backend native --input 'x=[[3, 0, 2], [0, 5, 4]]' | filecheck %s --check-prefix RESULT

// Each of these ops is a kernel of its own, with loops that no schedule changes.

// CHECK:  func.func private @sort(
// CHECK:  ll.sort{{.*}}#ll.schedule<builtin, lanes = 8>
// RESULT{LITERAL}: [[3.0, 2.0], [5.0, 4.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %k = ll.constant tensor<1xi64> = [2]
  %y, %at = onnx.TopK(%x, %k) : (tensor<2x3xf32>, tensor<1xi64>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
  func.return %y : tensor<2x2xf32>
}

// -----

// CHECK:  func.func private @scan(
// CHECK:  ll.scan{{.*}}#ll.schedule<builtin, lanes = 8>
// RESULT{LITERAL}: [[3.0, 3.0, 5.0], [0.0, 5.0, 9.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %axis = ll.constant tensor<i64> = [1]
  %y = onnx.CumSum(%x, %axis) : (tensor<2x3xf32>, tensor<i64>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// CHECK:  func.func private @scatter(
// CHECK:  ll.scatter{{.*}}#ll.schedule<builtin, lanes = 8>
// RESULT{LITERAL}: [[3.0, 7.0, 2.0], [8.0, 5.0, 4.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %at = ll.constant tensor<2x1xi64> = [1, 0]
  %new = ll.constant tensor<2x1xf32> = [7.0, 8.0]
  %y = onnx.ScatterElements(%x, %at, %new) {axis = 1} : (tensor<2x3xf32>, tensor<2x1xi64>, tensor<2x1xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// CHECK:  func.func private @nonzero(
// CHECK:  ll.nonzero{{.*}}#ll.schedule<builtin, lanes = 8>
// RESULT{LITERAL}: [[0, 0, 1, 1], [0, 2, 1, 2]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x?xi64> {
  %y = onnx.NonZero(%x) : (tensor<2x3xf32>) -> tensor<2x?xi64>
  func.return %y : tensor<2x?xi64>
}

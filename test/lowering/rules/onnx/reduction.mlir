// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[3, 4, 0], [5, 5, 12]]' | filecheck %s --check-prefix RESULT

// A sum is one reducing loop.
// PRINTED: %y = onnx.ReduceSum(%x, %axes) {keepdims = 0 : i64}
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: arith.addf
// RESULT: y: tensor<2xf32> = [7.0, 22.0]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %axes = ll.constant tensor<1xi64> = [1]
  %y = onnx.ReduceSum(%x, %axes) {keepdims = 0 : i64}
    : (tensor<2x3xf32>, tensor<1xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// ArgMin takes the first position at which the minimum is found.
// PRINTED: %y = onnx.ArgMin(%x) {axis = 1 : i64}
// CHECK: arith.minimumf
// CHECK: arith.minsi
// RESULT: y: tensor<2x1xi64> = [{{\[}}2], [0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x1xi64> {
  %y = onnx.ArgMin(%x) {axis = 1 : i64} : (tensor<2x3xf32>) -> tensor<2x1xi64>
  func.return %y : tensor<2x1xi64>
}

// -----

// TopK sorts.
// PRINTED: %values, %indices = onnx.TopK(%x, %k)
// CHECK: ll.sort
// RESULT: values: tensor<2x2xf32> = [{{\[}}4.0, 3.0], [12.0, 5.0]]
// RESULT: indices: tensor<2x2xi64> = [{{\[}}1, 0], [2, 0]]
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>) {
  %k = ll.constant tensor<1xi64> = [2]
  %values, %indices = onnx.TopK(%x, %k)
    : (tensor<2x3xf32>, tensor<1xi64>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
  func.return %values, %indices : tensor<2x2xf32>, tensor<2x2xi64>
}

// -----

// CumSum is a scan in either direction.
// PRINTED: %y = onnx.CumSum(%x, %axis) {exclusive = 1 : i64, reverse = 1 : i64}
// CHECK: ll.scan
// RESULT: y: tensor<2x3xf32> = [{{\[}}4.0, 0.0, 0.0], [17.0, 12.0, 0.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %axis = ll.constant tensor<i64> = [1]
  %y = onnx.CumSum(%x, %axis) {exclusive = 1 : i64, reverse = 1 : i64}
    : (tensor<2x3xf32>, tensor<i64>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// TopK cannot give more than there is.
// CHECK: (onnx.TopK): k is 4, but the axis has 3 elements
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x4xf32> {
  %k = ll.constant tensor<1xi64> = [4]
  %y, %i = onnx.TopK(%x, %k)
    : (tensor<2x3xf32>, tensor<1xi64>) -> (tensor<2x4xf32>, tensor<2x4xi64>)
  func.return %y : tensor<2x4xf32>
}

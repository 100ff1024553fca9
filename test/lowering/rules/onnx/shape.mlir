// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[1, 2, 3], [4, 5, 6]]' | filecheck %s --check-prefixes RESULT,ERROR

// An exporter's shape chain leaves a reshape and index arithmetic, and no loop.
// IR: %y = onnx.Reshape(%x, %target)
// LINALG-LABEL: func.func @main
// LINALG-NOT: linalg.generic
// LINALG: tensor.{{collapse|expand}}_shape
// LINALG-NOT: linalg.generic
// RESULT{LITERAL}: y: tensor<3x2xf32> = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %s = onnx.Shape(%x) : (tensor<?x?xf32>) -> tensor<2xi64>
  %one = ll.constant tensor<i64> = [1]
  %zero = ll.constant tensor<1xi64> = [0]
  %width = onnx.Gather(%s, %one) : (tensor<2xi64>, tensor<i64>) -> tensor<i64>
  %first = onnx.Unsqueeze(%width, %zero) : (tensor<i64>, tensor<1xi64>) -> tensor<1xi64>
  %rest = ll.constant tensor<1xi64> = [-1]
  %target = onnx.Concat(%first, %rest) {axis = 0 : i64}
    : (tensor<1xi64>, tensor<1xi64>) -> tensor<2xi64>
  %y = onnx.Reshape(%x, %target) : (tensor<?x?xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  func.return %y : tensor<?x?xf32>
}

// -----

// The last part of an uneven split is the short one.
// IR: %a, %c = onnx.Split(%x) {axis = 1 : i64, num_outputs = 2 : i64}
// LINALG-LABEL: func.func @main
// LINALG: to tensor<2x2xf32>
// LINALG: to tensor<2x1xf32>
// RESULT{LITERAL}: a: tensor<2x2xf32> = [[1.0, 2.0], [4.0, 5.0]]
// RESULT{LITERAL}: c: tensor<2x1xf32> = [[3.0], [6.0]]
func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x1xf32>) {
  %a, %c = onnx.Split(%x) {axis = 1 : i64, num_outputs = 2 : i64}
    : (tensor<2x3xf32>) -> (tensor<2x2xf32>, tensor<2x1xf32>)
  func.return %a, %c : tensor<2x2xf32>, tensor<2x1xf32>
}

// -----

// A transpose is an indexing map.
// IR: %y = onnx.Transpose(%x)
// LINALG-LABEL: func.func @main
// LINALG: linalg.transpose {{.*}} permutation = [1, 0]
// RESULT{LITERAL}: y: tensor<3x2xf32> = [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %y = onnx.Transpose(%x) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// The number of elements cannot change.
// ERROR: error: node "{{.*}}" (onnx.Reshape): cannot reshape 2x3 (6 elements) to 3x3 (9 elements)
func.func @main(%x: tensor<2x3xf32>) -> tensor<3x3xf32> {
  %s = ll.constant tensor<2xi64> = [3, 3]
  %y = onnx.Reshape(%x, %s) : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<3x3xf32>
  func.return %y : tensor<3x3xf32>
}

// -----

// Only a size of 1 can go.
// ERROR: error: node "{{.*}}" (onnx.Squeeze): cannot squeeze axis 0 of 2x3
func.func @main(%x: tensor<2x3xf32>) -> tensor<3xf32> {
  %a = ll.constant tensor<1xi64> = [0]
  %y = onnx.Squeeze(%x, %a) : (tensor<2x3xf32>, tensor<1xi64>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[2, -1, 7]' | filecheck %s --check-prefixes RESULT,ERROR

// OneHot compares with a loop index. What is out of range turns nothing on.
// IR: %y = onnx.OneHot(%x, %depth, %values)
// LINALG-LABEL: func.func @main
// LINALG: linalg.index 1
// LINALG: arith.select
// RESULT{LITERAL}: y: tensor<3x3xf32> = [[0.0, 0.0, 5.0], [0.0, 0.0, 5.0], [0.0, 0.0, 0.0]]
func.func @main(%x: tensor<3xi64>) -> tensor<3x3xf32> {
  %depth = ll.constant tensor<i64> = [3]
  %values = ll.constant tensor<2xf32> = [0.0, 5.0]
  %y = onnx.OneHot(%x, %depth, %values)
    : (tensor<3xi64>, tensor<i64>, tensor<2xf32>) -> tensor<3x3xf32>
  func.return %y : tensor<3x3xf32>
}

// -----

// A range up to a size is one loop, with no check.
// IR: %y = onnx.Range(%zero, %n, %one)
// LINALG-LABEL: func.func @main
// LINALG-NOT: ll.check
// LINALG: linalg.index 0
// RESULT: y: tensor<3xi64> = [0, 1, 2]
func.func @main(%x: tensor<?xi64>) -> tensor<?xi64> {
  %n = onnx.Size(%x) : (tensor<?xi64>) -> tensor<i64>
  %zero = ll.constant tensor<i64> = [0]
  %one = ll.constant tensor<i64> = [1]
  %y = onnx.Range(%zero, %n, %one) : (tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<?xi64>
  func.return %y : tensor<?xi64>
}

// -----

// A range must move.
// ERROR: error: node "{{.*}}" (onnx.Range): the step cannot be 0
func.func @main(%x: tensor<3xi64>) -> tensor<?xi64> {
  %n = onnx.Size(%x) : (tensor<3xi64>) -> tensor<i64>
  %zero = ll.constant tensor<i64> = [0]
  %y = onnx.Range(%zero, %n, %zero) : (tensor<i64>, tensor<i64>, tensor<i64>) -> tensor<?xi64>
  func.return %y : tensor<?xi64>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[1, 2, 3]' | filecheck %s --check-prefixes RESULT,ERROR

// Updates of one element add up.
// IR: %y = onnx.ScatterElements(%x, %i, %x) {reduction = "add"}
// LINALG-LABEL: func.func @main
// LINALG: ll.scatter
// RESULT: y: tensor<3xf32> = [5.0, 2.0, 5.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %i = ll.constant tensor<3xi64> = [0, -1, 0]
  %y = onnx.ScatterElements(%x, %i, %x) {reduction = "add"}
    : (tensor<3xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// The mean of integers counts the old value, and rounds down.
// IR: %y = onnx.ScatterND(%x, %i, %u) {reduction = "mean"}
// LINALG-LABEL: func.func @main
// LINALG: ll.scatter
// RESULT: y: tensor<3xi32> = [1, -2, 3]
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %i = ll.constant tensor<1x1xi64> = [1]
  %u = ll.constant tensor<1xi32> = [-5]
  %y = onnx.ScatterND(%x, %i, %u) {reduction = "mean"}
    : (tensor<3xi32>, tensor<1x1xi64>, tensor<1xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// An index out of range is an error.
// ERROR: error: node "{{.*}}" (onnx.ScatterND): index [3] is out of range for sizes of 3
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %i = ll.constant tensor<1x1xi64> = [3]
  %u = ll.constant tensor<1xf32> = [0.0]
  %y = onnx.ScatterND(%x, %i, %u)
    : (tensor<3xf32>, tensor<1x1xi64>, tensor<1xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

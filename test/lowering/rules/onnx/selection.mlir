// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[3, 0, 3, 1]' | filecheck %s --check-prefixes RESULT,ERROR

// NonZero counts, and then fills a result of that size.
// IR: %y = onnx.NonZero(%x)
// LINALG-LABEL: func.func @main
// LINALG: tensor.empty(%{{.*}}) : tensor<?xi64>
// LINALG-NEXT: ll.nonzero
// RESULT{LITERAL}: y: tensor<1x3xi64> = [[0, 2, 3]]
func.func @main(%x: tensor<4xf32>) -> tensor<1x?xi64> {
  %y = onnx.NonZero(%x) : (tensor<4xf32>) -> tensor<1x?xi64>
  func.return %y : tensor<1x?xi64>
}

// -----

// Unique sorts.
// IR: %y, %first, %inverse, %counts = onnx.Unique(%x) {sorted = 0 : i64}
// LINALG-LABEL: func.func @main
// LINALG: ll.sort
// LINALG-NOT: scf.while
// RESULT: y: tensor<3xf32> = [3.0, 0.0, 1.0]
// RESULT: first: tensor<3xi64> = [0, 1, 3]
// RESULT: inverse: tensor<4xi64> = [0, 1, 0, 2]
// RESULT: counts: tensor<3xi64> = [2, 1, 1]
func.func @main(%x: tensor<4xf32>) -> (tensor<?xf32>, tensor<?xi64>, tensor<4xi64>, tensor<?xi64>) {
  %y, %first, %inverse, %counts = onnx.Unique(%x) {sorted = 0 : i64}
    : (tensor<4xf32>) -> (tensor<?xf32>, tensor<?xi64>, tensor<4xi64>, tensor<?xi64>)
  func.return %y, %first, %inverse, %counts : tensor<?xf32>, tensor<?xi64>, tensor<4xi64>, tensor<?xi64>
}

// -----

// A true condition cannot lie beyond the data.
// ERROR: error: node "{{.*}}" (onnx.Compress): index 4 is out of range [0, 3]
func.func @main(%x: tensor<4xf32>) -> tensor<?xf32> {
  %c = ll.constant tensor<5xi1> = [false, false, false, false, true]
  %y = onnx.Compress(%x, %c) : (tensor<4xf32>, tensor<5xi1>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

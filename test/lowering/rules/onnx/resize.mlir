// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[1, 5]' | filecheck %s --check-prefixes RESULT,ERROR

// Repeating pixels needs no floating point and no table, whatever the size.
// IR: %y = onnx.Resize(%x, %absent, %s)
// LINALG-LABEL: func.func @main
// LINALG-NOT: f64
// LINALG: tensor.extract %x
// RESULT: y: tensor<6xf32> = [1.0, 1.0, 1.0, 5.0, 5.0, 5.0]
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %absent = ll.none
  %s = ll.constant tensor<1xf32> = [3.0]
  %y = onnx.Resize(%x, %absent, %s) : (tensor<?xf32>, none, tensor<1xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// With static sizes, indices and weights are constants. Coordinates below 0 are clamped.
// IR: %y = onnx.Resize(%x, %absent, %absent, %n) {mode = "linear"}
// LINALG-LABEL: func.func @main
// LINALG-NOT: f64
// LINALG: linalg.generic
// LINALG: arith.mulf
// LINALG-NOT: linalg.generic
// RESULT: y: tensor<4xf32> = [1.0, 2.0, 4.0, 5.0]
func.func @main(%x: tensor<2xf32>) -> tensor<4xf32> {
  %absent = ll.none
  %n = ll.constant tensor<1xi64> = [4]
  %y = onnx.Resize(%x, %absent, %absent, %n) {mode = "linear"}
    : (tensor<2xf32>, none, none, tensor<1xi64>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// A scale must be positive.
// ERROR: error: node "{{.*}}" (onnx.Resize): scales must be positive and finite
func.func @main(%x: tensor<2xf32>) -> tensor<?xf32> {
  %absent = ll.none
  %s = ll.constant tensor<1xf32> = [-1.0]
  %y = onnx.Resize(%x, %absent, %s) : (tensor<2xf32>, none, tensor<1xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

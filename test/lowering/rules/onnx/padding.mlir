// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[1, 2, 3], [4, 5, 6]]' | filecheck %s --check-prefixes RESULT,ERROR

// A negative pad crops before the other end is reflected.
// IR: %y = onnx.Pad(%x, %p) {mode = "reflect"}
// LINALG-LABEL: func.func @main
// LINALG: linalg.generic
// LINALG: tensor.extract %x
// LINALG-NOT: linalg.generic
// RESULT{LITERAL}: y: tensor<2x4xf32> = [[2.0, 3.0, 2.0, 3.0], [5.0, 6.0, 5.0, 6.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x4xf32> {
  %p = ll.constant tensor<4xi64> = [0, -1, 0, 2]
  %y = onnx.Pad(%x, %p) {mode = "reflect"} : (tensor<2x3xf32>, tensor<4xi64>) -> tensor<2x4xf32>
  func.return %y : tensor<2x4xf32>
}

// -----

// Tiling is a broadcast and a reshape.
// IR: %y = onnx.Tile(%x, %n)
// LINALG-LABEL: func.func @main
// LINALG: linalg.broadcast
// LINALG-NOT: tensor.extract
// LINALG: tensor.collapse_shape
// RESULT{LITERAL}: y: tensor<4x3xf32> = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %n = ll.constant tensor<2xi64> = [2, 1]
  %y = onnx.Tile(%x, %n) : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<4x3xf32>
  func.return %y : tensor<4x3xf32>
}

// -----

// Each axis needs two pads.
// ERROR: error: node "{{.*}}" (onnx.Pad): pads must have 4 values, not 2
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %p = ll.constant tensor<2xi64> = [1, 1]
  %y = onnx.Pad(%x, %p) : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<2x5xf32>
  func.return %y : tensor<2x5xf32>
}

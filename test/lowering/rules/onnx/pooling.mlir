// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[[1, 4, 2, 3, 5]]]' | filecheck %s --check-prefixes RESULT,ERROR

// A pool is one reduction over its window.
// IR: %y, %at = onnx.MaxPool(%x) {kernel_shape = [2 : i64], strides = [2 : i64]}
// LINALG-LABEL: func.func @main
// LINALG: linalg.pooling_ncw_max
// RESULT{LITERAL}: y: tensor<1x1x2xf32> = [[[4.0, 3.0]]]
// RESULT{LITERAL}: at: tensor<1x1x2xi64> = [[[1, 3]]]
func.func @main(%x: tensor<1x1x5xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xi64>) {
  %y, %at = onnx.MaxPool(%x) {kernel_shape = [2], strides = [2]}
    : (tensor<1x1x5xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xi64>)
  func.return %y, %at : tensor<1x1x2xf32>, tensor<1x1x2xi64>
}

// -----

// What ceil_mode adds is not averaged.
// IR: %y = onnx.AveragePool(%x) {ceil_mode = 1 : i64, count_include_pad = 1 : i64, kernel_shape = [2 : i64], strides = [2 : i64]}
// LINALG-LABEL: func.func @main
// LINALG: linalg.pooling_ncw_sum
// LINALG: arith.divf
// RESULT{LITERAL}: y: tensor<1x1x3xf32> = [[[2.5, 2.5, 5.0]]]
func.func @main(%x: tensor<1x1x5xf32>) -> tensor<1x1x3xf32> {
  %y = onnx.AveragePool(%x) {ceil_mode = 1 : i64, count_include_pad = 1 : i64, kernel_shape = [2], strides = [2]}
    : (tensor<1x1x5xf32>) -> tensor<1x1x3xf32>
  func.return %y : tensor<1x1x3xf32>
}

// -----

// The window needs the rank of the image.
// ERROR: error: node "{{.*}}" (onnx.MaxPool): a window of 2x2 does not fit an input of 1x1x5
func.func @main(%x: tensor<1x1x5xf32>) -> tensor<1x1x2xf32> {
  %y = onnx.MaxPool(%x) {kernel_shape = [2, 2]} : (tensor<1x1x5xf32>) -> tensor<1x1x2xf32>
  func.return %y : tensor<1x1x2xf32>
}

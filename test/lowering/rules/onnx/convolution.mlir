// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[[1, 4, 2, 3, 5]]]' | filecheck %s --check-prefixes RESULT,ERROR

// A convolution is one contraction.
// IR: %y = onnx.Conv(%x, %w) {dilations = [2 : i64]}
// LINALG-LABEL: func.func @main
// LINALG: linalg.conv_1d_ncw_fcw {dilations = dense<2>
// LINALG-NOT: linalg.generic
// RESULT{LITERAL}: y: tensor<1x1x3xf32> = [[[21.0, 34.0, 52.0]]]
func.func @main(%x: tensor<1x1x5xf32>) -> tensor<1x1x3xf32> {
  %w = ll.constant tensor<1x1x2xf32> = [1.0, 10.0]
  %y = onnx.Conv(%x, %w) {dilations = [2]}
    : (tensor<1x1x5xf32>, tensor<1x1x2xf32>) -> tensor<1x1x3xf32>
  func.return %y : tensor<1x1x3xf32>
}

// -----

// A transposed one has no zero taps: the phases of its stride have two, or just one.
// IR: %y = onnx.ConvTranspose(%x, %w) {pads = [0 : i64, 6 : i64], strides = [2 : i64]}
// LINALG-LABEL: func.func @main
// LINALG: "reduction"
// LINALG: arith.mulf
// LINALG-NOT: "reduction"
// RESULT{LITERAL}: y: tensor<1x1x5xf32> = [[[1.0, 10.0, 104.0, 40.0, 402.0]]]
func.func @main(%x: tensor<1x1x5xf32>) -> tensor<1x1x5xf32> {
  %w = ll.constant tensor<1x1x3xf32> = [1.0, 10.0, 100.0]
  %y = onnx.ConvTranspose(%x, %w) {pads = [0, 6], strides = [2]}
    : (tensor<1x1x5xf32>, tensor<1x1x3xf32>) -> tensor<1x1x5xf32>
  func.return %y : tensor<1x1x5xf32>
}

// -----

// The weights must have the input's channels.
// ERROR: error: node "{{.*}}" (onnx.Conv): an input of 1x1x5 and weights of 1x2x1 do not make 1 groups
func.func @main(%x: tensor<1x1x5xf32>) -> tensor<1x1x5xf32> {
  %w = ll.constant tensor<1x2x1xf32> = [1.0, 2.0]
  %y = onnx.Conv(%x, %w) : (tensor<1x1x5xf32>, tensor<1x2x1xf32>) -> tensor<1x1x5xf32>
  func.return %y : tensor<1x1x5xf32>
}

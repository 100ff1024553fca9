// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[1], [2], [3], [4]]' | filecheck %s --check-prefixes RESULT,ERROR

// A static length is a fixed series of stages, with constant factors.
// IR: %y = onnx.DFT(%x) {onesided = 1 : i64}
// LINALG-LABEL: func.func @main
// LINALG-NOT: math.cos
// LINALG: linalg.{{.*}}mat
// LINALG-NOT: scf.while
// RESULT{LITERAL}: y: tensor<3x2xf32> = [[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]
func.func @main(%x: tensor<4x1xf32>) -> tensor<3x2xf32> {
  %y = onnx.DFT(%x) {onesided = 1 : i64} : (tensor<4x1xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// A dynamic length loops over stages: directly for a power of 2, else by way of a chirp.
// IR: %y = onnx.DFT(%x) {onesided = 1 : i64}
// LINALG-LABEL: func.func @main
// LINALG: scf.while
// LINALG: } else {
// LINALG: scf.while
// RESULT{LITERAL}: y: tensor<3x2xf32> = [[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]
func.func @main(%x: tensor<?x1xf32>) -> tensor<?x2xf32> {
  %y = onnx.DFT(%x) {onesided = 1 : i64} : (tensor<?x1xf32>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

// -----

// A window of a known size is a constant.
// IR: %y = onnx.HannWindow(%n)
// LINALG-LABEL: func.func @main
// LINALG-NOT: linalg.generic
// LINALG: ll.constant
// RESULT: y: tensor<4xf32> = [0.0, 0.5, 1.0, 0.5]
func.func @main(%x: tensor<4x1xf32>) -> tensor<4xf32> {
  %n = onnx.Size(%x) : (tensor<4x1xf32>) -> tensor<i64>
  %y = onnx.HannWindow(%n) : (tensor<i64>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// The last axis holds the parts of a number.
// ERROR: error: node "{{.*}}" (onnx.DFT): the last size of 1x4 must be 1 for real numbers or 2 for complex ones
func.func @main(%x: tensor<4x1xf32>) -> tensor<1x2xf32> {
  %t = onnx.Transpose(%x) : (tensor<4x1xf32>) -> tensor<1x4xf32>
  %y = onnx.DFT(%t) : (tensor<1x4xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

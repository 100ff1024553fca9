// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[1, 2, 3], [4, 5, 6]]' | filecheck %s --check-prefixes RESULT,ERROR

// A strided slice is an indexing map, however far out its end is.
// IR: %y = onnx.Slice(%x, %start, %end, %axis, %step)
// LINALG-LABEL: func.func @main
// LINALG: tensor.extract_slice %x{{.*}}[1, 2] :
// RESULT{LITERAL}: y: tensor<2x2xf32> = [[1.0, 3.0], [4.0, 6.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %start = ll.constant tensor<1xi64> = [0]
  %end = ll.constant tensor<1xi64> = [9223372036854775807]
  %axis = ll.constant tensor<1xi64> = [1]
  %step = ll.constant tensor<1xi64> = [2]
  %y = onnx.Slice(%x, %start, %end, %axis, %step)
    : (tensor<2x3xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// Constant indices are checked at compile time.
// IR: %y = onnx.GatherND(%x, %i)
// LINALG-LABEL: func.func @main
// LINALG-NOT: ll.check
// LINALG: tensor.extract %x
// RESULT: y: tensor<2xf32> = [6.0, 2.0]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %i = ll.constant tensor<2x2xi64> = [1, -1, 0, 1]
  %y = onnx.GatherND(%x, %i) : (tensor<2x3xf32>, tensor<2x2xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// Indices that only a run knows are checked before they are used.
// IR: %y = onnx.Gather(%table, %x)
// LINALG-LABEL: func.func @main
// LINALG: ll.check
// LINALG: tensor.extract
// RESULT{LITERAL}: y: tensor<2x3xf32> = [[0.5, 1.0, 1.5], [2.0, 2.5, 3.0]]
func.func @main(%x: tensor<2x3xi64>) -> tensor<2x3xf32> {
  %table = ll.constant tensor<7xf32> = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0]
  %y = onnx.Gather(%table, %x) : (tensor<7xf32>, tensor<2x3xi64>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// A triangle is a select on the loop indices.
// IR: %y = onnx.Trilu(%x) {upper = 0 : i64}
// LINALG-LABEL: func.func @main
// LINALG: linalg.index
// LINALG: arith.select
// RESULT{LITERAL}: y: tensor<2x3xf32> = [[1.0, 0.0, 0.0], [4.0, 5.0, 0.0]]
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %y = onnx.Trilu(%x) {upper = 0 : i64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  func.return %y : tensor<2x3xf32>
}

// -----

// An index out of range is an error.
// ERROR: error: node "{{.*}}" (onnx.GatherElements): index 3 is out of range [-3, 2]
func.func @main(%x: tensor<2x3xf32>) -> tensor<1x1xf32> {
  %i = ll.constant tensor<1x1xi64> = [3]
  %y = onnx.GatherElements(%x, %i) {axis = 1 : i64}
    : (tensor<2x3xf32>, tensor<1x1xi64>) -> tensor<1x1xf32>
  func.return %y : tensor<1x1xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | opt-tool --split-input-file --verify-diagnostics | filecheck %s --check-prefix IR
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s --check-prefix LINALG
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[[[1, 2], [3, 4]]]]' | filecheck %s --check-prefixes RESULT,ERROR

// A constant grid becomes tables of indices and weights. Zeros surround the image.
// IR: %y = onnx.GridSample(%x, %grid)
// LINALG-LABEL: func.func @main
// LINALG-NOT: math.floor
// LINALG: "reduction"
// LINALG-NOT: linalg.generic
// RESULT{LITERAL}: y: tensor<1x1x1x2xf32> = [[[[2.5, 1.0]]]]
func.func @main(%x: tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32> {
  %grid = ll.constant tensor<1x1x2x2xf32> = [0.0, 0.0, 1.0, -0.5]
  %y = onnx.GridSample(%x, %grid)
    : (tensor<1x1x2x2xf32>, tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32>
  func.return %y : tensor<1x1x1x2xf32>
}

// -----

// A region averages its samples.
// IR: %y = onnx.RoiAlign(%x, %rois, %images) {output_width = 2 : i64}
// LINALG-LABEL: func.func @main
// LINALG: "reduction"
// RESULT{LITERAL}: y: tensor<1x1x1x2xf32> = [[[[2.0, 3.0]]]]
func.func @main(%x: tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32> {
  %rois = ll.constant tensor<1x4xf32> = [0.0, 0.0, 2.0, 2.0]
  %images = ll.constant tensor<1xi64> = [0]
  %y = onnx.RoiAlign(%x, %rois, %images) {output_width = 2 : i64}
    : (tensor<1x1x2x2xf32>, tensor<1x4xf32>, tensor<1xi64>) -> tensor<1x1x1x2xf32>
  func.return %y : tensor<1x1x1x2xf32>
}

// -----

// A region must lie in an image of the batch.
// ERROR: error: node "{{.*}}" (onnx.MaxRoiPool): index 1 is out of range [0, 0]
func.func @main(%x: tensor<1x1x2x2xf32>) -> tensor<1x1x1x1xf32> {
  %rois = ll.constant tensor<1x5xf32> = [1.0, 0.0, 0.0, 1.0, 1.0]
  %y = onnx.MaxRoiPool(%x, %rois) {pooled_shape = [1, 1]}
    : (tensor<1x1x2x2xf32>, tensor<1x5xf32>) -> tensor<1x1x1x1xf32>
  func.return %y : tensor<1x1x1x1xf32>
}

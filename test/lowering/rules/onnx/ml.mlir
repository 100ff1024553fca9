// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix TRIP
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[1], [3], [nan]]' | filecheck %s --check-prefix RESULT

// A forest is the keys of its features, and a walk down each tree.
// TRIP:       onnx.TreeEnsembleRegressor(%x)
// CHECK-LABEL: @tree
// CHECK-NOT:  ll.host
// CHECK:      linalg.generic
// CHECK:      linalg.generic
// CHECK:        scf.for
// CHECK:          arith.cmpi ult
// RESULT:     y: tensor<3x1xf32> = {{\[}}[10.0], [20.0], [10.0]]
func.func @tree(%x: tensor<?x1xf32>) -> tensor<?x1xf32> {
  %y = onnx.TreeEnsembleRegressor(%x) {
    nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
    nodes_modes = ["BRANCH_LT", "LEAF", "LEAF"], nodes_values = [3.0, 0.0, 0.0],
    nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
    nodes_missing_value_tracks_true = [1, 0, 0],
    target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [10.0, 20.0]
  } : (tensor<?x1xf32>) -> tensor<?x1xf32>
  func.return %y : tensor<?x1xf32>
}

// -----

// Numbers are looked up without the host.
// CHECK-LABEL: @labels
// CHECK-NOT:  ll.host
// CHECK:      func.return
// RESULT:     y: tensor<3x1xi64> = {{\[}}[8], [7], [-1]]
func.func @labels(%x: tensor<?x1xf32>) -> tensor<?x1xi64> {
  %y = onnx.LabelEncoder(%x) {keys_floats = [3.0, 1.0], values_int64s = [7, 8]} : (tensor<?x1xf32>) -> tensor<?x1xi64>
  func.return %y : tensor<?x1xi64>
}

// -----

// A sequence of maps is a vector of handles.
// CHECK-LABEL: @maps
// CHECK-SAME: -> tensor<?xi64>
// CHECK:      ll.host{{.*}}zip_rows
// RESULT:     y = [{"a": 1.0}, {"a": 3.0}, {"a": nan}]
func.func @maps(%x: tensor<?x1xf32>) -> !ll.unknown {
  %y = onnx.ZipMap(%x) {classlabels_strings = ["a"]} : (tensor<?x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// TRIP: the output Z is missing
func.func @no_scores(%x: tensor<?x1xf32>) -> !ll.unknown {
  %y = onnx.LinearClassifier(%x) : (tensor<?x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: expected 2 features, not 1
func.func @too_few_features(%x: tensor<?x1xf32>) -> !ll.unknown {
  %y = onnx.LinearRegressor(%x) {coefficients = [1.0, 2.0]} : (tensor<?x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix TRIP
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[1, 2]' --input n=3 | filecheck %s --check-prefix RESULT

// Only the arm that is taken runs.
// TRIP:       onnx.If(%c) then_branch {
// TRIP:       } else_branch {
// CHECK-LABEL: @branch
// CHECK:      scf.if
// CHECK:        arith.negf
// CHECK:      } else {
// CHECK-NEXT:   scf.yield %x
// RESULT:     y: tensor<2xf32> = [-1.0, -2.0]
func.func @branch(%x: tensor<2xf32>, %n: tensor<i64>) -> tensor<2xf32> {
  %c = onnx.Cast(%n) {to = 9} : (tensor<i64>) -> tensor<i1>
  %y = onnx.If(%c) then_branch {
    %negative = onnx.Neg(%x) : (tensor<2xf32>) -> tensor<2xf32>
    ll.yield %negative : tensor<2xf32>
  } else_branch {
    ll.yield %x : tensor<2xf32>
  } : (tensor<i1>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// With a certain trip count, a scan output is allocated once and filled in place.
// TRIP:       onnx.Loop(%n, %none, %x) body {
// CHECK-LABEL: @counted
// CHECK:      tensor.empty(%{{.*}}) : tensor<?x2xf32>
// CHECK:      scf.while
// CHECK-NOT:    scf.if
// CHECK:        tensor.insert_slice
// RESULT:     y: tensor<2xf32> = [8.0, 16.0]
// RESULT:     seen: tensor<3x2xf32> = {{\[}}[1.0, 2.0], [2.0, 4.0], [4.0, 8.0]]
func.func @counted(%x: tensor<2xf32>, %n: tensor<i64>) -> (tensor<2xf32>, tensor<?x2xf32>) {
  %none = ll.none
  %y, %seen = onnx.Loop(%n, %none, %x) body {
  ^bb0(%i: tensor<i64>, %c: tensor<i1>, %v: tensor<2xf32>):
    %twice = onnx.Add(%v, %v) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    ll.yield %c, %twice, %v : tensor<i1>, tensor<2xf32>, tensor<2xf32>
  } : (tensor<i64>, none, tensor<2xf32>) -> (tensor<2xf32>, tensor<?x2xf32>)
  func.return %y, %seen : tensor<2xf32>, tensor<?x2xf32>
}

// -----

// A scan of static length has static results.
// TRIP:       onnx.Scan(%x) {num_scan_inputs = 1 : i64
// CHECK-LABEL: @backwards
// CHECK-SAME: -> tensor<2xf32>
// CHECK:      scf.while
// RESULT:     y: tensor<2xf32> = [2.0, 1.0]
func.func @backwards(%x: tensor<2xf32>, %n: tensor<i64>) -> tensor<?xf32> {
  %y = onnx.Scan(%x) {num_scan_inputs = 1, scan_input_directions = [1]} body {
  ^bb0(%v: tensor<f32>):
    ll.yield %v : tensor<f32>
  } : (tensor<2xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// -----

// TRIP:  expected the subgraphs (then_branch, else_branch)
func.func @no_arms(%c: tensor<i1>) -> tensor<f32> {
  %y = onnx.If(%c) : (tensor<i1>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// CHECK: the iterations give a float tensor of rank 1 and a float tensor of rank 2
func.func @rank_changes(%x: tensor<2xf32>, %n: tensor<i64>) -> tensor<*xf32> {
  %none = ll.none
  %y = onnx.Loop(%n, %none, %x) body {
  ^bb0(%i: tensor<i64>, %c: tensor<i1>, %v: tensor<*xf32>):
    %flat = onnx.Flatten(%v) : (tensor<*xf32>) -> tensor<*xf32>
    ll.yield %c, %flat : tensor<i1>, tensor<*xf32>
  } : (tensor<i64>, none, tensor<2xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

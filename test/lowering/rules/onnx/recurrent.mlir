// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix TRIP
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[[[1]], [[2]]]' | filecheck %s --check-prefix RESULT

// The input is projected ahead of the loop, and a step has one contraction for all gates.
// TRIP:       onnx.LSTM(%x, %w, %r) {hidden_size = 2 : i64}
// CHECK-LABEL: @lstm
// CHECK:      linalg.generic {{.*}} outs({{.*}} : tensor<?x1x8xf32>)
// CHECK:      scf.while
// CHECK:        linalg.matmul
// CHECK-NOT:    linalg.matmul
// CHECK:        tensor.insert_slice
// CHECK-NOT:    linalg.matmul
// CHECK:      func.return
// RESULT:     y: tensor<2x1x1x2xf32> = {{\[+}}0.369606, 0.369606]]], {{\[+}}0.8111
func.func @lstm(%x: tensor<?x1x1xf32>) -> tensor<?x1x1x2xf32> {
  %w = arith.constant dense<1.0> : tensor<1x8x1xf32>
  %r = arith.constant dense<0.5> : tensor<1x8x2xf32>
  %y = onnx.LSTM(%x, %w, %r) {hidden_size = 2} : (tensor<?x1x1xf32>, tensor<1x8x1xf32>, tensor<1x8x2xf32>) -> tensor<?x1x1x2xf32>
  func.return %y : tensor<?x1x1x2xf32>
}

// -----

// Without Y, no step is stored.
// CHECK-LABEL: @last_state
// CHECK:      scf.while
// CHECK-NOT:    tensor.insert_slice
// CHECK:      func.return
// RESULT:     h: tensor<1x1x1xf32> = {{\[+}}15.0]]]
func.func @last_state(%x: tensor<?x1x1xf32>) -> tensor<1x1x1xf32> {
  %w = arith.constant dense<3.0> : tensor<1x1x1xf32>
  %r = arith.constant dense<2.0> : tensor<1x1x1xf32>
  %y, %h = onnx.RNN(%x, %w, %r) {activations = ["Relu"], direction = "reverse"} : (tensor<?x1x1xf32>, tensor<1x1x1xf32>, tensor<1x1x1xf32>) -> (none, tensor<1x1x1xf32>)
  func.return %h : tensor<1x1x1xf32>
}

// -----

// TRIP: the input R is missing
func.func @no_recurrence(%x: tensor<2x1x1xf32>) -> !ll.unknown {
  %y = onnx.GRU(%x, %x) : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: W must have the shape 1x3x1, not 2x1x1
func.func @too_few_gates(%x: tensor<2x1x1xf32>) -> !ll.unknown {
  %y = onnx.GRU(%x, %x, %x) : (tensor<2x1x1xf32>, tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix TRIP
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=[1, 2]' --input n=1 | filecheck %s --check-prefix RESULT

!list = !ll.sequence<tensor<2xf32>>

// While its positions are static, a sequence leaves no code.
// TRIP:       onnx.SequenceConstruct(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> !ll.sequence<tensor<2xf32>>
// CHECK-LABEL: @static
// CHECK-NEXT: func.return %x
// RESULT:     y: tensor<2xf32> = [1.0, 2.0]
func.func @static(%x: tensor<2xf32>, %n: tensor<i64>) -> tensor<2xf32> {
  %s = onnx.SequenceConstruct(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> !list
  %last = ll.constant tensor<i64> = [-1]
  %y = onnx.SequenceAt(%s, %last) : (!list, tensor<i64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

!list = !ll.sequence<tensor<?xf32>>

// An optional is a flag, and a sequence its elements and a table.
// TRIP:       onnx.Optional(%s) : {{.*}} -> !ll.optional<!ll.sequence<tensor<?xf32>>>
// CHECK-LABEL: @packed
// CHECK-SAME: -> (tensor<i1>, tensor<2xf32>, tensor<?x3xi64>)
// RESULT:     y = {{\[}}[1.0], [2.0]]
func.func @packed(%x: tensor<2xf32>, %n: tensor<i64>) -> !ll.optional<!list> {
  %s = onnx.SplitToSequence(%x, %n) : (tensor<2xf32>, tensor<i64>) -> !list
  %y = onnx.Optional(%s) : (!list) -> !ll.optional<!list>
  func.return %y : !ll.optional<!list>
}

// -----

// TRIP: the input position is missing
func.func @no_position(%s: !ll.sequence<tensor<2xf32>>) -> tensor<2xf32> {
  %y = onnx.SequenceAt(%s) : (!ll.sequence<tensor<2xf32>>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// CHECK: cannot put Tensor(a scalar, int64) into a sequence of float
func.func @mixed(%x: tensor<2xf32>, %n: tensor<i64>) -> !ll.unknown {
  %s = onnx.SequenceConstruct(%x, %n) : (tensor<2xf32>, tensor<i64>) -> !ll.unknown
  func.return %s : !ll.unknown
}

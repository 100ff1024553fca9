// RUN: opt-tool %s --lower-to onnx -o %t.onnx.mlir
// RUN: opt-tool %t.onnx.mlir --lower-to linalg -o %t.linalg.mlir
// RUN: opt-tool %t.linalg.mlir --lower -o %t.loops.mlir
// RUN: opt-tool %t.linalg.mlir --run --input 's=[[1], [2, 3]]' --input n=2 | filecheck %s
// RUN: opt-tool %t.loops.mlir --run --backend native --input 's=[[1], [2, 3]]' --input n=2 | filecheck %s

// Branches, loops, sequences and optionals are saved and read back at each stage.
// CHECK: more = {{\[}}[1.0], [2.0, 3.0], [-1.0], [-2.0, -3.0]]
// CHECK: counts: tensor<2xi64> = [2, 3]

!item = tensor<?xf32>
!list = !ll.sequence<!item>

func.func @main(%s: !list, %n: tensor<i64>, %x: !ll.optional<!item>) -> (!list, tensor<?xi64>) {
  %none = ll.none
  %more, %counts = onnx.Loop(%n, %none, %s) body {
  ^bb0(%i: tensor<i64>, %c: tensor<i1>, %t: !list):
    %given = onnx.OptionalHasElement(%x) : (!ll.optional<!item>) -> tensor<i1>
    %next = onnx.If(%given) then_branch {
      %value = onnx.OptionalGetElement(%x) : (!ll.optional<!item>) -> !item
      ll.yield %value : !item
    } else_branch {
      %old = onnx.SequenceAt(%t, %i) : (!list, tensor<i64>) -> !item
      %negative = onnx.Neg(%old) : (!item) -> !item
      ll.yield %negative : !item
    } : (tensor<i1>) -> !item
    %count = onnx.SequenceLength(%t) : (!list) -> tensor<i64>
    %u = onnx.SequenceInsert(%t, %next) : (!list, !item) -> !list
    ll.yield %c, %u, %count : tensor<i1>, !list, tensor<i64>
  } : (tensor<i64>, none, !list) -> (!list, tensor<?xi64>)
  func.return %more, %counts : !list, tensor<?xi64>
}

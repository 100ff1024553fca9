// DEFINE: %{run} = --run --input 'x=[[1, 2, 3], [4, 5, 6], [7, 8, -9]]' | filecheck %s
// DEFINE: %{loops} = opt-tool %s -p convert-onnx-to-linalg,bufferize
// DEFINE: %{tile} = scf-parallel-loop-tiling{parallel-loop-tile-sizes=2,2}

// RUN: opt-tool %s -p convert-onnx-to-linalg,transform-interpreter --backend native %{run}
// RUN: sed '/CHECK/!s/3x3/?x?/g' %s | opt-tool -p convert-onnx-to-linalg,transform-interpreter %{run}
// RUN: %{loops},transform-interpreter --backend native %{run}
// RUN: %{loops},linalg-to-loops,%{tile},%{tile} --backend native %{run}
// RUN: %{loops},convert-linalg-to-loops,scf-for-loop-unroll --backend interp %{run}
// RUN: %{loops},linalg-to-loops,convert-scf-to-cf -o %t.mlir
// RUN: opt-tool %t.mlir --backend native %{run}
// RUN: %{loops},linalg-to-loops,%{tile} | filecheck %s --check-prefix TILED

// What xDSL's own passes make of our IR runs, and gives the same result.
// CHECK: y: tensor<3x3xf32> = {{\[\[}}30.0, 36.0, -12.0], [66.0, 81.0, -12.0], [-24.0, -18.0, 150.0]]

// TILED:      scf.parallel
// TILED-NEXT:   affine.min
// TILED-NEXT:   affine.min
// TILED-NEXT:   scf.parallel
module attributes {transform.with_named_sequence} {
  func.func @main(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
    %y = onnx.MatMul(%x, %x) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
    func.return %y : tensor<3x3xf32>
  }
  transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
    %product = "transform.structured.match"(%module) <{ops = ["linalg.generic"]}> : (!transform.any_op) -> !transform.any_op
    %tiled, %rows, %terms = "transform.structured.tile_using_for"(%product) <{static_sizes = array<i64: 2, 0, 2>, scalable_sizes = array<i1: false, false, false>}> : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

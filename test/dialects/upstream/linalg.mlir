// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// The named ops that have a syntax of their own. test/peers checks the table of the others.
// CHECK: #map = affine_map<(d0, d1, d2) -> (d2, d0)>
#ki = affine_map<(i, j, k) -> (k, i)>
#kj = affine_map<(i, j, k) -> (k, j)>
#ij = affine_map<(i, j, k) -> (i, j)>

func.func @f(%a: tensor<4x4xf32>, %v: tensor<4xf32>, %q: tensor<4x4xi8>, %n: tensor<4x4xi32>,
             %p: tensor<2x2x2x2xf32>, %s: f32, %m: memref<4x4xf32>,
             %w: tensor<2x2x2x1xf32>, %y: tensor<2x1x1x1xf32>) {
  // CHECK: linalg.matmul indexing_maps = [#map, #map1, #map2] {cast = #linalg.type_fn<cast_unsigned>} ins
  %0 = linalg.matmul indexing_maps = [#ki, #kj, #ij] {cast = #linalg.type_fn<cast_unsigned>}
    ins(%q, %q : tensor<4x4xi8>, tensor<4x4xi8>) outs(%n : tensor<4x4xi32>) -> tensor<4x4xi32>
  // CHECK: linalg.matmul ins(%m, %m
  linalg.matmul ins(%m, %m : memref<4x4xf32>, memref<4x4xf32>) outs(%m : memref<4x4xf32>)
  // CHECK: linalg.contract indexing_maps = [#map, #map1, #map2] ins
  %1 = linalg.contract indexing_maps = [#ki, #kj, #ij]
    ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>} ins
  %2 = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
    ins(%p, %w : tensor<2x2x2x2xf32>, tensor<2x2x2x1xf32>) outs(%y : tensor<2x1x1x1xf32>) -> tensor<2x1x1x1xf32>
  // CHECK: linalg.elementwise <exp> indexing_maps = [#map3, #map4] ins
  %3 = linalg.elementwise <exp> indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]
    ins(%v : tensor<4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.map { arith.addf } ins
  %4 = linalg.map { arith.addf } ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>)
  // CHECK: linalg.reduce { arith.subf } ins({{.*}}) dimensions = [1]
  %5 = linalg.reduce { arith.subf } ins(%a : tensor<4x4xf32>) outs(%v : tensor<4xf32>) dimensions = [1]
  // CHECK: dimensions = [0] (%x: f32, %z: f32, %u: f32, %t: f32) {
  %6:2 = linalg.reduce ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%v, %v : tensor<4xf32>, tensor<4xf32>)
    dimensions = [0] (%x: f32, %z: f32, %u: f32, %t: f32) {
    linalg.yield %z, %x : f32, f32
  }
  // CHECK: permutation = [1, 0]
  %7 = linalg.transpose ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) permutation = [1, 0]
  // CHECK: linalg.broadcast ins(%v : tensor<4xf32>)
  %8 = linalg.broadcast ins(%v : tensor<4xf32>) outs(%a : tensor<4x4xf32>) dimensions = [0]
  // CHECK: linalg.softmax dimension(1) ins
  %9 = linalg.softmax dimension(1) ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.pack %a padding_value(%s : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %p
  %10 = linalg.pack %a padding_value(%s : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
    inner_tiles = [2, 2] into %p : tensor<4x4xf32> -> tensor<2x2x2x2xf32>
  // CHECK: linalg.unpack %p inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %a
  %11 = linalg.unpack %p inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %a
    : tensor<2x2x2x2xf32> -> tensor<4x4xf32>
  return
}

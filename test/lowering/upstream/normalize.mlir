// RUN: opt-tool %s -p normalize | filecheck %s

// A named op becomes a generic, a call is inlined, and rsqrt is written out.
// CHECK-LABEL: @calls
// CHECK:       linalg.generic {{.*}}["parallel", "parallel", "reduction"]
// CHECK:       linalg.generic
// CHECK:         math.sqrt
// CHECK:         arith.divf
// CHECK-NOT:   @rsqrt
func.func @calls(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %p = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%x : tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = call @rsqrt(%p) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}
func.func private @rsqrt(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = math.rsqrt %x : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// An assertion leaves its generic, which can then run in any order. An unused result goes.
// CHECK-LABEL: @maximum
// CHECK:       linalg.generic {{.*}}["reduction", "reduction"]
// CHECK:         arith.andi
// CHECK:       ll.check {{.*}}no NaN
// CHECK:       linalg.generic
// CHECK-NEXT:  ^bb
// CHECK-NEXT:    arith.maximumf
// CHECK-NEXT:    linalg.yield
#each = affine_map<(i, k) -> (i, k)>
#row = affine_map<(i, k) -> (i)>
func.func @maximum(%x: tensor<2x8xf32>, %low: tensor<2xf32>, %at: tensor<2xi64>) -> tensor<2xf32> {
  %y:2 = linalg.generic {indexing_maps = [#each, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x8xf32>) outs(%low, %at : tensor<2xf32>, tensor<2xi64>) {
  ^bb0(%v: f32, %most: f32, %place: i64):
    %is_number = arith.cmpf oeq, %v, %v : f32
    cf.assert %is_number, "no NaN"
    %k = linalg.index 1 : index
    %here = arith.index_cast %k : index to i64
    %is_more = arith.cmpf ogt, %v, %most : f32
    %best = arith.select %is_more, %here, %place : i64
    %more = arith.maximumf %v, %most : f32
    linalg.yield %more, %best : f32, i64
  } -> (tensor<2xf32>, tensor<2xi64>)
  return %y#0 : tensor<2xf32>
}

// An argument that is written to is copied and returned. A row stays a box, and so a loop nest.
// CHECK-LABEL: @in_place
// CHECK-SAME:  -> memref<4x8xf32> attributes {{.*}}ll.updates = ["x"]
// CHECK:       memref.copy %x
// CHECK:       memref.subview {{.*}}[2, 0] [1, 8] [1, 1]
// CHECK:       linalg.generic
func.func @in_place(%x: memref<4x8xf32>, %y: memref<8xf32>) {
  %row = memref.subview %x[2, 0] [1, 8] [1, 1] : memref<4x8xf32> to memref<8xf32, strided<[1], offset: 16>>
  memref.copy %y, %row : memref<8xf32> to memref<8xf32, strided<[1], offset: 16>>
  return
}

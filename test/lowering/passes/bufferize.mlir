// RUN: opt-tool %s -p bufferize | filecheck %s
// RUN: opt-tool %s -p 'bufferize{reuse=false}' | filecheck %s --check-prefix FRESH

// The third result takes the buffer of the first.
// CHECK-LABEL: @chain
// CHECK:       %[[A:[a-z0-9]+]] = memref.alloc()
// CHECK:       %[[B:[a-z0-9]+]] = memref.alloc()
// CHECK-NOT:   memref.alloc
// CHECK:       ins(%[[B]] : memref<8xf32>) outs(%[[A]] : memref<8xf32>)
// CHECK:       memref.dealloc %[[B]]
// CHECK-NEXT:  func.return %[[A]]
// FRESH:      memref.dealloc %a
// FRESH-NEXT: %c = memref.alloc()
func.func @chain(%x: tensor<8xf32>) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<8xf32>
  %a = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%a_in: f32, %a_out: f32):
    %a_value = arith.negf %a_in : f32
    linalg.yield %a_value : f32
  } -> tensor<8xf32>
  %b = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%b_in: f32, %b_out: f32):
    %b_value = math.exp %b_in : f32
    linalg.yield %b_value : f32
  } -> tensor<8xf32>
  %c = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%b : tensor<8xf32>) outs(%empty : tensor<8xf32>) {
  ^bb0(%c_in: f32, %c_out: f32):
    %c_value = math.sqrt %c_in : f32
    linalg.yield %c_value : f32
  } -> tensor<8xf32>
  func.return %c : tensor<8xf32>
}

// An input is copied before it is written to; the copy is updated in place.
// CHECK-LABEL: @update
// CHECK:       %[[COPY:[a-z0-9]+]] = memref.alloc()
// CHECK-NEXT:  memref.copy{{.*}}%x, %[[COPY]]
// CHECK-NOT:   memref.alloc
// CHECK:       func.return %[[COPY]]
func.func @update(%x: tensor<8xf32>, %piece: tensor<2xf32>) -> tensor<8xf32> {
  %a = "tensor.insert_slice"(%piece, %x) <{static_offsets = array<i64: 0>, static_sizes = array<i64: 2>, static_strides = array<i64: 1>, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}> : (tensor<2xf32>, tensor<8xf32>) -> tensor<8xf32>
  %b = "tensor.insert_slice"(%piece, %a) <{static_offsets = array<i64: 4>, static_sizes = array<i64: 2>, static_strides = array<i64: 1>, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}> : (tensor<2xf32>, tensor<8xf32>) -> tensor<8xf32>
  func.return %b : tensor<8xf32>
}

// A size that is dynamic in the type may have turned out to be a constant.
// CHECK-LABEL: @known_size
// CHECK:       %[[SIZE:[a-z0-9]+]] = arith.constant 4 : index
// CHECK:       ll.view {{.*}}%[[SIZE]]{{.*}}memref<?x2xf32>
func.func @known_size(%x: tensor<8xf32>) -> tensor<?x2xf32> {
  %shape = ll.constant tensor<2xi64> = [4, 2]
  %y = tensor.reshape %x(%shape) : (tensor<8xf32>, tensor<2xi64>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

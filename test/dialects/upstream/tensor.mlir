// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// The ops of tensor that xDSL lacks, and forms that it refuses.
func.func @f(%a: tensor<4x4xf32>, %rows: tensor<2x1xindex>, %n: index, %s: f32, %t: tensor<f32>) {
  // CHECK: %g = tensor.gather %a[%rows] gather_dims([0]) unique
  %g = tensor.gather %a[%rows] gather_dims([0]) unique
    : (tensor<4x4xf32>, tensor<2x1xindex>) -> tensor<2x4xf32>
  // CHECK: %b = tensor.scatter %g into %a[%rows] scatter_dims([0]) unique
  %b = tensor.scatter %g into %a[%rows] scatter_dims([0]) unique
    : (tensor<2x4xf32>, tensor<4x4xf32>, tensor<2x1xindex>) -> tensor<4x4xf32>
  // CHECK: %c = tensor.generate %n
  %c = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %s : f32
  } : tensor<?xf32>
  // CHECK: %rank = tensor.rank %a
  %rank = tensor.rank %a : tensor<4x4xf32>
  // CHECK: %bits = tensor.bitcast %a
  %bits = tensor.bitcast %a : tensor<4x4xf32> to tensor<4x4xi32>
  // CHECK: %one = tensor.expand_shape %t [] output_shape [1, 1]
  %one = tensor.expand_shape %t [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
  // CHECK: %m = bufferization.to_buffer %c read_only
  %m = bufferization.to_buffer %c read_only : tensor<?xf32> to memref<?xf32, strided<[?], offset: ?>>
  // CHECK: %d = bufferization.to_tensor %m restrict
  %d = bufferization.to_tensor %m restrict : memref<?xf32, strided<[?], offset: ?>> to tensor<?xf32>
  return
}

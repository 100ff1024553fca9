// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// memref in its custom syntax.
// CHECK: memref.global "private" constant @table : memref<2xf32> = dense<[1.0{{.*}}]>
memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
// CHECK: @state : memref<2xf32> = uninitialized
memref.global @state : memref<2xf32> = uninitialized
// CHECK: ml_program.global private mutable @seed(dense<0>
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>

func.func @f(%m: memref<4x4xf32>, %v: memref<?xf32>, %shape: memref<1xindex>, %n: index, %s: f32) {
  // CHECK: %table = memref.get_global @table
  %table = memref.get_global @table : memref<2xf32>
  // CHECK: memref.copy %table, %v
  memref.copy %table, %v : memref<2xf32> to memref<?xf32>
  // CHECK: %any = memref.cast %table
  %any = memref.cast %table : memref<2xf32> to memref<?xf32>
  // CHECK: %old = memref.atomic_rmw maximumf %s, %v[%n]
  %old = memref.atomic_rmw maximumf %s, %v[%n] : (f32, memref<?xf32>) -> f32
  // CHECK: %same = memref.generic_atomic_rmw %v[%n]
  %same = memref.generic_atomic_rmw %v[%n] : memref<?xf32> {
  ^bb0(%x: f32):
    memref.atomic_yield %x : f32
  }
  // CHECK: %larger = memref.realloc %v(%n)
  %larger = memref.realloc %v(%n) : memref<?xf32> to memref<?xf32>
  // CHECK: %flat = memref.reshape %m(%shape)
  %flat = memref.reshape %m(%shape) : (memref<4x4xf32>, memref<1xindex>) -> memref<16xf32>
  // CHECK: %t = memref.transpose %m (d0, d1) -> (d1, d0)
  %t = memref.transpose %m (d0, d1) -> (d1, d0) : memref<4x4xf32> to memref<4x4xf32, strided<[1, 4]>>
  // CHECK: %rank = memref.rank %m
  %rank = memref.rank %m : memref<4x4xf32>
  // CHECK: memref.prefetch %v[%n], write, locality<3>, instr
  memref.prefetch %v[%n], write, locality<3>, instr : memref<?xf32>
  // CHECK: %count = ml_program.global_load @seed
  %count = ml_program.global_load @seed : tensor<i64>
  // CHECK: ml_program.global_store @seed = %count
  ml_program.global_store @seed = %count : tensor<i64>
  return
}

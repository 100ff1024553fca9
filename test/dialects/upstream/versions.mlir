// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// What other versions of MLIR print.
func.func @f(%a: tensor<4x4xf32>, %v: tensor<4xf32>, %s: f32, %m: memref<4xf32>, %n: index, %p: tensor<2x4x2xf32>) {
  // CHECK: linalg.elementwise <tanh> ins
  %0 = linalg.elementwise kind=#linalg.elementwise_kind<tanh> ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins
  %1 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%a, %s : tensor<4x4xf32>, f32) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: linalg.matmul_transpose_b ins
  %2 = linalg.matmul_transpose_b ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  // CHECK: (%x: f32, %{{.*}}: f32) {
  %3 = linalg.map ins(%a : tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) (%x: f32) {
    linalg.yield %x : f32
  }
  // CHECK: tensor.pack %a
  %4 = tensor.pack %a inner_dims_pos = [0] inner_tiles = [2] into %p : tensor<4x4xf32> -> tensor<2x4x2xf32>
  // CHECK: bufferization.to_memref %v : memref<4xf32>
  %5 = bufferization.to_memref %v : memref<4xf32>
  // CHECK: bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  %6 = bufferization.to_tensor %m : memref<4xf32>
  // CHECK: dense<[true, false, true, false, false, false, false, false, true]>
  %7 = arith.constant dense<"0x0501"> : tensor<9xi1>
  // CHECK: memref.alloc() {alignment = 64 : i64}
  %8 = memref.alloc() alignment = 64 : memref<4xf32>
  // CHECK: memref.load %m[%n] {alignment = 4 : i64, nontemporal = true}
  %9 = memref.load %m[%n] alignment(4) nontemporal(true) : memref<4xf32>
  // CHECK: %three = index.constant 3
  %three = index.constant 3
  // CHECK: %less = index.cmp slt(%n, %three)
  %less = index.cmp slt(%n, %three)
  // CHECK: %up = index.ceildivs %n, %three
  %up = index.ceildivs %n, %three
  // CHECK: %small = index.casts %n
  %small = index.casts %n : index to i32
  return
}

// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to vector | filecheck %s --check-prefix VECTOR

// One task takes a block of rows through all steps, so each thread needs one block of temporaries.
// CHECK-LABEL:  @rows
// CHECK:        func.func private {{.*}} #ll.schedule<group, rows = 1, block =
// VECTOR-LABEL: @rows
// VECTOR:       ll.threads
// VECTOR:       ll.launch
// VECTOR-NOT:   ll.launch
func.func @rows(%x: tensor<4096x128xf32>) -> tensor<4096x128xf32> {
  %y = onnx.Softmax(%x) : (tensor<4096x128xf32>) -> tensor<4096x128xf32>
  func.return %y : tensor<4096x128xf32>
}

// -----

// What fits the cache anyway needs no group.
// CHECK-LABEL:  @small
// CHECK-NOT:    #ll.schedule<group
// VECTOR-LABEL: @small
// VECTOR-COUNT-2: ll.launch
func.func @small(%x: tensor<8x128xf32>) -> tensor<8x128xf32> {
  %y = onnx.Softmax(%x) : (tensor<8x128xf32>) -> tensor<8x128xf32>
  func.return %y : tensor<8x128xf32>
}

// -----

// Attention always goes by blocks of queries, and never holds all of its scores.
// CHECK-LABEL:  @attention
// CHECK:        ll.attention {{.*}} #ll.schedule<attention, lanes = 8, rows = 2, block = {{.*}}, scores = <contraction, {{.*}}, product = <contraction,
// VECTOR-LABEL: @attention
// VECTOR:       ll.threads
// VECTOR-NOT:   memref<2097152xf32>
func.func @attention(%q: tensor<1x2x1024x16xf32>, %k: tensor<1x2x1024x16xf32>, %v: tensor<1x2x1024x16xf32>) -> tensor<1x2x1024x16xf32> {
  %y = onnx.Attention(%q, %k, %v) : (tensor<1x2x1024x16xf32>, tensor<1x2x1024x16xf32>, tensor<1x2x1024x16xf32>) -> tensor<1x2x1024x16xf32>
  func.return %y : tensor<1x2x1024x16xf32>
}

// -----

// If the rows' length is dynamic, the block is given in bytes.
// CHECK-LABEL:  @dynamic
// CHECK:        #ll.schedule<attention, lanes = 8, rows = 2, block_bytes = {{[0-9]+}}, min_tasks =
func.func @dynamic(%q: tensor<1x2x?x16xf32>, %k: tensor<1x2x?x16xf32>, %v: tensor<1x2x?x16xf32>) -> tensor<1x2x?x16xf32> {
  %y = onnx.Attention(%q, %k, %v) : (tensor<1x2x?x16xf32>, tensor<1x2x?x16xf32>, tensor<1x2x?x16xf32>) -> tensor<1x2x?x16xf32>
  func.return %y : tensor<1x2x?x16xf32>
}

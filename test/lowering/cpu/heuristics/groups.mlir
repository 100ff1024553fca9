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

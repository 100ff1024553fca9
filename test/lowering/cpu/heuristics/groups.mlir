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

// A window joins the nest that it slides over. One small launch resets the threads' progress.
// CHECK-LABEL:  @window
// CHECK:        func.func private {{.*}} #ll.schedule<group, rows = 1, block =
// CHECK:        ll.contraction
// CHECK-NOT:    func.func
// CHECK:        ll.reduction ["max"]
// VECTOR-LABEL: @window
// VECTOR:       ll.launch @{{.*}}_start
func.func @window(%x: tensor<1x96x96x8xf32>, %w: tensor<8x32xf32>) -> tensor<1x32x96x96xf32> {
  %p = onnx.MatMul(%x, %w) : (tensor<1x96x96x8xf32>, tensor<8x32xf32>) -> tensor<1x96x96x32xf32>
  %a = onnx.Transpose(%p) {perm = [0, 3, 1, 2]} : (tensor<1x96x96x32xf32>) -> tensor<1x32x96x96xf32>
  %y = onnx.MaxPool(%a) {kernel_shape = [3, 3], pads = [1, 1, 1, 1]} : (tensor<1x32x96x96xf32>) -> tensor<1x32x96x96xf32>
  func.return %y : tensor<1x32x96x96xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s

// The bias and the activation share one loop.
// CHECK-LABEL: @bias_gelu
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic
// CHECK:       math.erf
// CHECK-NOT:   linalg.generic
func.func @bias_gelu(%x: tensor<?x4xf32>, %bias: tensor<4xf32>) -> tensor<?x4xf32> {
  %y = onnx.Custom(%x, %bias) {op_type = "BiasGelu", op_domain = "com.microsoft"} : (tensor<?x4xf32>, tensor<4xf32>) -> tensor<?x4xf32>
  func.return %y : tensor<?x4xf32>
}

// -----

// Constant weights are unpacked at compile time: the low half of a byte first, minus 8, times 0.5.
// CHECK-LABEL: @n_bits
// CHECK:       ll.constant tensor<16x1xf32> = [-3.5, -3.0, 3.5, 0.0, -4.0,
// CHECK-NOT:   arith.shrui
func.func @n_bits(%x: tensor<?x16xf32>) -> tensor<?x1xf32> {
  %w = ll.constant tensor<1x1x8xui8> = [33, 143, 0, 0, 0, 0, 0, 0]
  %scales = ll.constant tensor<1xf32> = [0.5]
  %y = onnx.Custom(%x, %w, %scales) {op_type = "MatMulNBits", op_domain = "com.microsoft", K = 16, N = 1, block_size = 16} : (tensor<?x16xf32>, tensor<1x1x8xui8>, tensor<1xf32>) -> tensor<?x1xf32>
  func.return %y : tensor<?x1xf32>
}

// -----

// CHECK: error: {{.*}}an input of 1x2x8 cannot have 3 heads
func.func @invalid(%x: tensor<1x2x8xf32>) -> tensor<1x2x8xf32> {
  %y = onnx.Custom(%x, %x, %x) {op_type = "MultiHeadAttention", op_domain = "com.microsoft", num_heads = 3} : (tensor<1x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>) -> tensor<1x2x8xf32>
  func.return %y : tensor<1x2x8xf32>
}

// -----

// The table stays narrow, and one loop decodes the gathered rows.
// CHECK-LABEL: @embedding
// CHECK:       ll.constant tensor<2x8xi8>
// CHECK:       linalg.generic
// CHECK:       arith.shrui
// CHECK-NOT:   linalg.generic
func.func @embedding(%ids: tensor<?xi64>) -> tensor<?x16xf32> {
  %table = ll.constant tensor<2x8xui8> = [33, 143, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8]
  %scales = ll.constant tensor<2x1xf32> = [0.5, 2.0]
  %y = onnx.Custom(%table, %ids, %scales) {op_type = "GatherBlockQuantized", op_domain = "com.microsoft", block_size = 16} : (tensor<2x8xui8>, tensor<?xi64>, tensor<2x1xf32>) -> tensor<?x16xf32>
  func.return %y : tensor<?x16xf32>
}

// -----

// One loop takes each chosen expert's tokens through its weights.
// CHECK-LABEL: @experts
// CHECK:       ll.sort
// CHECK:       scf.while
// CHECK:       tensor.insert_slice
// CHECK:       scf.yield
func.func @experts(%x: tensor<?x8xf32>, %logits: tensor<?x4xf32>, %w: tensor<4x8x8xf32>) -> tensor<?x8xf32> {
  %bias = ll.constant tensor<4x8xf32> = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0]
  %y = onnx.Custom(%x, %logits, %w, %bias, %w) {op_type = "MoE", op_domain = "com.microsoft", k = 2} : (tensor<?x8xf32>, tensor<?x4xf32>, tensor<4x8x8xf32>, tensor<4x8xf32>, tensor<4x8x8xf32>) -> tensor<?x8xf32>
  func.return %y : tensor<?x8xf32>
}

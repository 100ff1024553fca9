// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[[1, 2], [3, 4]]]' | filecheck %s --check-prefix RESULT

// With equal scores, a causal query averages the values up to its own.
// PRINTED: %y = onnx.Attention(%q, %x, %x) {is_causal = 1 : i64, kv_num_heads = 1 : i64, q_num_heads = 1 : i64}
// CHECK: "reduction"
// CHECK: math.exp
// CHECK: "reduction"
// RESULT: y: tensor<1x2x2xf32> = {{\[+}}1.0, 2.0], [2.0, 3.0]]]
func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %q = ll.constant tensor<1x2x2xf32> = [0.0, 0.0, 0.0, 0.0]
  %y = onnx.Attention(%q, %x, %x) {is_causal = 1 : i64, kv_num_heads = 1 : i64, q_num_heads = 1 : i64}
    : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  func.return %y : tensor<1x2x2xf32>
}

// -----

// The second token turns by a right angle.
// PRINTED: %y = onnx.RotaryEmbedding(%x, %cos, %sin) {num_heads = 1 : i64}
// CHECK: linalg.generic
// CHECK: arith.mulf
// RESULT: y: tensor<1x2x2xf32> = {{\[+}}1.0, 2.0], [-4.0, 3.0]]]
func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %cos = ll.constant tensor<1x2x1xf32> = [1.0, 0.0]
  %sin = ll.constant tensor<1x2x1xf32> = [0.0, 1.0]
  %y = onnx.RotaryEmbedding(%x, %cos, %sin) {num_heads = 1 : i64}
    : (tensor<1x2x2xf32>, tensor<1x2x1xf32>, tensor<1x2x1xf32>) -> tensor<1x2x2xf32>
  func.return %y : tensor<1x2x2xf32>
}

// -----

// Packed heads must be counted.
// CHECK: (onnx.Attention): a query of rank 3 needs a positive number of heads
func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %y = onnx.Attention(%x, %x, %x)
    : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  func.return %y : tensor<1x2x2xf32>
}

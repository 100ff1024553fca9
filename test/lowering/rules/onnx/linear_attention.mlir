// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[[1, 2], [3, 4]]]' | filecheck %s --check-prefix RESULT

// The state sums the outer products of keys and values, token by token.
// PRINTED: %y, %state = onnx.LinearAttention(%x, %x, %x) {kv_num_heads = 1 : i64, q_num_heads = 1 : i64, scale = 1.000000e+00 : f32, update_rule = "linear"}
// CHECK: scf.while
// RESULT: y: tensor<1x2x2xf32> = {{\[+}}5.0, 10.0], [86.0, 122.0]]]
// RESULT: state: tensor<1x1x2x2xf32> = {{\[+}}10.0, 14.0], [14.0, 20.0]]]]
func.func @main(%x: tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x1x2x2xf32>) {
  %y, %state = onnx.LinearAttention(%x, %x, %x) {kv_num_heads = 1 : i64, q_num_heads = 1 : i64, scale = 1.000000e+00 : f32, update_rule = "linear"}
    : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x1x2x2xf32>)
  func.return %y, %state : tensor<1x2x2xf32>, tensor<1x1x2x2xf32>
}

// -----

// A causal convolution starts from zeros, and hands on its last samples.
// PRINTED: %y, %state = onnx.CausalConvWithState(%x, %w)
// CHECK: linalg.depthwise_conv_1d_ncw_cw
// RESULT: y: tensor<1x2x2xf32> = {{\[+}}1.0, 12.0], [3.0, 7.0]]]
// RESULT: state: tensor<1x2x1xf32> = {{\[+}}2.0], [4.0]]]
func.func @main(%x: tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x2x1xf32>) {
  %w = ll.constant tensor<2x1x2xf32> = [10.0, 1.0, 1.0, 1.0]
  %y, %state = onnx.CausalConvWithState(%x, %w)
    : (tensor<1x2x2xf32>, tensor<2x1x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x2x1xf32>)
  func.return %y, %state : tensor<1x2x2xf32>, tensor<1x2x1xf32>
}

// -----

// The default rule is gated.
// CHECK: (onnx.LinearAttention): gated_delta needs decay
func.func @main(%x: tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x1x2x2xf32>) {
  %y, %state = onnx.LinearAttention(%x, %x, %x) {kv_num_heads = 1 : i64, q_num_heads = 1 : i64}
    : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x1x2x2xf32>)
  func.return %y, %state : tensor<1x2x2xf32>, tensor<1x1x2x2xf32>
}

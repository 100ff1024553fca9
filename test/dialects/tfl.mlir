// RUN: opt-tool %s | opt-tool | filecheck %s

// CHECK-LABEL: @quantized
// CHECK:      tfl.FULLY_CONNECTED(%x, %w, %none) {fused_activation_function = "RELU",
// CHECK-SAME: input_quantization = [{scale = 5.000000e-01 : f32, zero_point = -1 : i64}, {scale = [2.500000e-01 : f32, 1.000000e+00 : f32], axis = 0 : i64}]
// CHECK-SAME: output_quantization = [{scale = 2.000000e+00 : f32, type = ui8}]
func.func @quantized(%x: tensor<?x3xi8>, %w: tensor<2x3xi8>) -> tensor<?x2xui8> {
  %none = ll.none
  %y = tfl.FULLY_CONNECTED(%x, %w, %none) {
    fused_activation_function = "RELU",
    input_quantization = [{scale = 0.5 : f32, zero_point = -1}, {scale = [0.25 : f32, 1.0 : f32], axis = 0}],
    output_quantization = [{scale = 2.0 : f32, type = ui8}]
  } : (tensor<?x3xi8>, tensor<2x3xi8>, none) -> tensor<?x2xui8>
  func.return %y : tensor<?x2xui8>
}

// CHECK-LABEL: @subgraphs
// CHECK:      tfl.IF(%flag, %x) then_branch {
// CHECK-NEXT: ^bb0(%a: tensor<*xf32>):
// CHECK-NEXT:   tfl.Custom(%a) {op_type = "Stretch", factor = 2 : i64}
// CHECK:      } else_branch {
func.func @subgraphs(%flag: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = tfl.IF(%flag, %x) then_branch {
  ^bb0(%a: tensor<*xf32>):
    %b = tfl.Custom(%a) {op_type = "Stretch", factor = 2} : (tensor<*xf32>) -> tensor<*xf32>
    ll.yield %b : tensor<*xf32>
  } else_branch {
  ^bb0(%c: tensor<*xf32>):
    ll.yield %c : tensor<*xf32>
  } : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// CHECK-LABEL: @attributes
// CHECK-NEXT:  onnx.Elu(%x) {alpha = 2.500000e-01 : f32} : (tensor<?x2xf32>) -> !ll.unknown
// CHECK-NEXT:  onnx.Transpose(%a) {perm = [1 : i64, 0 : i64], ll.names = ["/a/b:0"]}
// CHECK-NEXT:  onnx.Gelu(%b) {approximate = "tanh"}
// CHECK-NEXT:  onnx.Constant() {value = #ll.array<tensor<3xf32> = [-inf, nan, -0.0]>}
// CHECK-NEXT:  onnx.Scaler(%x) {scale = [2.000000e+00 : f32]}
func.func @attributes(%x: tensor<?x2xf32>) {
  %a = onnx.Elu(%x) {alpha = 0.25 : f32} : (tensor<?x2xf32>) -> !ll.unknown
  %b = onnx.Transpose(%a) {perm = [1, 0], ll.names = ["/a/b:0"]} : (!ll.unknown) -> tensor<*xf32>
  %c = onnx.Gelu(%b) {approximate = "tanh"} : (tensor<*xf32>) -> tensor<*xf32>
  %d = onnx.Constant() {value = #ll.array<tensor<3xf32> = [-inf, nan, -0.0]>} : () -> tensor<3xf32>
  %e = onnx.Scaler(%x) {scale = [2.0 : f32]} : (tensor<?x2xf32>) -> tensor<?x2xf32>
  func.return
}

// CHECK-LABEL: @absent_values
// CHECK:       onnx.Clip(%x, %none, %x) : (tensor<f32>, none, tensor<f32>) -> tensor<f32>
// CHECK-NEXT:  %b, %mask = onnx.Dropout(%a) : (tensor<f32>) -> (tensor<f32>, none)
func.func @absent_values(%x: tensor<f32>) {
  %none = ll.none
  %a = onnx.Clip(%x, %none, %x) : (tensor<f32>, none, tensor<f32>) -> tensor<f32>
  %b, %mask = onnx.Dropout(%a) : (tensor<f32>) -> (tensor<f32>, none)
  func.return
}

// CHECK-LABEL: @subgraphs
// CHECK-NEXT:  onnx.If(%c) then_branch {
// CHECK-NEXT:    onnx.Not(%c)
// CHECK-NEXT:    ll.yield %not : tensor<i1>
// CHECK-NEXT:  } else_branch {
// CHECK-NEXT:    ll.yield %c : tensor<i1>
// CHECK-NEXT:  } : (tensor<i1>) -> tensor<i1>
func.func @subgraphs(%c: tensor<i1>) {
  %y = onnx.If(%c) then_branch {
    %not = onnx.Not(%c) : (tensor<i1>) -> tensor<i1>
    ll.yield %not : tensor<i1>
  } else_branch {
    ll.yield %c : tensor<i1>
  } : (tensor<i1>) -> tensor<i1>
  func.return
}

// CHECK-LABEL: @custom
// CHECK-NEXT:  onnx.Custom(%x) {op_type = "Scale", op_domain = "com.acme", any_name = 3 : i64}
func.func @custom(%x: tensor<2xui8>) {
  %y = onnx.Custom(%x) {op_type = "Scale", op_domain = "com.acme", any_name = 3} : (tensor<2xui8>) -> !ll.unknown
  func.return
}

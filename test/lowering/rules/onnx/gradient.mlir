// RUN: opt-tool %s --split-input-file > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool --split-input-file --verify-diagnostics --lower-to linalg < %t | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[1, 3]' | filecheck %s --check-prefix RESULT

// A value that is used twice gets the sum of two gradients.
// PRINTED: %slope = onnx.Gradient(%x) {xs = ["a"], y = "square"} graph {
// CHECK: arith.addf
// RESULT: slope: tensor<2xf32> = [2.0, 6.0]
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %slope = onnx.Gradient(%x) {xs = ["a"], y = "square"} graph {
  ^bb0(%a: tensor<2xf32>):
    %square = onnx.Mul(%a, %a) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    ll.yield %square : tensor<2xf32>
  } : (tensor<2xf32>) -> tensor<2xf32>
  func.return %slope : tensor<2xf32>
}

// -----

// An op without a derivative is named.
// CHECK: (onnx.Gradient): cannot differentiate Hardmax
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %slope = onnx.Gradient(%x) {xs = ["a"], y = "hot"} graph {
  ^bb0(%a: tensor<2xf32>):
    %hot = onnx.Hardmax(%a) : (tensor<2xf32>) -> tensor<2xf32>
    ll.yield %hot : tensor<2xf32>
  } : (tensor<2xf32>) -> tensor<2xf32>
  func.return %slope : tensor<2xf32>
}

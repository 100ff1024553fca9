// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[7, -7, 64]' | filecheck %s --check-prefix RESULT

// Mod takes the divisor's sign.
// PRINTED: %y = onnx.Mod(%x, %d)
// CHECK: arith.remsi
// RESULT: y: tensor<3xi32> = [2, 3, 4]
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %d = ll.constant tensor<i32> = [5]
  %y = onnx.Mod(%x, %d) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// Div truncates, and a constant divisor needs no check.
// PRINTED: %y = onnx.Div(%x, %d)
// CHECK-NOT: ll.check
// CHECK: arith.divsi
// RESULT: y: tensor<3xi32> = [3, -3, 32]
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %d = ll.constant tensor<i32> = [2]
  %y = onnx.Div(%x, %d) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// A signed value shifts in its sign.
// PRINTED: %y = onnx.BitShift(%x, %n) {direction = "RIGHT"}
// CHECK: arith.shrsi
// RESULT: y: tensor<3xi32> = [3, -1, 1]
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %n = ll.constant tensor<3xi32> = [1, 40, 6]
  %y = onnx.BitShift(%x, %n) {direction = "RIGHT"}
    : (tensor<3xi32>, tensor<3xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// Sizes that differ do not broadcast.
// CHECK: (onnx.Add): cannot broadcast 3 with 2
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %c = ll.constant tensor<2xi32> = [1, 2]
  %y = onnx.Add(%x, %c) : (tensor<3xi32>, tensor<2xi32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// A divisor of zero is refused.
// CHECK: (onnx.Div): integer division by zero
func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
  %d = ll.constant tensor<i32> = [0]
  %y = onnx.Div(%x, %d) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

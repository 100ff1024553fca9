// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[1, 2, 3]' | filecheck %s --check-prefix RESULT

// Three codes of four bits take two bytes.
// PRINTED: %y = onnx.Pack(%x) {bits = 4 : i64}
// CHECK: arith.shli
// RESULT: y: tensor<2xui8> = [33, 3]
func.func @main(%x: tensor<3xui8>) -> tensor<2xui8> {
  %y = onnx.Pack(%x) {bits = 4 : i64} : (tensor<3xui8>) -> tensor<2xui8>
  func.return %y : tensor<2xui8>
}

// -----

// Unpack takes the low bits first.
// PRINTED: %y = onnx.Unpack(%x, %count) {bits = 6 : i64}
// CHECK: arith.shrui
// RESULT: y: tensor<4xui8> = [1, 8, 48, 0]
func.func @main(%x: tensor<3xui8>) -> tensor<4xui8> {
  %count = ll.constant tensor<i64> = [4]
  %y = onnx.Unpack(%x, %count) {bits = 6 : i64} : (tensor<3xui8>, tensor<i64>) -> tensor<4xui8>
  func.return %y : tensor<4xui8>
}

// -----

// A layout is required.
// CHECK: (onnx.Pack): give either bits, or both radix and group_size
func.func @main(%x: tensor<3xui8>) -> tensor<1xui8> {
  %y = onnx.Pack(%x) {radix = 3 : i64} : (tensor<3xui8>) -> tensor<1xui8>
  func.return %y : tensor<1xui8>
}

// -----

// The bytes must make whole blocks.
// CHECK: (onnx.DequantizePacked): the packed data must have the shape 18, not 3
func.func @main(%x: tensor<3xui8>) -> tensor<32xf32> {
  %y = onnx.DequantizePacked(%x) {format = "gguf:q4_0", shape = [32]}
    : (tensor<3xui8>) -> tensor<32xf32>
  func.return %y : tensor<32xf32>
}

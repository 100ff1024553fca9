// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[255, 3]]' | filecheck %s --check-prefix RESULT

// The zero point is subtracted from the bytes, each extended by its own sign.
// PRINTED: %y = onnx.MatMulInteger(%x, %w, %zero)
// CHECK: arith.extui
// CHECK-NEXT: arith.subi
// CHECK: linalg.matmul
// RESULT: y: tensor<1x2xi32> = [{{\[}}-32258, 256]]
func.func @main(%x: tensor<1x2xui8>) -> tensor<1x2xi32> {
  %w = ll.constant tensor<2x2xi8> = [-128, 1, 127, 1]
  %zero = ll.constant tensor<ui8> = [1]
  %y = onnx.MatMulInteger(%x, %w, %zero)
    : (tensor<1x2xui8>, tensor<2x2xi8>, tensor<ui8>) -> tensor<1x2xi32>
  func.return %y : tensor<1x2xi32>
}

// -----

// Each column has its own scale.
// PRINTED: %y = onnx.DequantizeLinear(%x, %scale, %zero)
// CHECK: arith.subi
// CHECK: arith.sitofp
// CHECK: arith.mulf
// RESULT: y: tensor<1x2xf32> = [{{\[}}127.0, -4.0]]
func.func @main(%x: tensor<1x2xui8>) -> tensor<1x2xf32> {
  %scale = ll.constant tensor<2xf32> = [0.5, 2.0]
  %zero = ll.constant tensor<2xui8> = [1, 5]
  %y = onnx.DequantizeLinear(%x, %scale, %zero)
    : (tensor<1x2xui8>, tensor<2xf32>, tensor<2xui8>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// A scale for each element needs blocks.
// CHECK: (onnx.DequantizeLinear): scales and zero points of 1x2 need a block_size
func.func @main(%x: tensor<1x2xui8>) -> tensor<1x2xf32> {
  %scale = ll.constant tensor<1x2xf32> = [1.0, 1.0]
  %y = onnx.DequantizeLinear(%x, %scale) : (tensor<1x2xui8>, tensor<1x2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// RUN: opt-tool %s -p 'convert-onnx-to-linalg,pack-operands{target=avx2}' | filecheck %s

// Weights become panels at compile time.
// CHECK-LABEL: @weights
// CHECK:       ll.constant tensor<{{[0-9]+}}x7x{{(8|16|24|32)}}xf32>
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic
func.func @weights(%x: tensor<20x7xf32>) -> tensor<20x100xf32> {
  %zero = ll.constant tensor<f32> = [0.0]
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [700.0]
  %ramp = onnx.Range(%zero, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<700xf32>
  %shape = ll.constant tensor<2xi64> = [7, 100]
  %w = onnx.Reshape(%ramp, %shape) : (tensor<700xf32>, tensor<2xi64>) -> tensor<7x100xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<20x7xf32>, tensor<7x100xf32>) -> tensor<20x100xf32>
  func.return %y : tensor<20x100xf32>
}

// A single row does not pay for a copy.
// CHECK-LABEL: @one_row
// CHECK:       linalg.generic {{.*}} ins(%x, %w :
// CHECK-NOT:   linalg.generic
func.func @one_row(%x: tensor<1x7xf32>, %w: tensor<7x100xf32>) -> tensor<1x100xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<1x7xf32>, tensor<7x100xf32>) -> tensor<1x100xf32>
  func.return %y : tensor<1x100xf32>
}

// RUN: opt-tool %s -p convert-onnx-to-linalg,fuse | filecheck %s

// A full-integer convolution sums products of integers, and rescales with no float.
// CHECK-LABEL: @int8
// CHECK-NOT:   f32
// CHECK:       "reduction"
// CHECK-NEXT:  ^bb{{.*}}: i32, {{.*}}: i32, {{.*}}: i32):
// CHECK-NEXT:  arith.muli
// CHECK-NEXT:  arith.addi
// CHECK-NOT:   f32
// CHECK:       func.return
func.func @int8(%x: tensor<1x8x8x4xi8>) -> tensor<1x8x8x2xi8> {
  %w = ll.constant tensor<2x1x1x4xi8> = [1, 2, 3, 4, 5, 6, 7, 8]
  %y = tfl.CONV_2D(%x, %w) {
    input_quantization = [{scale = 0.5, zero_point = 3}, {scale = 0.1}],
    output_quantization = [{scale = 1.0, type = i8}]
  } : (tensor<1x8x8x4xi8>, tensor<2x1x1x4xi8>) -> tensor<1x8x8x2xi8>
  func.return %y : tensor<1x8x8x2xi8>
}

// Float16 weights are widened at compile time.
// CHECK-LABEL: @float16
// CHECK-NOT:   f16
// CHECK:       ll.constant tensor<2xf32> = [0.5, 2.0]
// CHECK-NOT:   f16
// CHECK:       func.return
func.func @float16(%x: tensor<2xf32>) -> tensor<2xf32> {
  %half = ll.constant tensor<2xf16> = [0.5, 2.0]
  %w = tfl.DEQUANTIZE(%half) : (tensor<2xf16>) -> tensor<2xf32>
  %y = tfl.MUL(%x, %w) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// An op and its fused activation are one loop.
// CHECK-LABEL: @fused
// CHECK:       linalg.generic
// CHECK:         arith.addf
// CHECK-NEXT:    arith.maximumf
// CHECK-NOT:   linalg.generic
func.func @fused(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = tfl.ADD(%x, %x) {fused_activation_function = "RELU"} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

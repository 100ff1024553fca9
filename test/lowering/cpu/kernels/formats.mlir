// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s

// Kernels follow from structure, so every format gets them.

// CHECK-LABEL: @openvino_attention
// CHECK:       ll.attention
// CHECK-NOT:   ll.contraction
func.func @openvino_attention(%q: tensor<1x2x?x8xf32>, %k: tensor<1x2x?x8xf32>, %v: tensor<1x2x?x8xf32>) -> tensor<1x2x?x8xf32> {
  %y = ov.ScaledDotProductAttention(%q, %k, %v) {causal = true} : (tensor<1x2x?x8xf32>, tensor<1x2x?x8xf32>, tensor<1x2x?x8xf32>) -> tensor<1x2x?x8xf32>
  func.return %y : tensor<1x2x?x8xf32>
}

// -----

// CHECK-LABEL: @openvino_masked
// CHECK:       ll.attention
// CHECK-NOT:   ll.contraction
func.func @openvino_masked(%q: tensor<1x2x6x8xf32>, %k: tensor<1x2x6x8xf32>, %v: tensor<1x2x6x8xf32>, %mask: tensor<6x6xi1>) -> tensor<1x2x6x8xf32> {
  %y = ov.ScaledDotProductAttention(%q, %k, %v, %mask) {causal = false} : (tensor<1x2x6x8xf32>, tensor<1x2x6x8xf32>, tensor<1x2x6x8xf32>, tensor<6x6xi1>) -> tensor<1x2x6x8xf32>
  func.return %y : tensor<1x2x6x8xf32>
}

// -----

// CHECK-LABEL: @openvino_halves
// CHECK:       ll.contraction
// CHECK:       rhs({{.*}}xf16>
func.func @openvino_halves(%x: tensor<?x8xf32>) -> tensor<?x9xf32> {
  %h = ll.constant tensor<9x8xf16> = base64 "AAAAPABAAEIARABFAEYARwBIgEgASYBJAEqASgBLgEsATEBMgEzATABNQE2ATcBNAE5AToBOwE4AT0BPgE/ATwBQIFBAUGBQgFCgUMBQ4FAAUSBRQFFgUYBRoFHAUeBRAFIgUkBSYFKAUqBSwFLgUgBTIFNAU2BTgFOgU8BT4FMAVBBUIFQwVEBUUFRgVHBU"
  %w = ov.Convert(%h) {destination_type = f32} : (tensor<9x8xf16>) -> tensor<9x8xf32>
  %y = ov.MatMul(%x, %w) {transpose_b = true} : (tensor<?x8xf32>, tensor<9x8xf32>) -> tensor<?x9xf32>
  func.return %y : tensor<?x9xf32>
}

// -----

// CHECK-LABEL: @openvino_bytes
// CHECK:       ll.contraction
// CHECK:       rhs({{.*}}xi8>
func.func @openvino_bytes(%x: tensor<?x8xf32>) -> tensor<?x9xf32> {
  %q = ll.constant tensor<9x8xui8> = base64 "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZH"
  %zero = ll.constant tensor<f32> = [3.0]
  %scale = ll.constant tensor<f32> = [0.5]
  %c = ov.Convert(%q) {destination_type = f32} : (tensor<9x8xui8>) -> tensor<9x8xf32>
  %d = ov.Subtract(%c, %zero) : (tensor<9x8xf32>, tensor<f32>) -> tensor<9x8xf32>
  %w = ov.Multiply(%d, %scale) : (tensor<9x8xf32>, tensor<f32>) -> tensor<9x8xf32>
  %y = ov.MatMul(%x, %w) {transpose_b = true} : (tensor<?x8xf32>, tensor<9x8xf32>) -> tensor<?x9xf32>
  func.return %y : tensor<?x9xf32>
}

// -----

// CHECK-LABEL: @tflite_halves
// CHECK:       ll.contraction
// CHECK:       rhs({{.*}}xf16>
func.func @tflite_halves(%x: tensor<?x8xf32>) -> tensor<?x9xf32> {
  %h = ll.constant tensor<9x8xf16> = base64 "AAAAPABAAEIARABFAEYARwBIgEgASYBJAEqASgBLgEsATEBMgEzATABNQE2ATcBNAE5AToBOwE4AT0BPgE/ATwBQIFBAUGBQgFCgUMBQ4FAAUSBRQFFgUYBRoFHAUeBRAFIgUkBSYFKAUqBSwFLgUgBTIFNAU2BTgFOgU8BT4FMAVBBUIFQwVEBUUFRgVHBU"
  %w = tfl.DEQUANTIZE(%h) : (tensor<9x8xf16>) -> tensor<9x8xf32>
  %y = tfl.FULLY_CONNECTED(%x, %w) : (tensor<?x8xf32>, tensor<9x8xf32>) -> tensor<?x9xf32>
  func.return %y : tensor<?x9xf32>
}

// -----

// CHECK-LABEL: @tflite_bytes
// CHECK:       ll.contraction
// CHECK:       rhs({{.*}}xi8>
func.func @tflite_bytes(%x: tensor<?x8xf32>) -> tensor<?x9xf32> {
  %w = ll.constant tensor<9x8xi8> = base64 "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZH"
  %y = tfl.FULLY_CONNECTED(%x, %w) {input_quantization = [{}, {scale = 0.5}]} : (tensor<?x8xf32>, tensor<9x8xi8>) -> tensor<?x9xf32>
  func.return %y : tensor<?x9xf32>
}

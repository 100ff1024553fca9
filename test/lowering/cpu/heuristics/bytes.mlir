// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --cpu avx512-vnni --lower-to kernels | filecheck %s --check-prefix VNNI
// RUN: opt-tool %s --split-input-file --cpu avx512-vnni --lower-to llvm | filecheck %s --check-prefix LLVM
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to vector | filecheck %s --check-prefix VECTOR

// With VNNI, one instruction sums four products of bytes. AVX2 sums two of 16-bit halves.
// CHECK-LABEL:  @full_range
// CHECK:        dot = hh
// VNNI-LABEL:   @full_range
// VNNI:         dot = us
// VECTOR-LABEL: @full_range
// VECTOR:       ll.dot "hh"
// LLVM:         call <16 x i32> @llvm.x86.avx512.vpdpbusd.512
func.func @full_range(%x: tensor<4x16xui8>) -> tensor<4x16xi32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [16, 16]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %wave = onnx.Tanh(%ramp) : (tensor<256xf32>) -> tensor<256xf32>
  %v = onnx.Reshape(%wave, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<16x16xf32>
  %top = ll.constant tensor<f32> = [127.0]
  %u = onnx.Mul(%v, %top) : (tensor<16x16xf32>, tensor<f32>) -> tensor<16x16xf32>
  %w = onnx.Cast(%u) {to = 3} : (tensor<16x16xf32>) -> tensor<16x16xi8>
  %y = onnx.MatMulInteger(%x, %w) : (tensor<4x16xui8>, tensor<16x16xi8>) -> tensor<4x16xi32>
  func.return %y : tensor<4x16xi32>
}

// -----

// Without VNNI, pairs of products are summed in 16 bits, if few of them could saturate.
// CHECK-LABEL:  @seven_bits
// CHECK:        dot = us, paired = 1
// VNNI-LABEL:   @seven_bits
// VNNI:         dot = us
// VECTOR-LABEL: @seven_bits
// VECTOR:       ll.dot "un"
func.func @seven_bits(%x: tensor<4x16xui8>) -> tensor<4x16xi32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [16, 16]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %wave = onnx.Sin(%ramp) : (tensor<256xf32>) -> tensor<256xf32>
  %v = onnx.Reshape(%wave, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<16x16xf32>
  %top = ll.constant tensor<f32> = [63.0]
  %u = onnx.Mul(%v, %top) : (tensor<16x16xf32>, tensor<f32>) -> tensor<16x16xf32>
  %w = onnx.Cast(%u) {to = 3} : (tensor<16x16xf32>) -> tensor<16x16xi8>
  %y = onnx.MatMulInteger(%x, %w) : (tensor<4x16xui8>, tensor<16x16xi8>) -> tensor<4x16xi32>
  func.return %y : tensor<4x16xi32>
}

// -----

// VNNI needs one unsigned factor, so signed data is offset.
// CHECK-LABEL:  @signed
// CHECK:        dot = hh
// VNNI-LABEL:   @signed
// VNNI:         dot = us
// VECTOR-LABEL: @signed
// VECTOR:       ll.dot "hh"
func.func @signed(%x: tensor<4x16xi8>) -> tensor<4x16xi32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [16, 16]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %wave = onnx.Tanh(%ramp) : (tensor<256xf32>) -> tensor<256xf32>
  %v = onnx.Reshape(%wave, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<16x16xf32>
  %top = ll.constant tensor<f32> = [127.0]
  %u = onnx.Mul(%v, %top) : (tensor<16x16xf32>, tensor<f32>) -> tensor<16x16xf32>
  %w = onnx.Cast(%u) {to = 3} : (tensor<16x16xf32>) -> tensor<16x16xi8>
  %y = onnx.MatMulInteger(%x, %w) : (tensor<4x16xi8>, tensor<16x16xi8>) -> tensor<4x16xi32>
  func.return %y : tensor<4x16xi32>
}

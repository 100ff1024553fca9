// RUN: opt-tool %s --lower-to asm --cpu avx2 | filecheck %s --check-prefix AVX2
// RUN: opt-tool %s --lower-to asm --cpu avx512 | filecheck %s --check-prefix AVX512
// RUN: opt-tool %s --lower-to asm --cpu neoverse-n1 | filecheck %s --check-prefix NEON

// AVX2:   vaddps {{.*}}%ymm
// AVX512: vaddps {{.*}}%zmm
// NEON:   fadd v{{[0-9]+}}.4s
func.func @main(%x: tensor<1024xf32>, %y: tensor<1024xf32>) -> tensor<1024xf32> {
  %z = onnx.Add(%x, %y) : (tensor<1024xf32>, tensor<1024xf32>) -> tensor<1024xf32>
  func.return %z : tensor<1024xf32>
}

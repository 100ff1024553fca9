// RUN: opt-tool %s --lower | opt-tool -p export-upstream | filecheck %s
// RUN: opt-tool %s --cpu avx2 --lower-to vector | opt-tool -p export-upstream | filecheck %s --check-prefix VECTOR
// RUN: opt-tool %s --lower-to kernels | opt-tool --verify-diagnostics -p export-upstream | filecheck %s --check-prefix KERNELS

// On memrefs, a weight is a global of its name, even where that was transposed, and a launch a call.
// CHECK:      memref.global "private" constant @w : memref<4x2xf32> = dense<
// CHECK:      memref.reinterpret_cast %x to offset: [0], sizes: [%{{.*}}, 4], strides: [4, 1]
// CHECK:      %w = memref.get_global @w
// CHECK:      scf.parallel
// VECTOR:     func.call @[[KERNEL:[a-zA-Z0-9_]*]](
// VECTOR:     func.func private @[[KERNEL]](
// VECTOR:     vector.fma
// KERNELS:    error: export-upstream takes the linalg, loops or vector stage
func.func @main(%x: tensor<?x2x2xf32>) -> tensor<?x2xf32> {
  %w = ll.constant tensor<2x4xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
  %rows = onnx.Flatten(%x) : (tensor<?x2x2xf32>) -> tensor<?x4xf32>
  %y = onnx.Gemm(%rows, %w) {transB = 1} : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x2xf32>
  func.return %y : tensor<?x2xf32>
}

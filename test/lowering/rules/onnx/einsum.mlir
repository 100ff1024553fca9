// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[1, 2], [3, 4]]' | filecheck %s --check-prefix RESULT

// Three operands make two contractions.
// PRINTED: %y = onnx.Einsum(%x, %x, %x) {equation = "ij,jk,kl"}
// CHECK: linalg.matmul
// CHECK: linalg.matmul
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<2x2xf32> = [{{\[}}37.0, 54.0], [81.0, 118.0]]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = onnx.Einsum(%x, %x, %x) {equation = "ij,jk,kl"}
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// A trace is one loop.
// PRINTED: %y = onnx.Einsum(%x) {equation = "ii"}
// CHECK: iterator_types = ["reduction"]
// RESULT: y: tensor<f32> = 5.0
func.func @main(%x: tensor<2x2xf32>) -> tensor<f32> {
  %y = onnx.Einsum(%x) {equation = "ii"} : (tensor<2x2xf32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

// -----

// Each axis needs a subscript.
// CHECK: (onnx.Einsum): "i" does not fit an input of rank 2
func.func @main(%x: tensor<2x2xf32>) -> tensor<2xf32> {
  %y = onnx.Einsum(%x) {equation = "i"} : (tensor<2x2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

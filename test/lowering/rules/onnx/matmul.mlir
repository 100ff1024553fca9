// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[1, 2], [3, 4]]' | filecheck %s --check-prefix RESULT

// A matrix product is a contraction.
// PRINTED: %y = onnx.MatMul(%x, %w)
// CHECK: linalg.matmul
// RESULT: y: tensor<2x2xf32> = [{{\[}}3.0, 4.0], [7.0, 8.0]]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = ll.constant tensor<2x2xf32> = [1.0, 0.0, 1.0, 2.0]
  %y = onnx.MatMul(%x, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// Gemm adds its bias after the contraction.
// PRINTED: %y = onnx.Gemm(%x, %w, %c) {transB = 1 : i64}
// CHECK: linalg.matmul
// CHECK: arith.addf
// RESULT: y: tensor<2x2xf32> = [{{\[}}11.0, 25.0], [13.0, 31.0]]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = ll.constant tensor<2x2xf32> = [1.0, 0.0, 1.0, 2.0]
  %c = ll.constant tensor<2xf32> = [10.0, 20.0]
  %y = onnx.Gemm(%x, %w, %c) {transB = 1 : i64}
    : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// GroupedMatMul has one contraction, in a loop over the groups.
// PRINTED: %y = onnx.GroupedMatMul(%x, %w, %groups)
// CHECK: scf.while
// CHECK: linalg.matmul
// RESULT: y: tensor<2x1x1xf32> = {{\[+}}20.0]], {{\[+}}7.0]]]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x1x1xf32> {
  %w = ll.constant tensor<2x2x1xf32> = [1.0, 1.0, 0.0, 10.0]
  %groups = ll.constant tensor<2x1xi64> = [1, 0]
  %y = onnx.GroupedMatMul(%x, %w, %groups)
    : (tensor<2x2xf32>, tensor<2x2x1xf32>, tensor<2x1xi64>) -> tensor<2x1x1xf32>
  func.return %y : tensor<2x1x1xf32>
}

// -----

// The inner sizes must agree.
// CHECK: (onnx.MatMul): cannot multiply 2x2 by 3
func.func @main(%x: tensor<2x2xf32>) -> tensor<2xf32> {
  %v = ll.constant tensor<3xf32> = [1.0, 2.0, 3.0]
  %y = onnx.MatMul(%x, %v) : (tensor<2x2xf32>, tensor<3xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

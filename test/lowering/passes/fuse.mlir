// RUN: opt-tool %s -p convert-onnx-to-linalg,fuse | filecheck %s
// RUN: opt-tool %s -p 'convert-onnx-to-linalg,fuse{reductions=true}' | filecheck %s --check-prefix FUSED

// Elementwise steps and views make one kernel.
// CHECK-LABEL: @chain
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic
// CHECK:         arith.negf
// CHECK-NEXT:    math.exp
// CHECK-NOT:   linalg.generic
func.func @chain(%x: tensor<4x8xf32>) -> tensor<8x4xf32> {
  %a = onnx.Neg(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %b = onnx.Transpose(%a) : (tensor<4x8xf32>) -> tensor<8x4xf32>
  %y = onnx.Exp(%b) : (tensor<8x4xf32>) -> tensor<8x4xf32>
  func.return %y : tensor<8x4xf32>
}

// A contraction's operands stay apart. With `reductions`, its consumer becomes its epilogue.
// CHECK-LABEL: @contraction
// CHECK:         arith.negf
// CHECK:       linalg.generic {{.*}}"reduction"
// CHECK:       linalg.generic
// CHECK:         math.exp
// FUSED-LABEL: @contraction
// FUSED:         arith.negf
// FUSED:       ll.contraction
// FUSED:         epilogue
// FUSED-NOT:   linalg.generic
// FUSED:         math.exp
func.func @contraction(%x: tensor<4x8xf32>, %w: tensor<8x16xf32>) -> tensor<4x16xf32> {
  %a = onnx.Neg(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = onnx.MatMul(%a, %w) : (tensor<4x8xf32>, tensor<8x16xf32>) -> tensor<4x16xf32>
  %y = onnx.Exp(%p) : (tensor<4x16xf32>) -> tensor<4x16xf32>
  func.return %y : tensor<4x16xf32>
}

// What is read many times is computed once.
// CHECK-LABEL: @broadcast
// CHECK:         math.exp
// CHECK:       linalg.generic
// CHECK:         arith.addf
// FUSED-LABEL: @broadcast
func.func @broadcast(%x: tensor<4x8xf32>, %row: tensor<8xf32>) -> tensor<4x8xf32> {
  %e = onnx.Exp(%row) : (tensor<8xf32>) -> tensor<8xf32>
  %y = onnx.Add(%x, %e) : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  func.return %y : tensor<4x8xf32>
}

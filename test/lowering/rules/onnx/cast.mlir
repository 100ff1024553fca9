// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[1, -2.75, 1000]' | filecheck %s --check-prefix RESULT

// Casting to an integer truncates.
// PRINTED: %y = onnx.Cast(%x) {to = 6 : i64}
// CHECK: arith.fptosi
// RESULT: y: tensor<3xi32> = [1, -2, 1000]
func.func @main(%x: tensor<3xf32>) -> tensor<3xi32> {
  %y = onnx.Cast(%x) {to = 6 : i64} : (tensor<3xf32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// BitCast converts nothing.
// PRINTED: %y = onnx.BitCast(%x) {to = 6 : i64}
// CHECK: arith.bitcast
// RESULT: y: tensor<3xi32> = [1065353216, -1070596096, 1148846080]
func.func @main(%x: tensor<3xf32>) -> tensor<3xi32> {
  %y = onnx.BitCast(%x) {to = 6 : i64} : (tensor<3xf32>) -> tensor<3xi32>
  func.return %y : tensor<3xi32>
}

// -----

// A float8 saturates.
// PRINTED: %y = onnx.Cast(%x) {to = 17 : i64}
// CHECK: arith.truncf {{.*}} to f8E4M3FN
// RESULT: y: tensor<3xf8E4M3FN> = [1.0, -2.75, 448.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf8E4M3FN> {
  %y = onnx.Cast(%x) {to = 17 : i64} : (tensor<3xf32>) -> tensor<3xf8E4M3FN>
  func.return %y : tensor<3xf8E4M3FN>
}

// -----

// BitCast keeps the width.
// CHECK: (onnx.BitCast): cannot read the bits of float as int64
func.func @main(%x: tensor<3xf32>) -> tensor<3xi64> {
  %y = onnx.BitCast(%x) {to = 7 : i64} : (tensor<3xf32>) -> tensor<3xi64>
  func.return %y : tensor<3xi64>
}

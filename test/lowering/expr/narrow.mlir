// RUN: opt-tool %s --split-input-file -p convert-onnx-to-linalg,fuse | filecheck %s
// RUN: opt-tool %s --split-input-file --lower-to vector | filecheck %s --check-prefix VECTOR

// A bfloat16 MatMul is a contraction of two extended loads, and gets a register tile.
// CHECK-LABEL: func.func @product(%x: tensor<8x64xbf16>, %w: tensor<64x64xbf16>) -> tensor<8x64xbf16>
// CHECK:       %[[A:.*]] = arith.extf %{{.*}} : bf16 to f32
// CHECK-NEXT:  %[[B:.*]] = arith.extf %{{.*}} : bf16 to f32
// CHECK-NEXT:  arith.mulf %[[A]], %[[B]] : f32
// CHECK:       arith.truncf %{{.*}} : f32 to bf16
// VECTOR:      arith.extf %{{.*}} : vector<{{[0-9]+}}xbf16> to vector<{{[0-9]+}}xf32>
// VECTOR:      vector.fma
func.func @product(%x: tensor<8x64xbf16>, %w: tensor<64x64xbf16>) -> tensor<8x64xbf16> {
  %y = onnx.MatMul(%x, %w) : (tensor<8x64xbf16>, tensor<64x64xbf16>) -> tensor<8x64xbf16>
  func.return %y : tensor<8x64xbf16>
}

// -----

// Unsigned integers are signless, with unsigned ops.
// CHECK-LABEL: func.func @nibbles(%x: tensor<64xi4>) -> tensor<64xi2>
// CHECK:       %[[WIDE:.*]] = arith.extui %{{.*}} : i4 to i8
// CHECK-NEXT:  arith.trunci %[[WIDE]] : i8 to i2
// VECTOR:      arith.extui %{{.*}} : vector<{{[0-9]+}}xi4> to vector<{{[0-9]+}}xi8>
func.func @nibbles(%x: tensor<64xui4>) -> tensor<64xi2> {
  %y = onnx.Cast(%x) {to = 26} : (tensor<64xui4>) -> tensor<64xi2>
  func.return %y : tensor<64xi2>
}

// -----

// Saturation is a clamp before the conversion.
// CHECK-LABEL: func.func @saturated
// CHECK:       arith.constant 4.480000e+02 : f32
// CHECK:       arith.maximumf
// CHECK-NEXT:  arith.minimumf
// CHECK-NEXT:  arith.truncf %{{.*}} : f32 to f8E4M3FN
func.func @saturated(%x: tensor<64xf32>) -> tensor<64xf8E4M3FN> {
  %y = onnx.Cast(%x) {to = 17} : (tensor<64xf32>) -> tensor<64xf8E4M3FN>
  func.return %y : tensor<64xf8E4M3FN>
}

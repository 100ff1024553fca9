// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[[3, 4]]' | filecheck %s --check-prefix RESULT

// The mean comes off before the squares are summed.
// PRINTED: %y = onnx.LayerNormalization(%x, %scale) {epsilon = 0.000000e+00 : f32}
// CHECK: arith.subf
// CHECK: arith.mulf
// CHECK: math.sqrt
// RESULT: y: tensor<1x2xf32> = [{{\[}}-2.0, 3.0]]
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %scale = ll.constant tensor<2xf32> = [2.0, 3.0]
  %y = onnx.LayerNormalization(%x, %scale) {epsilon = 0.000000e+00 : f32}
    : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// With constant statistics, no root is left to take.
// PRINTED: %y = onnx.BatchNormalization(%x, %scale, %bias, %mean, %variance) {epsilon = 0.000000e+00 : f32}
// CHECK-NOT: math.sqrt
// CHECK: linalg.generic
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<1x2xf32> = [{{\[}}2.0, 7.0]]
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %scale = ll.constant tensor<2xf32> = [2.0, 3.0]
  %bias = ll.constant tensor<2xf32> = [0.0, 1.0]
  %mean = ll.constant tensor<2xf32> = [1.0, 2.0]
  %variance = ll.constant tensor<2xf32> = [4.0, 1.0]
  %y = onnx.BatchNormalization(%x, %scale, %bias, %mean, %variance) {epsilon = 0.000000e+00 : f32}
    : (tensor<1x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// LpNormalization divides by the length.
// PRINTED: %y = onnx.LpNormalization(%x)
// CHECK: math.sqrt
// CHECK: arith.divf
// RESULT: y: tensor<1x2xf32> = [{{\[}}0.6, 0.8]]
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %y = onnx.LpNormalization(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

// -----

// Groups must be of one size.
// CHECK: (onnx.GroupNormalization): 2 channels do not make 3 groups
func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %scale = ll.constant tensor<2xf32> = [2.0, 3.0]
  %bias = ll.constant tensor<2xf32> = [0.0, 0.0]
  %y = onnx.GroupNormalization(%x, %scale, %bias) {num_groups = 3 : i64}
    : (tensor<1x2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  func.return %y : tensor<1x2xf32>
}

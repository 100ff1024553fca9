// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[-2, 0, 200]' | filecheck %s --check-prefix RESULT

// A LeakyRelu is a single elementwise loop.
// PRINTED: %y = onnx.LeakyRelu(%x) {alpha = 5.000000e-01 : f32}
// CHECK: linalg.generic
// CHECK: arith.select
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<3xf32> = [-1.0, 0.0, 200.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.LeakyRelu(%x) {alpha = 5.000000e-01 : f32} : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// Softplus takes the exponential of no positive number.
// PRINTED: %y = onnx.Softplus(%x)
// CHECK: math.absf
// CHECK: math.exp
// CHECK: math.log1p
// RESULT: y: tensor<3xf32> = [0.126928, 0.693147, 200.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.Softplus(%x) : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// The gate and the product share a loop.
// PRINTED: %y = onnx.SwiGLU(%x, %x)
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<3xf32> = [0.476812, 0.0, 40000.0]
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.SwiGLU(%x, %x) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

// -----

// There are two forms of Gelu.
// CHECK: (onnx.Gelu): approximate must be one of none, tanh, not fast
func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = onnx.Gelu(%x) {approximate = "fast"} : (tensor<3xf32>) -> tensor<3xf32>
  func.return %y : tensor<3xf32>
}

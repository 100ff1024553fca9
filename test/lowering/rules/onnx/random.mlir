// RUN: opt-tool %s --split-input-file --verify-diagnostics > %t && filecheck %s --check-prefix PRINTED < %t
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool --split-input-file --verify-diagnostics --lower --run < %t \
// RUN:   --input 'x=[0, 1, 1, 0]' | filecheck %s --check-prefix RESULT

// With a seed, nothing is asked of the host.
// PRINTED: %y = onnx.Bernoulli(%x) {seed = 1.000000e+00 : f32}
// CHECK-NOT: ll.host
// CHECK: arith.cmpf
// RESULT: y: tensor<4xf32> = [0.0, 1.0, 1.0, 0.0]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = onnx.Bernoulli(%x) {seed = 1.000000e+00 : f32} : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Without one, the host gives a key, and the numbers are hashed from it.
// PRINTED: %y = onnx.Bernoulli(%x)
// CHECK: ll.host{{.*}}entropy
// CHECK: arith.xori
// RESULT: y: tensor<4xf32> = [0.0, 1.0, 1.0, 0.0]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = onnx.Bernoulli(%x) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Dropout does nothing in inference.
// PRINTED: %y = onnx.Dropout(%x)
// CHECK: func.func
// CHECK-NOT: linalg.generic
// CHECK: func.return
// RESULT: y: tensor<4xf32> = [0.0, 1.0, 1.0, 0.0]
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = onnx.Dropout(%x) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Only floats can be drawn.
// CHECK: (onnx.RandomUniformLike): random numbers must be floats, not int32
func.func @main(%x: tensor<4xf32>) -> tensor<4xi32> {
  %y = onnx.RandomUniformLike(%x) {dtype = 6 : i64} : (tensor<4xf32>) -> tensor<4xi32>
  func.return %y : tensor<4xi32>
}

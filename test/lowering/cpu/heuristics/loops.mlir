// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to vector | filecheck %s --check-prefix VECTOR

// Elementwise work takes vectors along the output.
// CHECK-LABEL:  @elementwise
// CHECK:        #ll.schedule<parallel, lanes = 8, tile = [1, 16],
// VECTOR-LABEL: @elementwise
// VECTOR:       arith.negf {{.*}} : vector<8xf32>
func.func @elementwise(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = onnx.Neg(%x) : (tensor<4x64xf32>) -> tensor<4x64xf32>
  func.return %y : tensor<4x64xf32>
}

// -----

// A polynomial is one long chain, so four of them take turns.
// CHECK-LABEL:  @polynomial
// CHECK:        #ll.schedule<parallel, lanes = 8, tile = [1, 32],
// VECTOR-LABEL: @polynomial
// VECTOR-NOT:   math.tanh
// VECTOR:       arith.divf
// VECTOR-NEXT:  arith.divf
// VECTOR-NEXT:  arith.divf
// VECTOR-NEXT:  arith.divf
func.func @polynomial(%x: tensor<4x64xf32>) -> tensor<4x64xf32> {
  %y = onnx.Tanh(%x) : (tensor<4x64xf32>) -> tensor<4x64xf32>
  func.return %y : tensor<4x64xf32>
}

// -----

// One element is no vector.
// CHECK-LABEL:  @single
// CHECK:        #ll.schedule<scalar,
// VECTOR-LABEL: @single
// VECTOR:       arith.negf {{.*}} : f32
func.func @single(%x: tensor<1xf32>) -> tensor<1xf32> {
  %y = onnx.Neg(%x) : (tensor<1xf32>) -> tensor<1xf32>
  func.return %y : tensor<1xf32>
}

// -----

// Neighbouring windows share their loads, so a tile has several rows.
// CHECK-LABEL:  @window
// CHECK:        ll.reduction ["max"] {{.*}} reduces [3, 3] {schedule = #ll.schedule<parallel, lanes = 8, tile = [4,
// VECTOR-LABEL: @window
// VECTOR:       arith.maximumf {{.*}} : vector<8xf32>
// VECTOR-NOT:   vector.reduction
func.func @window(%x: tensor<1x1x34x34xf32>) -> tensor<1x1x32x32xf32> {
  %y = onnx.MaxPool(%x) {kernel_shape = [3, 3]} : (tensor<1x1x34x34xf32>) -> tensor<1x1x32x32xf32>
  func.return %y : tensor<1x1x32x32xf32>
}

// -----

// A reduction of rows takes vectors along them.
// CHECK-LABEL:  @rows
// CHECK:        #ll.schedule<reduction, lanes = 8, unroll = 4,
// VECTOR-LABEL: @rows
// VECTOR:       vector.reduction <add>
func.func @rows(%x: tensor<20x100xf32>) -> tensor<20x1xf32> {
  %axes = ll.constant tensor<1xi64> = [1]
  %y = onnx.ReduceSum(%x, %axes) : (tensor<20x100xf32>, tensor<1xi64>) -> tensor<20x1xf32>
  func.return %y : tensor<20x1xf32>
}

// -----

// A reduction of columns takes vectors across them.
// CHECK-LABEL:  @columns
// CHECK:        #ll.schedule<parallel,
// VECTOR-LABEL: @columns
// VECTOR-NOT:   vector.reduction
func.func @columns(%x: tensor<100x64xf32>) -> tensor<1x64xf32> {
  %axes = ll.constant tensor<1xi64> = [0]
  %y = onnx.ReduceSum(%x, %axes) : (tensor<100x64xf32>, tensor<1xi64>) -> tensor<1x64xf32>
  func.return %y : tensor<1x64xf32>
}

// -----

// Squares are transposed in registers.
// CHECK-LABEL:  @transpose
// CHECK:        #ll.schedule<transpose, lanes = 8,
// VECTOR-LABEL: @transpose
// VECTOR:       vector.shuffle
func.func @transpose(%x: tensor<32x48xf32>) -> tensor<48x32xf32> {
  %y = onnx.Transpose(%x) : (tensor<32x48xf32>) -> tensor<48x32xf32>
  func.return %y : tensor<48x32xf32>
}

// -----

// But not if one side is too short for a vector.
// CHECK-LABEL:  @thin_transpose
// CHECK:        #ll.schedule<parallel,
func.func @thin_transpose(%x: tensor<48x3xf32>) -> tensor<3x48xf32> {
  %y = onnx.Transpose(%x) : (tensor<48x3xf32>) -> tensor<3x48xf32>
  func.return %y : tensor<3x48xf32>
}

// -----

// A sum of rows that data picks from a table takes vectors along those rows, not gathers across.
// CHECK-LABEL:  @rows
// CHECK:        reduces [32] {schedule = #ll.schedule<parallel,
// VECTOR-LABEL: @rows
// VECTOR-NOT:   ll.gather
func.func @rows(%i: tensor<4x32xi64>) -> tensor<4x4xf32> {
  %table = ll.constant tensor<2x4xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
  %axis = ll.constant tensor<1xi64> = [1]
  %rows = onnx.Gather(%table, %i) : (tensor<2x4xf32>, tensor<4x32xi64>) -> tensor<4x32x4xf32>
  %y = onnx.ReduceSum(%rows, %axis) {keepdims = 0} : (tensor<4x32x4xf32>, tensor<1xi64>) -> tensor<4x4xf32>
  func.return %y : tensor<4x4xf32>
}

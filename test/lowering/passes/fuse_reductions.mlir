// RUN: opt-tool %s --split-input-file -p 'convert-onnx-to-linalg,fuse{reductions=true}' | filecheck %s
// RUN: opt-tool %s --split-input-file -p 'convert-onnx-to-linalg,fuse{reductions=true},fold' | filecheck %s --check-prefix FOLD
// RUN: opt-tool %s --split-input-file -p 'convert-onnx-to-linalg,fuse{reductions=true},bufferize,linalg-to-loops' | filecheck %s --check-prefix LOOPS

// Reductions of the same elements share their loops, with an accumulator each.
// CHECK-LABEL: @spread
// CHECK:       ll.reduction ["{{max|min}}", "{{max|min}}"] {{.*}} reduces [32]
// CHECK:       epilogue
// CHECK-NEXT:    arith.subf
// FOLD-LABEL:  @spread
// FOLD-NOT:    ll.reduction
// FOLD:        linalg.generic
// LOOPS-LABEL: @spread
// LOOPS-COUNT-2: = scf.parallel
func.func @spread(%x: tensor<4x32xf32>) -> tensor<4x1xf32> {
  %axes = ll.constant tensor<1xi64> = [1]
  %top = onnx.ReduceMax(%x, %axes) : (tensor<4x32xf32>, tensor<1xi64>) -> tensor<4x1xf32>
  %bottom = onnx.ReduceMin(%x, %axes) : (tensor<4x32xf32>, tensor<1xi64>) -> tensor<4x1xf32>
  %y = onnx.Sub(%top, %bottom) : (tensor<4x1xf32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  func.return %y : tensor<4x1xf32>
}

// -----

// Reductions of different tensors gain nothing by that.
// CHECK-LABEL:   @apart
// CHECK-COUNT-2: ll.reduction ["max"]
func.func @apart(%a: tensor<4x32xf32>, %b: tensor<4x32xf32>) -> tensor<4x1xf32> {
  %axes = ll.constant tensor<1xi64> = [1]
  %first = onnx.ReduceMax(%a, %axes) : (tensor<4x32xf32>, tensor<1xi64>) -> tensor<4x1xf32>
  %second = onnx.ReduceMax(%b, %axes) : (tensor<4x32xf32>, tensor<1xi64>) -> tensor<4x1xf32>
  %y = onnx.Sub(%first, %second) : (tensor<4x1xf32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  func.return %y : tensor<4x1xf32>
}

// -----

// A factor's region decodes narrow weights. `fold` widens them instead.
// CHECK-LABEL: @decoded
// CHECK:       ll.contraction
// CHECK:       rhs({{.*}} : tensor<9x8xi8>)
// CHECK:         arith.sitofp
// CHECK:         arith.mulf
// CHECK:       epilogue
// FOLD-LABEL:  @decoded
// FOLD:        ll.constant tensor<{{8x9|9x8}}xf32>
// FOLD:        linalg.generic {{.*}}"reduction"
func.func @decoded(%x: tensor<3x9xf32>) -> tensor<3x8xf32> {
  %q = ll.constant tensor<9x8xi8> = base64 "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8gISIjJCUmJygpKissLS4vMDEyMzQ1Njc4OTo7PD0+P0BBQkNERUZH"
  %scale = ll.constant tensor<f32> = [0.5]
  %w = onnx.DequantizeLinear(%q, %scale) : (tensor<9x8xi8>, tensor<f32>) -> tensor<9x8xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<3x9xf32>, tensor<9x8xf32>) -> tensor<3x8xf32>
  func.return %y : tensor<3x8xf32>
}

// -----

// Two products with a softmax between them are attention, whose `score` has the mask.
// CHECK-LABEL: @attention
// CHECK-NOT:   ll.contraction
// CHECK:       ll.attention {{.*}} reduces [6, 8]
// CHECK:       score({{.*}} = %mask
// CHECK-NEXT:    arith.addf
// FOLD-LABEL:  @attention
// FOLD:        arith.maximumf
// FOLD:        math.exp
// LOOPS-LABEL: @attention
// LOOPS:       arith.maximumf
// LOOPS:       math.exp
func.func @attention(%q: tensor<6x8xf32>, %k: tensor<8x6xf32>, %v: tensor<6x4xf32>, %mask: tensor<6x6xf32>) -> tensor<6x4xf32> {
  %dot = onnx.MatMul(%q, %k) : (tensor<6x8xf32>, tensor<8x6xf32>) -> tensor<6x6xf32>
  %s = onnx.Add(%dot, %mask) : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  %p = onnx.Softmax(%s) : (tensor<6x6xf32>) -> tensor<6x6xf32>
  %y = onnx.MatMul(%p, %v) : (tensor<6x6xf32>, tensor<6x4xf32>) -> tensor<6x4xf32>
  func.return %y : tensor<6x4xf32>
}

// -----

// A softmax over the queries is none.
// CHECK-LABEL: @other_axis
// CHECK-NOT:   ll.attention
func.func @other_axis(%q: tensor<6x8xf32>, %k: tensor<8x6xf32>, %v: tensor<6x4xf32>) -> tensor<6x4xf32> {
  %s = onnx.MatMul(%q, %k) : (tensor<6x8xf32>, tensor<8x6xf32>) -> tensor<6x6xf32>
  %p = onnx.Softmax(%s) {axis = 0} : (tensor<6x6xf32>) -> tensor<6x6xf32>
  %y = onnx.MatMul(%p, %v) : (tensor<6x6xf32>, tensor<6x4xf32>) -> tensor<6x4xf32>
  func.return %y : tensor<6x4xf32>
}

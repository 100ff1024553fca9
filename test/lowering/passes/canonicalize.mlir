// RUN: opt-tool %s --split-input-file -p canonicalize,cse,dce | filecheck %s

// Equal ops merge, whatever their tensors are called; dead ones and Identity go.
// CHECK-LABEL: @pure
// CHECK-NEXT:    %axes = ll.constant
// CHECK-NEXT:    %a = onnx.ReduceSum(%x, %axes)
// CHECK-NEXT:    %y = onnx.Add(%a, %a)
// CHECK-NEXT:    return
func.func @pure(%x: tensor<*xf32>) -> tensor<*xf32> {
  %axes = ll.constant tensor<1xi64> = [0]
  %again = ll.constant tensor<1xi64> = [0]
  %a = onnx.ReduceSum(%x, %axes) {ll.names = ["/a"]} : (tensor<*xf32>, tensor<1xi64>) -> tensor<*xf32>
  %b = onnx.ReduceSum(%x, %again) : (tensor<*xf32>, tensor<1xi64>) -> tensor<*xf32>
  %dead = tf.Tanh(%x) : (tensor<*xf32>) -> tensor<*xf32>
  %same = onnx.Identity(%b) : (tensor<*xf32>) -> tensor<*xf32>
  %y = onnx.Add(%a, %same) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// -----

// Random ops neither merge nor fold, even with a seed, or inside a subgraph. Dead ones go.
// CHECK-LABEL:   @random
// CHECK-COUNT-2:   onnx.RandomUniform()
// CHECK-NOT:       onnx.RandomNormal
// CHECK-COUNT-2:   onnx.If
func.func @random(%c: tensor<i1>) -> (tensor<2xf32>, tensor<2xf32>) {
  %a = onnx.RandomUniform() {shape = [2], seed = 1.0} : () -> tensor<2xf32>
  %b = onnx.RandomUniform() {shape = [2], seed = 1.0} : () -> tensor<2xf32>
  %dead = onnx.RandomNormal() {shape = [2]} : () -> tensor<2xf32>
  %y = onnx.If(%c) then_branch {
    %0 = onnx.Bernoulli(%a) : (tensor<2xf32>) -> tensor<2xf32>
    ll.yield %0 : tensor<2xf32>
  } else_branch {
    ll.yield %b : tensor<2xf32>
  } : (tensor<i1>) -> tensor<2xf32>
  %z = onnx.If(%c) then_branch {
    %0 = onnx.Bernoulli(%a) : (tensor<2xf32>) -> tensor<2xf32>
    ll.yield %0 : tensor<2xf32>
  } else_branch {
    ll.yield %b : tensor<2xf32>
  } : (tensor<i1>) -> tensor<2xf32>
  func.return %y, %z : tensor<2xf32>, tensor<2xf32>
}

// -----

// Constants and static shapes fold by the ops' rules, and the rest gets its types.
// CHECK-LABEL: @constants(%x: tensor<2x3xf32>) -> tensor<4x6xf32>
// CHECK-NEXT:    %twice = ll.constant tensor<2xi64> = [4, 6]
// CHECK-NEXT:    %zero = ll.constant
// CHECK-NEXT:    %0 = onnx.ReduceMax(%x)
func.func @constants(%x: tensor<2x3xf32>) -> !ll.unknown {
  %shape = onnx.Shape(%x) : (tensor<2x3xf32>) -> !ll.unknown
  %twice = ov.Add(%shape, %shape) : (!ll.unknown, !ll.unknown) -> !ll.unknown
  %zero = onnx.Constant() {value_float = 0.0 : f32} : () -> !ll.unknown
  %0 = onnx.ReduceMax(%x) : (tensor<2x3xf32>) -> !ll.unknown
  %1 = onnx.Add(%0, %zero) : (!ll.unknown, !ll.unknown) -> !ll.unknown
  %y = onnx.Expand(%1, %twice) : (!ll.unknown, !ll.unknown) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// A default that a feed may replace does not fold, and a check that may fail stays.
// CHECK-LABEL: @kept
// CHECK:         onnx.Neg(%w)
// CHECK:         tf.EnsureShape(%x)
func.func @kept(%x: tensor<?xf32>) -> (tensor<1xf32>, tensor<?xf32>) {
  %w = ll.constant {ll.default_of = "w"} tensor<1xf32> = [1.0]
  %y = onnx.Neg(%w) : (tensor<1xf32>) -> tensor<1xf32>
  %z = tf.EnsureShape(%x) {shape = [3]} : (tensor<?xf32>) -> tensor<?xf32>
  func.return %y, %z : tensor<1xf32>, tensor<?xf32>
}

// -----

// Ops that give their operand back go, alone or in pairs. The output keeps its name.
// CHECK-LABEL: @nothing({{.*}}name = "y"
// CHECK-NEXT:    return %x
func.func @nothing(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %axes = ll.constant tensor<1xi64> = [0]
  %order = ll.constant tensor<2xi32> = [1, 0]
  %0 = onnx.Mul(%x, %one) : (tensor<?x3xf32>, tensor<f32>) -> tensor<?x3xf32>
  %1 = onnx.Cast(%0) {to = 1} : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %2 = onnx.Dropout(%1) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %3 = onnx.Unsqueeze(%2, %axes) : (tensor<?x3xf32>, tensor<1xi64>) -> tensor<1x?x3xf32>
  %4 = onnx.Squeeze(%3, %axes) : (tensor<1x?x3xf32>, tensor<1xi64>) -> tensor<?x3xf32>
  %5 = tf.Transpose(%4, %order) : (tensor<?x3xf32>, tensor<2xi32>) -> tensor<3x?xf32>
  %6 = tfl.TRANSPOSE(%5, %order) : (tensor<3x?xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  %7 = ov.Negative(%6) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = ov.Negative(%7) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  func.return %y : tensor<?x3xf32>
}

// -----

// CHECK-LABEL: @merged
// CHECK:         %[[T:.*]] = onnx.Transpose(%x) {perm = [1 : i64, 2 : i64, 0 : i64]}
// CHECK-NEXT:    %[[R:.*]] = onnx.Reshape(%[[T]], %shape)
// CHECK-NEXT:    %y = onnx.Relu(%[[R]])
// CHECK-NEXT:    onnx.Exp(%y)
func.func @merged(%x: tensor<2x3x4xf32>) -> tensor<4x6xf32> {
  %shape = ll.constant tensor<2xi64> = [4, -1]
  %0 = onnx.Transpose(%x) : (tensor<2x3x4xf32>) -> tensor<4x3x2xf32>
  %1 = onnx.Transpose(%0) {perm = [1, 0, 2]} : (tensor<4x3x2xf32>) -> tensor<3x4x2xf32>
  %2 = onnx.Flatten(%1) : (tensor<3x4x2xf32>) -> tensor<3x8xf32>
  %3 = onnx.Reshape(%2, %shape) : (tensor<3x8xf32>, tensor<2xi64>) -> tensor<4x6xf32>
  %y = onnx.Relu(%3) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %4 = onnx.Relu(%y) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  %z = onnx.Exp(%4) : (tensor<4x6xf32>) -> tensor<4x6xf32>
  func.return %z : tensor<4x6xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: error: node "y" (onnx.Add): the input B is missing
func.func @f(%x: tensor<f32>) {
  %y = onnx.Add(%x) : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Add): the input A is missing
func.func @f(%x: tensor<f32>) {
  %none = ll.none
  %y = onnx.Add(%none, %x) : (none, tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Relu): expected at most 1 inputs, got 2
func.func @f(%x: tensor<f32>) {
  %y = onnx.Relu(%x, %x) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: onnx.Relu: the output Y is missing
func.func @f(%x: tensor<f32>) {
  onnx.Relu(%x) : (tensor<f32>) -> ()
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Relu): an input must be a tensor, not f32
func.func @f(%x: f32) {
  %y = onnx.Relu(%x) : (f32) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Elu): the attribute alpha must be a float
func.func @f(%x: tensor<f32>) {
  %y = onnx.Elu(%x) {alpha = 1} : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Transpose): the attribute perm must be a list of integers
func.func @f(%x: tensor<f32>) {
  %y = onnx.Transpose(%x) {perm = [0.5]} : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.Elu): property 'beta' is not defined
func.func @f(%x: tensor<f32>) {
  %y = onnx.Elu(%x) {beta = 1.0} : (tensor<f32>) -> tensor<f32>
  func.return
}

// -----

// CHECK: error: node "y" (onnx.If): expected the subgraphs (then_branch, else_branch)
func.func @f(%c: tensor<i1>) {
  %y = onnx.If(%c) then_branch {
    ll.yield %c : tensor<i1>
  } : (tensor<i1>) -> tensor<i1>
  func.return
}

// -----

// CHECK: invalid.mlir:{{.*}}: error: expected the subgraph then_branch, not else_branch
func.func @f(%c: tensor<i1>) {
  %y = onnx.If(%c) else_branch {
    ll.yield %c : tensor<i1>
  } then_branch {
    ll.yield %c : tensor<i1>
  } : (tensor<i1>) -> tensor<i1>
  func.return
}

// -----

// CHECK: error: {{.*}}onnx.Nothing
func.func @f(%x: tensor<f32>) {
  %y = onnx.Nothing(%x) : (tensor<f32>) -> tensor<f32>
  func.return
}

// RUN: opt-tool %s -p infer-types | filecheck %s

// The ops stay, and get the types that their rules compute.
// CHECK: onnx.MatMul(%x, %w) : {{.*}} -> tensor<?x3xf32>
// CHECK: onnx.Transpose({{.*}}) : (tensor<?x3xf32>) -> tensor<3x?xf32>
func.func @main(%x: tensor<?x4xf32>, %w: tensor<4x3xf32>) -> tensor<*xf32> {
  %p = onnx.MatMul(%x, %w) : (tensor<?x4xf32>, tensor<4x3xf32>) -> tensor<*xf32>
  %y = onnx.Transpose(%p) : (tensor<*xf32>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// RUN: opt-tool %s -p 'convert-onnx-to-linalg{equal_sizes=true}' | filecheck %s
// RUN: opt-tool %s -p 'convert-onnx-to-linalg{general=true}' | filecheck %s --check-prefix GENERAL
// RUN: opt-tool %s -p convert-onnx-to-linalg --signature broadcast --run --input 'x=[1, 2]' --input 'y=[10]' | filecheck %s --check-prefix RESULT

// Dynamic sizes that meet may be assumed to be equal. Otherwise either can be 1.
// CHECK-LABEL: @broadcast
// CHECK:       ll.check {{.*}}assumption
// CHECK:       linalg.generic {{.*}} ins(%x, %y :
// CHECK:         arith.addf
// GENERAL-LABEL: @broadcast
// GENERAL-NOT:   assumption
// GENERAL:       linalg.generic
// GENERAL:         tensor.extract %x
// GENERAL:         tensor.extract %y
// A run falls back to it by itself.
// RESULT: z: tensor<2xf32> = [11.0, 12.0]
func.func @broadcast(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %z = onnx.Add(%x, %y) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  func.return %z : tensor<?xf32>
}

// Arithmetic on shapes leaves no kernel.
// CHECK-LABEL: @shapes
// CHECK-NOT:   linalg.generic
// CHECK:       tensor.reshape %x{{.*}} -> tensor<4x?xf32>
func.func @shapes(%x: tensor<?x4xf32>) -> tensor<*xf32> {
  %order = ll.constant tensor<2xi64> = [1, 0]
  %shape = onnx.Shape(%x) : (tensor<?x4xf32>) -> tensor<2xi64>
  %swapped = onnx.Gather(%shape, %order) : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  %y = onnx.Reshape(%x, %swapped) {allowzero = 1 : i64} : (tensor<?x4xf32>, tensor<2xi64>) -> tensor<*xf32>
  func.return %y : tensor<*xf32>
}

// RUN: opt-tool %s -p stabilize | filecheck %s
// RUN: opt-tool %s -p stabilize --print-debuginfo | filecheck %s --check-prefix LOCATION
// RUN: opt-tool %s --run --input 'x=[[1000, 1000], [0, -30]]' | filecheck %s --check-prefix RESULT

// Node by node, the first row would overflow and the second would come out as 0.
// CHECK-NOT:  onnx.Exp
// CHECK:      %y = onnx.ReduceLogSumExp(%x, %axes) {keepdims = 0 : i64}
// CHECK-NEXT: func.return %y
// LOCATION:   onnx.ReduceLogSumExp{{.*}} loc("sum"("onnx.ReduceSum"))
// RESULT: y: tensor<2xf32> = [1000.69, 9.35762e-14]
func.func @main(%x: tensor<2x2xf32>) -> tensor<2xf32> {
  %axes = ll.constant tensor<1xi64> = [1]
  %e = onnx.Exp(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %s = onnx.ReduceSum(%e, %axes) {keepdims = 0 : i64} : (tensor<2x2xf32>, tensor<1xi64>) -> tensor<2xf32> loc("sum"("onnx.ReduceSum"))
  %y = onnx.Log(%s) : (tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

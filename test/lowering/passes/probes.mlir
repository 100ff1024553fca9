// RUN: opt-tool %s --verify-diagnostics -p convert-onnx-to-linalg | filecheck %s --check-prefix REFUSED
// RUN: opt-tool %s -p 'convert-onnx-to-linalg{probe=true}' | filecheck %s --check-prefix PROBE
// RUN: opt-tool %s -p 'convert-onnx-to-linalg{answers="fast.1.1=int64:1:[1]"}' | filecheck %s --check-prefix ANSWERED
// RUN: opt-tool %s --verify-diagnostics -p 'convert-onnx-to-linalg{answers="fast.1.1=int64:2:[1]"}' | filecheck %s --check-prefix GARBLED
// RUN: opt-tool %s -p convert-onnx-to-linalg,fuse --run --input 'x=[[1, 2, 3], [4, 5, 6]]' --input 'axes=[0]' | filecheck %s --check-prefix RESULT
// RUN: opt-tool %s --check-stages --input 'x=[[1, 2, 3], [4, 5, 6]]' --input 'axes=[1]' | filecheck %s --check-prefix STAGES

// The axes decide the loops, so the conversion needs their value.
// REFUSED:  error: {{.*}}its code depends on a value that only a run can tell
// PROBE:      func.func @main({{.*}}) -> tensor<1xi64>
// PROBE-NEXT:   func.return %axes
// ANSWERED: func.func @main({{.*}}) -> tensor<2xf32>
// GARBLED:  error: "fast.1.1=int64:2:[1]" is not an answer
// RESULT:   y: tensor<3xf32> = [5.0, 7.0, 9.0]
// STAGES:   native agrees exactly
func.func @main(%x: tensor<2x3xf32>, %axes: tensor<1xi64>) -> tensor<?xf32> {
  %y = onnx.ReduceSum(%x, %axes) {keepdims = 0 : i64} : (tensor<2x3xf32>, tensor<1xi64>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// RUN: opt-tool %s --lower-to linalg | filecheck %s
// RUN: opt-tool %s --run --input 'x=[1, 0, 0, 2]' | filecheck %s --check-prefix RESULT
// RUN: opt-tool %s --run --input 'x=[1, 0, 0, 2]' --lower | filecheck %s --check-prefix RESULT
// RUN: opt-tool %s --run --input 'x=[1, 0, 0, 2]' --backend native | filecheck %s --check-prefix RESULT

// The filter is one reduction, for any length of the signal.
// CHECK-NOT: dsp.
// CHECK:     iterator_types = ["parallel", "reduction"]
// RESULT: y: tensor<4xf32> = [0.5, 0.25, 0.0, 1.0]
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %taps = ll.constant tensor<2xf32> = [0.5, 0.25]
  %y = dsp.fir(%x, %taps) : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower | filecheck %s

// CHECK: dsp.fir{{.*}}the input taps is missing
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = dsp.fir(%x) : (tensor<8xf32>) -> tensor<8xf32>
  func.return %y : tensor<8xf32>
}

// -----

// CHECK: dsp.delay{{.*}}cannot delay by -1 samples
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = dsp.delay(%x) {samples = -1} : (tensor<8xf32>) -> tensor<8xf32>
  func.return %y : tensor<8xf32>
}

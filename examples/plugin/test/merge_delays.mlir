// RUN: opt-tool %s -p dsp-merge-delays | filecheck %s
// RUN: opt-tool %s --lower --print-between-passes | filecheck %s
// RUN: xdsl-opt %s -p dsp-merge-delays,infer-types | filecheck %s

// The rewrite runs alone, as a part of the pipeline, and in xdsl-opt beside lowerline's passes.
// CHECK:      func.func @main
// CHECK-NEXT:   dsp.delay(%x) {samples = 3 : i64}
// CHECK-NEXT:   func.return
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %once = dsp.delay(%x) : (tensor<8xf32>) -> tensor<8xf32>
  %y = dsp.delay(%once) {samples = 2} : (tensor<8xf32>) -> tensor<8xf32>
  func.return %y : tensor<8xf32>
}

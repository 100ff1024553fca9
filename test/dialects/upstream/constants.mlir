// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// Constants keep every bit, and a blob stays with its name.
func.func @f() {
  // CHECK: dense<[0xff800000, 0x7fc00001, 1.000000e+00]>
  %a = arith.constant dense<[0xFF800000, 0x7FC00001, 1.0]> : tensor<3xf32>
  // CHECK: dense<[0.000000e+00, -0.000000e+00]>
  %b = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK: dense<0xfc00>
  %c = arith.constant dense<0xFC00> : tensor<300x300xf16>
  // CHECK: dense<(0x7f800000,1.000000e+00)>
  %d = arith.constant dense<(0x7F800000, 1.0)> : tensor<complex<f32>>
  // CHECK: dense<[1, -1]>
  %e = arith.constant dense<"0x01FF"> : tensor<2xi8>
  // CHECK: dense_resource<"fc/weight">
  %f = arith.constant dense_resource<"fc/weight"> : tensor<2xf32>
  // CHECK: dense_resource<__elided__>
  %g = arith.constant dense_resource<__elided__> : tensor<2xf32>
  return
}
// CHECK: "fc/weight": "0x400000000000803F00000040"
{-# dialect_resources: { builtin: { "fc/weight": "0x400000000000803F00000040" } } #-}

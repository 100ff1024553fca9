// RUN: opt-tool %s --split-input-file --verify-diagnostics -p convert-onnx-to-linalg,export-upstream | filecheck %s

// Checks become assertions and small constants stay in their ops; our attributes go.
// CHECK:      func.func @small(%x: tensor<?xf32>) -> tensor<2xf32> {
// CHECK:        cf.assert %{{.*}}, "{{.*}}cannot reshape ? (? elements) to 2 (2 elements)"
// CHECK:        arith.constant dense<[2.000000e+00, 3.000000e+00]> : tensor<2xf32>
// CHECK:        arith.remf
// CHECK-NOT:    ll.
func.func @small(%x: tensor<?xf32>) -> tensor<2xf32> {
  %shape = ll.constant tensor<1xi64> = [2]
  %w = ll.constant tensor<2xf32> = [2.0, 3.0]
  %pair = onnx.Reshape(%x, %shape) : (tensor<?xf32>, tensor<1xi64>) -> tensor<2xf32>
  %y = onnx.Mod(%pair, %w) {fmod = 1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// A large constant is a resource: its alignment, then its bytes.
// CHECK: arith.constant dense_resource<y> : tensor<40xi32>
// CHECK: y: "0x40000000000000000100000002000000
func.func @large() -> tensor<40xi32> {
  %0 = ll.constant tensor<i32> = [0]
  %1 = ll.constant tensor<i32> = [40]
  %2 = ll.constant tensor<i32> = [1]
  %y = onnx.Range(%0, %1, %2) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<40xi32>
  func.return %y : tensor<40xi32>
}

// -----

// Ops get their names, and a batch of one is indexed like any other.
// CHECK: #map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
// CHECK: %conv = linalg.conv_2d_nchw_fchw {{.*}} ins(%x, %w :
// CHECK: %y = linalg.generic {indexing_maps = [#map, #map], {{.*}} ins(%conv :
func.func @named(%x: tensor<1x2x6x6xf32>, %w: tensor<4x2x3x3xf32>) -> tensor<1x4x4x4xf32> {
  %conv = onnx.Conv(%x, %w) : (tensor<1x2x6x6xf32>, tensor<4x2x3x3xf32>) -> tensor<1x4x4x4xf32>
  %y = onnx.Relu(%conv) : (tensor<1x4x4x4xf32>) -> tensor<1x4x4x4xf32>
  func.return %y : tensor<1x4x4x4xf32>
}

// -----

// CHECK: error: {{.*}}(onnx.CumSum): upstream MLIR has no form for ll.scan
func.func @refused(%x: tensor<40xf32>) -> tensor<40xf32> {
  %axis = ll.constant tensor<i64> = [0]
  %y = onnx.CumSum(%x, %axis) : (tensor<40xf32>, tensor<i64>) -> tensor<40xf32>
  func.return %y : tensor<40xf32>
}

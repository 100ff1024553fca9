// RUN: opt-tool %s -p fold | filecheck %s

// CHECK-NOT: linalg.generic
// CHECK:     ll.constant tensor<2xf32> = [-1.0, 2.0]
// CHECK-NOT: linalg.generic
func.func @main() -> tensor<2xf32> {
  %x = ll.constant tensor<2xf32> = [1.0, -2.0]
  %empty = tensor.empty() : tensor<2xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<2xf32>) outs(%empty : tensor<2xf32>) {
  ^bb0(%y_in: f32, %y_out: f32):
    %y_value = arith.negf %y_in : f32
    linalg.yield %y_value : f32
  } -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

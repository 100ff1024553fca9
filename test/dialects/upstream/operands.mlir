// RUN: opt-tool %s --run --input 'a=[1, 2, 3, 9]' | filecheck %s

// Each operand is where upstream has it, and the body of a named op may ask for its index.
// CHECK:      [0.0, 1.0, 2.0, 3.0]
// CHECK-NEXT: [1.0, 1.0, 1.0, 6.0]
// CHECK-NEXT: [1.0, 1.0, 2.0, 6.0]
func.func @main(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %count = linalg.map outs(%a : tensor<4xf32>) () {
    %i = linalg.index 0 : index
    %k = arith.index_cast %i : index to i32
    %f = arith.sitofp %k : i32 to f32
    linalg.yield %f : f32
  }
  %less = linalg.map { arith.subf } ins(%a, %count : tensor<4xf32>, tensor<4xf32>) outs(%a : tensor<4xf32>)
  %clamped = math.clampf %count to [%less, %a] : tensor<4xf32>
  return %count, %less, %clamped : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// RUN: opt-tool %s --run --steps 3 --input 'x=[1, 2]' --input 'x=[10, 20]' --input 'past=[]' \
// RUN:   --carry past=present | filecheck %s
// RUN: opt-tool %s --lower-to linalg -o %t.mlir && filecheck %s --check-prefix SAVED < %t.mlir
// RUN: opt-tool %t.mlir --run --backend native --steps 3 --input 'x=[1, 2]' --input 'x=[10, 20]' \
// RUN:   --input 'past=[]' --carry past=present | filecheck %s
// RUN: opt-tool %s --check-stages --input 'x=[1, 2]' --input 'past=[]' | filecheck %s --check-prefix STAGES

// The variable `total` lasts from step to step, and the last value of `x` stays.
// CHECK:      step 1
// CHECK-NEXT: y: tensor<2xf32> = [101.0, 102.0]
// CHECK-NEXT: present: tensor<2xf32> = [1.0, 2.0]
// CHECK-NEXT: step 2
// CHECK-NEXT: y: tensor<2xf32> = [111.0, 122.0]
// CHECK:      step 3
// CHECK-NEXT: y: tensor<2xf32> = [121.0, 142.0]
// CHECK-NEXT: present: tensor<6xf32> = [1.0, 2.0, 10.0, 20.0, 10.0, 20.0]
// CHECK-NOT:  total
// SAVED: ll.variables
// STAGES: native agrees exactly
func.func @main(%x: tensor<2xf32>, %past: tensor<?xf32>, %total: tensor<2xf32>)
    -> (tensor<2xf32>, tensor<?xf32>, tensor<2xf32>) attributes {
  ll.outputs = [
    {name = "y", type = tensor<2xf32>},
    {name = "present", type = tensor<?xf32>},
    {name = "total", type = tensor<2xf32>}
  ],
  ll.variables = [dense<100.0> : tensor<2xf32>]
} {
  %y = onnx.Add(%total, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %present = onnx.Concat(%past, %x) {axis = 0} : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
  func.return %y, %present, %y : tensor<2xf32>, tensor<?xf32>, tensor<2xf32>
}

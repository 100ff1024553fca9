// RUN: opt-tool %s --run --input 'x=[false, true, true, false, true, false]' | filecheck %s
// RUN: opt-tool %s --run --input 'x=[false, true, true, false, true, false]' --backend interp-loops | filecheck %s
// RUN: opt-tool %s --run --input 'x=[false, true, true, false, true, false]' --backend native | filecheck %s

// The positions fill a result of any size: another thread may change an input once it is counted.
// CHECK: tensor<2xi64> = [1, 2]
// CHECK: tensor<5xi64> = [1, 2, 4, 0, 0]
func.func @main(%x: tensor<6xi1>) -> (tensor<2xi64>, tensor<5xi64>) {
  %short = tensor.empty() : tensor<2xi64>
  %long = tensor.empty() : tensor<5xi64>
  %first = ll.nonzero(%x, %short) : (tensor<6xi1>, tensor<2xi64>) -> tensor<2xi64>
  %all = ll.nonzero(%x, %long) : (tensor<6xi1>, tensor<5xi64>) -> tensor<5xi64>
  func.return %first, %all : tensor<2xi64>, tensor<5xi64>
}

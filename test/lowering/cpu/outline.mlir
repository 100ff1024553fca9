// RUN: opt-tool %s --split-input-file -p 'convert-onnx-to-linalg,fuse{reductions=true},bufferize{reuse=false},outline-kernels{target=avx2}' | filecheck %s

// Equal nests share a kernel, whose name has their kind and extents.
// CHECK:       ll.target = "avx2", ll.stage = "kernels"
// CHECK-LABEL: @equal
// CHECK-COUNT-2: func.call @elementwise_37(
// CHECK:       func.func private @elementwise_37({{.*}} {ll.kernel}
// CHECK-NOT:   func.func private
func.func @equal(%x: tensor<37xf32>, %y: tensor<37xf32>) -> (tensor<37xf32>, tensor<37xf32>) {
  %a = onnx.Neg(%x) : (tensor<37xf32>) -> tensor<37xf32>
  %b = onnx.Neg(%y) : (tensor<37xf32>) -> tensor<37xf32>
  func.return %a, %b : tensor<37xf32>, tensor<37xf32>
}

// -----

// Layers that differ only in their weights share one too.
// CHECK-LABEL: @layers
// CHECK-COUNT-2: func.call @contraction_3x2x2(
// CHECK:       func.func private @contraction_3x2x2({{.*}}: memref<2x2xf32> {ll.constant})
// CHECK-NOT:   func.func private
func.func @layers(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %v = ll.constant tensor<2x2xf32> = [1.0, 2.0, 3.0, 4.0]
  %w = ll.constant tensor<2x2xf32> = [5.0, 6.0, 7.0, 8.0]
  %a = onnx.MatMul(%x, %v) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %y = onnx.MatMul(%a, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  func.return %y : tensor<3x2xf32>
}

// -----

// A dynamic size is an argument.
// CHECK-LABEL: @dynamic
// CHECK:       func.func private @elementwise_Nx8({{.*}}, %size: index)
func.func @dynamic(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = onnx.Neg(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  func.return %y : tensor<?x8xf32>
}

// -----

// Nests that work row by row share a kernel, which owns their temporaries.
// CHECK-LABEL: @rows
// CHECK:       func.call @reduction_
// CHECK-NEXT:  func.return
// CHECK:       %temporary = memref.alloc
// CHECK:       ll.reduction ["max"]
// CHECK:       ll.reduction ["add"]
func.func @rows(%x: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = onnx.Softmax(%x) : (tensor<?x64xf32>) -> tensor<?x64xf32>
  func.return %y : tensor<?x64xf32>
}

// RUN: opt-tool %s --split-input-file -p convert-onnx-to-linalg,fuse | filecheck %s

// AddN is one loop, for any number of inputs.
// CHECK-LABEL: func.func
// CHECK: linalg.generic
// CHECK-COUNT-2: arith.addf
// CHECK-NOT: linalg.generic
func.func @main(%a: tensor<8xf32>, %b: tensor<8xf32>, %c: tensor<8xf32>) -> (!ll.unknown) {
  %y = tf.AddN(%a, %b, %c) : (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// The changes of layout around a convolution leave no loops of their own.
// CHECK-LABEL: func.func
// CHECK: linalg.generic
// CHECK-SAME: "reduction"]} ins(%x,
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.maximumf
// CHECK-NOT: linalg.generic
func.func @main(%x: tensor<1x8x8x2xf32>) -> (!ll.unknown) {
  %w = ll.constant tensor<1x1x2x3xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
  %c = tf.Conv2D(%x, %w) {strides = [1, 1, 1, 1], padding = "VALID"} : (tensor<1x8x8x2xf32>, tensor<1x1x2x3xf32>) -> !ll.unknown
  %y = tf.Relu(%c) : (!ll.unknown) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// Shapes that were computed in int32 become sizes again, and need no check but for overflow.
// CHECK-LABEL: func.func
// CHECK-NOT: {{i32|ll.check.*(cannot|only one|a size of)}}
// CHECK: tensor.reshape
func.func @main(%x: tensor<?x?xf32>) -> (!ll.unknown) {
  %axis = ll.constant tensor<i32> = [0]
  %shape = tf.Shape(%x) : (tensor<?x?xf32>) -> !ll.unknown
  %size = tf.Prod(%shape, %axis) {keep_dims = true} : (!ll.unknown, tensor<i32>) -> !ll.unknown
  %y = tf.Reshape(%x, %size) : (tensor<?x?xf32>, !ll.unknown) -> !ll.unknown
  func.return %y : !ll.unknown
}

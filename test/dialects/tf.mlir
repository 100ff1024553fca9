// RUN: opt-tool %s --print-op-generic | opt-tool | filecheck %s

func.func @attributes(%x: tensor<1x?x?x3xf32>, %w: tensor<3x3x3x8xf32>) -> tensor<1x?x?x8xui8> {
  // CHECK: tf.Conv2D(%x, %w) {strides = [1 : i64, 2 : i64, 2 : i64, 1 : i64], padding = "SAME"}
  %y = tf.Conv2D(%x, %w) {strides = [1, 2, 2, 1], padding = "SAME"} : (tensor<1x?x?x3xf32>, tensor<3x3x3x8xf32>) -> tensor<1x?x?x8xf32>
  // CHECK: tf.Cast(%y) {DstT = ui8, Truncate = false}
  %z = tf.Cast(%y) {DstT = ui8, Truncate = false} : (tensor<1x?x?x8xf32>) -> tensor<1x?x?x8xui8>
  func.return %z : tensor<1x?x?x8xui8>
}

func.func @lists(%x: tensor<2xf32>) -> tensor<f32> {
  // CHECK: tf.AddN(%x, %x, %x)
  %sum = tf.AddN(%x, %x, %x) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  // CHECK: %a, %b = tf.Unpack(%sum) {num = 2 : i64}
  %a, %b = tf.Unpack(%sum) {num = 2} : (tensor<2xf32>) -> (tensor<f32>, tensor<f32>)
  func.return %b : tensor<f32>
}

func.func @subgraphs(%i: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  // CHECK: tf.Case(%i) branches {
  // CHECK: } branches {
  // CHECK:   tf.Custom(%x) {op_type = "Lgamma"}
  %y = tf.Case(%i) branches {
    ll.yield %x : tensor<f32>
  } branches {
    %z = tf.Custom(%x) {op_type = "Lgamma"} : (tensor<f32>) -> tensor<f32>
    ll.yield %z : tensor<f32>
  } : (tensor<i32>) -> tensor<f32>
  func.return %y : tensor<f32>
}

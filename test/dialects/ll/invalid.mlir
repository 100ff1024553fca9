// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: invalid.mlir:5:34: error: tensor<3xf32> needs 3 elements, not 2
func.func @f() {
  %w = ll.constant tensor<3xf32> = [1.0, 2.0]
  func.return
}

// -----

// CHECK: invalid.mlir:13:{{.*}}: error: the weights were left out of this IR
func.func @f() {
  %w = ll.constant tensor<99xf32> = elided
  func.return
}

// -----

// CHECK: error: the elements do not fit the type ui8
func.func @f() {
  %w = ll.constant tensor<1xui8> = [256]
  func.return
}

// -----

// CHECK: error: the elements do not fit the type i32
func.func @f() {
  %w = ll.constant tensor<1xi32> = [1.5]
  func.return
}

// -----

// CHECK: error: a constant needs a static shape, not tensor<?xf32>
func.func @f() {
  %w = ll.constant tensor<?xf32> = []
  func.return
}

// -----

// CHECK: error: node "y" (ll.sort): expected operands of ranks 2, 2
func.func @f(%x: tensor<4xi64>) {
  %y = ll.sort(%x, %x) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  func.return
}

// -----

// CHECK: error: node "y" (ll.nonzero): expected operands of i1 and i64
func.func @f(%x: tensor<4xi64>) {
  %y = ll.nonzero(%x, %x) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  func.return
}

// -----

// CHECK: error: node "y" (ll.scan): expected operands of ranks 3, 3
func.func @f(%x: tensor<4xi64>) {
  %y = ll.scan "add"(%x, %x) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  func.return
}

// -----

// CHECK: error: node "y" (ll.scan): the kind must be one of add, mul, max, min, logaddexp
func.func @f(%x: tensor<1x4x1xf32>) {
  %y = ll.scan "sub"(%x, %x) : (tensor<1x4x1xf32>, tensor<1x4x1xf32>) -> tensor<1x4x1xf32>
  func.return
}

// -----

// CHECK: error: node "y" (ll.scatter): expected operands of ranks 1, 2, 2
func.func @f(%x: tensor<4xi64>) {
  %y = ll.scatter "add"(%x, %x, %x) : (tensor<4xi64>, tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  func.return
}

// -----

// CHECK: error: {{.*}}i1
func.func @f(%x: f32) {
  ll.check %x, "no"
  func.return
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: a combiner must be one of add, mul, max, min, and, or
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["sub"] outs(%y : memref<f32>) reduces [4]
    terms(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: it needs a term and a total for each combiner
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["add", "max"] outs(%y : memref<f32>) reduces [4]
    terms(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: an extent is negative
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["add"] outs(%y : memref<f32>) reduces [-4]
    terms(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: a map must lead from the 1 loops to the axes of its operand
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["add"] outs(%y : memref<f32>) reduces [4]
    terms(%a = %x affine_map<(i, k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: its epilogue must give an output element
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["add"] outs(%y : memref<f32>) reduces [4]
    terms(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield }
  func.return
}

// -----

// CHECK: there is no such loop
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.reduction ["add"] outs(%y : memref<f32>) reduces [4]
    terms(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { %i = ll.index 1 ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: it belongs in a contraction or the like
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  %i = ll.index 0
  func.return
}

// -----

// CHECK: its factors and their sum must have one type
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  ll.contraction outs(%y : memref<f32>) reduces [4]
    lhs(%a = %x affine_map<(k) -> (k)> : memref<4xf32>) { ll.yield %a : f32 }
    rhs() { %k = ll.index 0 ll.yield %k : index }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: it reduces the keys and their features
func.func @f(%y: memref<f32>, %x: memref<4xf32>) {
  %a = arith.constant 1.0 : f32
  ll.attention outs(%y : memref<f32>) reduces [4]
    query() { ll.yield %a : f32 }
    key() { ll.yield %a : f32 }
    score(%dot : f32) { ll.yield %dot : f32 }
    weight(%share : f32, %is_blind : i1) { ll.yield %share : f32 }
    value() { ll.yield %a : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return
}

// -----

// CHECK: a scalar schedule cannot have tile here, only lanes, task
builtin.module attributes {a = #ll.schedule<scalar, tile = [1, 8]>} {}

// -----

// CHECK: a scalar schedule cannot have lanes twice
builtin.module attributes {a = #ll.schedule<scalar, lanes = 8, lanes = 4>} {}

// -----

// CHECK: error: {{.*}}contraction
builtin.module attributes {a = #ll.schedule<fastest>} {}

// -----

// CHECK: error: {{.*}}integer
builtin.module attributes {a = #ll.schedule<scalar, lanes = -8>} {}

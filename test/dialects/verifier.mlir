// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower | filecheck %s

// CHECK: error: node "y" (scf.if): what a branch yields must be (f32), not (i1)
func.func @f(%c: i1) {
  %y = "scf.if"(%c) ({ scf.yield %c : i1 }, { scf.yield %c : i1 }) : (i1) -> f32
  func.return
}

// -----

// CHECK: error: node "y" (tensor.extract): it needs an index for each axis
func.func @f(%x: tensor<2xf32>) {
  %y = "tensor.extract"(%x) : (tensor<2xf32>) -> f32
  func.return
}

// -----

// CHECK: error: node "n" (tensor.dim): there is no axis 1
func.func @f(%x: tensor<?xf32>) {
  %axis = arith.constant 1 : index
  %n = tensor.dim %x, %axis : tensor<?xf32>
  func.return
}

// -----

// CHECK: error: node "y" (memref.cast): its result must be (memref<2xi8>), not (memref<2xf64>)
func.func @f(%x: memref<2xi8>) {
  %y = "memref.cast"(%x) : (memref<2xi8>) -> memref<2xf64>
  func.return
}

// -----

// CHECK: error: node "w" (ll.constant): its value has another type
func.func @f() {
  %w = "ll.constant"() <{value = #ll.array<tensor<1xf32> = [1.0]>}> : () -> memref<99xf32>
  func.return
}

// -----

// CHECK: error: ll.outputs says that "y" is a tensor(double) of 2, but the function has a memref<2xi8>
func.func @f(%x: memref<2xi8>) -> memref<2xi8> attributes {ll.outputs = [{name = "y", type = tensor<2xf64>}]} {
  func.return %x : memref<2xi8>
}

// -----

// CHECK: error: node "y" (arith.addf): arithmetic on bf16 is not supported; convert it to f32 first
module attributes {ll.target = "avx2"} {
  func.func private @f(%x: bf16) {
    %y = arith.addf %x, %x : bf16
    func.return
  }
}

// -----

// CHECK: error: node "y" (arith.extsi): arithmetic on i4 is not supported; convert it to i8 first
module attributes {ll.target = "avx2"} {
  func.func private @f(%x: i4) {
    %y = arith.extsi %x : i4 to i32
    func.return
  }
}

// -----

// CHECK: error: node "y" (vector.reduction): arithmetic on bf16 is not supported
module attributes {ll.target = "avx2"} {
  func.func private @f(%x: vector<4xbf16>) {
    %y = vector.reduction <add>, %x : vector<4xbf16> into bf16
    func.return
  }
}

// -----

// CHECK: error: node "y" (arith.truncf): rounding to f8E8M0FNU is not supported
func.func @f(%x: f32) {
  %y = arith.truncf %x : f32 to f8E8M0FNU
  func.return
}

// -----

// CHECK: error: node "y" (arith.extf): its types are swapped
func.func @f(%x: f32) {
  %y = arith.extf %x : f32 to bf16
  func.return
}

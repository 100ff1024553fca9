// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower

func.func @main(%x: i32) -> i32 {
  // expected-error @+1 {{(llvm.add): it is not supported}}
  %y = llvm.add %x, %x : i32
  return %y : i32
}

// -----

func.func @main(%x: i32) {
  // expected-error @+1 {{vector.print: it is not supported}}
  vector.print %x : i32
  return
}

// -----

func.func @main(%x: memref<2xf32>) {
  // expected-error @+1 {{memref<*xf32> has no rank}}
  %y = memref.cast %x : memref<2xf32> to memref<*xf32>
  return
}

// -----

func.func @main(%x: i32) -> i32 {
  // expected-error @+1 {{@main calls itself}}
  %y = call @main(%x) : (i32) -> i32
  return %y : i32
}

// -----

func.func private @outside(f32) -> f32
func.func @main(%x: f32) -> f32 {
  // expected-error @+1 {{@outside has no body}}
  %y = call @outside(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-error @+1 {{a loop of branches with several entries}}
func.func @main(%c: i1) {
  cf.cond_br %c, ^one, ^other
^one:
  cf.cond_br %c, ^other, ^end
^other:
  cf.br ^one
^end:
  return
}

// -----

// expected-error @+1 {{%y is not defined on every path}}
func.func @main(%c: i1) -> i1 {
  cf.cond_br %c, ^some, ^end
^some:
  %y = arith.xori %c, %c : i1
  cf.br ^end
^end:
  return %y : i1
}

// -----

func.func @main(%x: i32) -> i32 {
  // expected-error @+1 {{(arith.extsi): element type i128 is not supported}}
  %wide = arith.extsi %x : i32 to i128
  %y = arith.trunci %wide : i128 to i32
  return %y : i32
}

// -----

// expected-error @+1 {{it is constant, but the function writes to it}}
memref.global "private" constant @fixed : memref<f32> = dense<1.0>
func.func @main(%x: f32) {
  %fixed = memref.get_global @fixed : memref<f32>
  memref.store %x, %fixed[] : memref<f32>
  return
}

// -----

// expected-error @+1 {{must be in row-major order}}
func.func @main(%x: memref<2xf32, strided<[2]>>) -> memref<2xf32> {
  %y = memref.reinterpret_cast %x to offset: [0], sizes: [2], strides: [1] : memref<2xf32, strided<[2]>> to memref<2xf32>
  return %y : memref<2xf32>
}

// -----

func.func @main(%z: tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>> {
  // expected-error @+1 {{there is no floor of complex64}}
  %y = onnx.Floor(%z) : (tensor<2xcomplex<f32>>) -> tensor<2xcomplex<f32>>
  return %y : tensor<2xcomplex<f32>>
}

// RUN: opt-tool %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<2x3xf32>, %c: tensor<2x2xf32>) {
  // expected-error @+1 {{operand #1 has shape's dimension #0 to be 3, but found 2}}
  %y = linalg.matmul ins(%a, %c : tensor<2x3xf32>, tensor<2x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{linalg.matmul: it takes 2 inputs and one output}}
  %y = linalg.matmul ins(%a : tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi32>) {
  // expected-error @+1 {{exp is not defined on i32}}
  %y = linalg.exp ins(%a : tensor<2xi32>) outs(%a : tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%a: tensor<1x1x1xf32>) {
  // expected-error @+1 {{its strides must be 1 positive number}}
  %y = linalg.conv_1d_nwc_wcf {strides = dense<0> : tensor<1xi64>}
    ins(%a, %a : tensor<1x1x1xf32>, tensor<1x1x1xf32>) outs(%a : tensor<1x1x1xf32>) -> tensor<1x1x1xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xf32>) {
  // expected-error @+1 {{it needs a permutation of 2 axes}}
  %y = linalg.transpose ins(%a : tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) permutation = [1, 1]
  return
}

// -----

func.func @f(%a: tensor<5xf32>, %p: tensor<3x2xf32>) {
  // expected-error @+1 {{it needs a padding_value, since 2 does not divide 5}}
  %y = linalg.pack %a inner_dims_pos = [0] inner_tiles = [2] into %p : tensor<5xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>, %i: tensor<2x1xindex>) {
  // expected-error @+1 {{its slices must be a tensor<2x1x4xf32>, not tensor<2x3xf32>}}
  %y = tensor.gather %a[%i] gather_dims([0]) : (tensor<4x4xf32>, tensor<2x1xindex>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  %y = scf.forall (%i) in (4) shared_outs(%o = %a) -> (tensor<4xf32>) {
    // expected-error @+1 {{it may only insert slices into the loop's shared_outs}}
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %a into %a[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
    }
  }
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{only the rounding mode to_nearest_even is supported}}
  %y = arith.truncf %x upward : f32 to f16
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @+1 {{Destination bit-width must be larger}}
  %y = arith.extsi %x : tensor<2xi32> to tensor<2xi8>
  return
}

// -----

// expected-error @+1 {{tensor<3xi8> needs 3 elements, not 2}}
%a = arith.constant dense<"0x0102"> : tensor<3xi8>

// -----

func.func @f(%x: i32, %m: memref<i32>) {
  // expected-error @+1 {{the kind maximumf does not fit i32}}
  %y = "memref.atomic_rmw"(%x, %m) <{kind = 4 : i64}> : (i32, memref<i32>) -> i32
  return
}

// -----

func.func @f(%x: i32, %m: memref<i32>) {
  // expected-error @+1 {{there is no kind 16}}
  %y = "memref.atomic_rmw"(%x, %m) <{kind = 16 : i64}> : (i32, memref<i32>) -> i32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{the kind maxs does not fit f32}}
  %y = affine.parallel (%i) = (0) to (4) reduce ("maxs") -> f32 {
    affine.yield %x : f32
  }
  return
}

// RUN: opt-tool %s --split-input-file --lower
// test_programs.py runs each, and test/damaged damages them.

// A product in affine loops, written in place.
func.func @main(%a: memref<3x4xf32>, %b: memref<4x2xf32>, %c: memref<3x2xf32>) {
  affine.for %i = 0 to 3 {
    affine.for %j = 0 to 2 {
      affine.for %k = 0 to 4 {
        %x = affine.load %a[%i, %k] : memref<3x4xf32>
        %y = affine.load %b[%k, %j] : memref<4x2xf32>
        %z = affine.load %c[%i, %j] : memref<3x2xf32>
        %r = math.fma %x, %y, %z : f32
        affine.store %r, %c[%i, %j] : memref<3x2xf32>
      }
    }
  }
  func.return
}

// -----

// Maps that reverse and divide, and a call with branches in a body.
#map = affine_map<(d0) -> (-d0 + 5)>
#map1 = affine_map<(d0) -> ((d0 * 5) mod 6)>
#map2 = affine_map<(d0) -> ((d0 - 3) floordiv 2 + 2)>
#map3 = affine_map<(d0) -> ()>
#map4 = affine_map<(d0) -> (d0)>
func.func private @sq(%x: f32) -> f32 {
  %z = arith.constant 0.000000e+00 : f32
  %c = arith.cmpf olt, %x, %z : f32
  cf.cond_br %c, ^a, ^b
^a:
  func.return %z : f32
^b:
  %y = arith.mulf %x, %x : f32
  func.return %y : f32
}
func.func @main(%a: tensor<6xf32>, %s: f32) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) {
  %r = linalg.generic {indexing_maps = [#map, #map1, #map2, #map3, #map4], iterator_types = ["parallel"]} ins(%a, %a, %a, %s : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, f32) outs(%a : tensor<6xf32>) {
  ^bb0(%x: f32, %y: f32, %w: f32, %t: f32, %o: f32):
    %q = func.call @sq(%x) : (f32) -> f32
    %p = arith.addf %q, %y : f32
    %u = math.fma %p, %w, %t : f32
    linalg.yield %u : f32
  } -> tensor<6xf32>
  func.return %r, %r, %a : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>
}

// -----

// Loops that carry a tensor that grows, and that count in i32.
func.func @main(%a: tensor<5xi32>) -> (tensor<5xi32>, tensor<?xi32>, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %e = tensor.empty(%c0) : tensor<?xi32>
  %r, %r_1 = scf.for %i = %c1 to %c5 step %c1 iter_args(%t = %a, %g = %e) -> (tensor<5xi32>, tensor<?xi32>) {
    %p = arith.subi %i, %c1 : index
    %x = tensor.extract %t[%p] : tensor<5xi32>
    %y = tensor.extract %t[%i] : tensor<5xi32>
    %s = arith.addi %x, %y : i32
    %n = tensor.insert %s into %t[%i] : tensor<5xi32>
    %one = tensor.from_elements %s, %x : tensor<2xi32>
    %more = tensor.concat dim(0) %g, %one : (tensor<?xi32>, tensor<2xi32>) -> tensor<?xi32>
    scf.yield %n, %more : tensor<5xi32>, tensor<?xi32>
  }
  %lo = arith.constant -3 : i32
  %hi = arith.constant 7 : i32
  %st = arith.constant 4 : i32
  %sum = scf.for %i_1 = %lo to %hi step %st iter_args(%t_1 = %lo) -> (i32) : i32 {
    %s_1 = arith.muli %t_1, %i_1 : i32
    scf.yield %s_1 : i32
  }
  func.return %r, %r_1, %sum : tensor<5xi32>, tensor<?xi32>, i32
}

// -----

// Loops and tensor ops inside the bodies of other ops.
func.func @main(%a: tensor<4x5xf32>) -> (f32, tensor<4xf32>, tensor<5xf32>, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %z = arith.constant 5.000000e-01 : f32
  %s = scf.parallel (%i, %j) = (%c0, %c1) to (%c4, %c5) step (%c1, %c1) init (%z) -> f32 {
    %x = tensor.extract %a[%i, %j] : tensor<4x5xf32>
    scf.reduce(%x : f32) {
    ^bb0(%l: f32, %r: f32):
      %m = arith.maxnumf %l, %r : f32
      scf.reduce.return %m : f32
    }
  }
  %g = tensor.generate {
  ^bb0(%i_1: index):
    %t = scf.for %j_1 = %c0 to %i_1 step %c1 iter_args(%u = %z) -> (f32) {
      %x_1 = tensor.extract %a[%i_1, %j_1] : tensor<4x5xf32>
      %v = arith.addf %u, %x_1 : f32
      scf.yield %v : f32
    }
    tensor.yield %t : f32
  } : tensor<4xf32>
  %f = tensor.splat %z : tensor<5xf32>
  %m_1 = linalg.reduce { arith.minnumf } ins(%a : tensor<4x5xf32>) outs(%f : tensor<5xf32>) dimensions = [0]
  %h = tensor.generate {
  ^bb0(%i_2: index):
    %row = tensor.extract_slice %a[%i_2, 0] [1, 5] [1, 1] : tensor<4x5xf32> to tensor<5xf32>
    %zz = tensor.from_elements %z : tensor<f32>
    %d = linalg.dot ins(%row, %m_1 : tensor<5xf32>, tensor<5xf32>) outs(%zz : tensor<f32>) -> tensor<f32>
    %x_2 = tensor.extract %d[] : tensor<f32>
    tensor.yield %x_2 : f32
  } : tensor<4xf32>
  func.return %s, %g, %m_1, %h : f32, tensor<4xf32>, tensor<5xf32>, tensor<4xf32>
}

// -----

// Memrefs of i1 and of index, and a fill that converts its value.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
func.func @main(%a: memref<4x5xi1>, %b: memref<4xindex>, %c: memref<?xf16>) -> (memref<4x5xi1>, memref<4xindex>) {
  %t = arith.constant true
  scf.forall (%i, %j) in (4, 5) {
    %x = memref.load %a[%i, %j] : memref<4x5xi1>
    %y = arith.addi %x, %t : i1
    memref.store %y, %a[%i, %j] : memref<4x5xi1>
  }
  linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "reduction"]} ins(%a : memref<4x5xi1>) outs(%b : memref<4xindex>) {
  ^bb0(%x_1: i1, %o: index):
    %j_1 = linalg.index 1 : index
    %s = arith.addi %o, %j_1 : index
    %r = arith.select %x_1, %s, %o : index
    linalg.yield %r : index
  }
  %h = arith.constant 1.000000e-01 : f64
  linalg.fill ins(%h : f64) outs(%c : memref<?xf16>)
  func.return %a, %b : memref<4x5xi1>, memref<4xindex>
}

// -----

// Dynamic and empty shapes.
func.func @main(%a: tensor<?x2x6x6xf32>, %w: tensor<3x2x3x3xf32>, %e: tensor<0x3xf32>) -> (tensor<?x3x?x?xf32>, tensor<0xf32>, tensor<3xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %z = arith.constant 0.000000e+00 : f32
  %n = tensor.dim %a, %c0 : tensor<?x2x6x6xf32>
  %o = tensor.splat %z[%n, %c2, %c2] : tensor<?x3x?x?xf32>
  %y = linalg.conv_2d_nchw_fchw {dilations = dense<[2, 1]> : tensor<2xi64>, strides = dense<[1, 2]> : tensor<2xi64>} ins(%a, %w : tensor<?x2x6x6xf32>, tensor<3x2x3x3xf32>) outs(%o : tensor<?x3x?x?xf32>) -> tensor<?x3x?x?xf32>
  %f = tensor.collapse_shape %e [[0, 1]] : tensor<0x3xf32> into tensor<0xf32>
  %i = arith.constant dense<[1.000000e+00, 2.000000e+00, 3.000000e+00]> : tensor<3xf32>
  %r = linalg.reduce { arith.addf } ins(%e : tensor<0x3xf32>) outs(%i : tensor<3xf32>) dimensions = [0]
  func.return %y, %f, %r : tensor<?x3x?x?xf32>, tensor<0xf32>, tensor<3xf32>
}

// -----

// Arguments that trade places in a loop.
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>, %p: i1) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r, %r_1 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a, %y = %b) -> (memref<4xf32>, memref<4xf32>) {
    linalg.exp ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
    scf.yield %y, %x : memref<4xf32>, memref<4xf32>
  }
  %s = scf.if %p -> (memref<4xf32>) {
    scf.yield %r : memref<4xf32>
  } else {
    %m = memref.alloca() : memref<4xf32>
    memref.copy %a, %m : memref<4xf32> to memref<4xf32>
    scf.yield %m : memref<4xf32>
  }
  %v = memref.load %s[%c1] : memref<4xf32>
  func.return %v : f32
}

// -----

// A global tensor.
ml_program.global private mutable @seed(dense<5> : tensor<i64>) : tensor<i64>
func.func @main(%x: tensor<i64>) -> tensor<i64> {
  %s = ml_program.global_load @seed : tensor<i64>
  %y = arith.addi %s, %x : tensor<i64>
  ml_program.global_store @seed = %y : tensor<i64>
  func.return %y : tensor<i64>
}

// -----

// Views that overlap.
func.func @main(%x: memref<8xf32>) {
  %a = memref.subview %x[0] [6] [1] : memref<8xf32> to memref<6xf32, strided<[1]>>
  %b = memref.subview %x[2] [6] [1] : memref<8xf32> to memref<6xf32, strided<[1], offset: 2>>
  linalg.add ins(%a, %b : memref<6xf32, strided<[1]>>, memref<6xf32, strided<[1], offset: 2>>) outs(%b : memref<6xf32, strided<[1], offset: 2>>)
  %m = memref.expand_shape %x [[0, 1]] output_shape [2, 4] : memref<8xf32> into memref<2x4xf32>
  %r0 = memref.subview %m[0, 0] [1, 4] [1, 1] : memref<2x4xf32> to memref<4xf32, strided<[1]>>
  %r1 = memref.subview %x[1] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2], offset: 1>>
  linalg.mul ins(%r0, %r1 : memref<4xf32, strided<[1]>>, memref<4xf32, strided<[2], offset: 1>>) outs(%r1 : memref<4xf32, strided<[2], offset: 1>>)
  linalg.negf ins(%x : memref<8xf32>) outs(%x : memref<8xf32>)
  func.return
}

// -----

// A product into a transposed view, and a diagonal.
#map = affine_map<(d0) -> (d0, d0)>
func.func @main(%x: memref<4x4xf32>, %y: memref<4x4xf32>) {
  %t = memref.transpose %y (d0, d1) -> (d1, d0) : memref<4x4xf32> to memref<4x4xf32, strided<[1, 4]>>
  linalg.matmul ins(%x, %x : memref<4x4xf32>, memref<4x4xf32>) outs(%t : memref<4x4xf32, strided<[1, 4]>>)
  linalg.transpose ins(%y : memref<4x4xf32>) outs(%x : memref<4x4xf32>) permutation = [1, 0]
  linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%x : memref<4x4xf32>) {
  ^bb0(%o: f32):
    %z = arith.constant -1.000000e+01 : f32
    %c = arith.cmpf ogt, %o, %z : f32
    cf.assert %c, "big"
    %n = math.absf %o : f32
    linalg.yield %n : f32
  }
  func.return
}

// -----

// Ownership, as upstream's deallocation passes write it: a loop frees what it no longer carries.
func.func @main(%a: memref<?xf32>) -> (memref<?xf32>, i1, i1, i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %no = arith.constant false
  %yes = arith.constant true
  %n = memref.dim %a, %c0 : memref<?xf32>
  %last:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%old = %a, %owns = %no) -> (memref<?xf32>, i1) {
    %new = memref.alloc(%n) : memref<?xf32>
    linalg.add ins(%old, %a : memref<?xf32>, memref<?xf32>) outs(%new : memref<?xf32>)
    %odd = arith.index_cast %i : index to i1
    %next = arith.select %odd, %old, %new : memref<?xf32>
    %kept = bufferization.dealloc (%old, %new, %new : memref<?xf32>, memref<?xf32>, memref<?xf32>) if (%owns, %yes, %yes) retain (%next : memref<?xf32>)
    scf.yield %next, %kept : memref<?xf32>, i1
  }
  %part = memref.subview %a[1] [1] [1] : memref<?xf32> to memref<1xf32, strided<[1], offset: 1>>
  %p = memref.extract_aligned_pointer_as_index %a : memref<?xf32> -> index
  %q = memref.extract_aligned_pointer_as_index %part : memref<1xf32, strided<[1], offset: 1>> -> index
  %r = memref.extract_aligned_pointer_as_index %last#0 : memref<?xf32> -> index
  %same = arith.cmpi eq, %p, %q : index
  %other = arith.cmpi eq, %p, %r : index
  return %last#0, %last#1, %same, %other : memref<?xf32>, i1, i1, i1
}

// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// scf and affine in their custom syntax.
// CHECK: #map = affine_map<(d0)[s0] -> (d0 * s0, (d0 - 1) floordiv s0 - d0 * 2)>
#semi = affine_map<(i)[n] -> (i * n, (i - 1) floordiv n - i * 2)>

func.func @f(%a: tensor<4x4xf32>, %row: tensor<1x4xf32>, %m: memref<4x4xf32>, %n: index, %s: f32, %c: i1) {
  // CHECK: %sum, %most = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%s, %s) -> (f32, f32)
  %sum, %most = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%s, %s) -> (f32, f32) {
    // CHECK: scf.reduce(%s, %s : f32, f32) {
    scf.reduce(%s, %s : f32, f32) {
    ^bb0(%x: f32, %y: f32):
      scf.reduce.return %x : f32
    }, {
    ^bb0(%x: f32, %y: f32):
      scf.reduce.return %y : f32
    }
  }
  // CHECK: %all = scf.forall (%k, %l) in (4, %n) shared_outs(%o = %a) -> (tensor<4x4xf32>)
  %all = scf.forall (%k, %l) in (4, %n) shared_outs(%o = %a) -> (tensor<4x4xf32>) {
    scf.forall.in_parallel {
      // CHECK: tensor.parallel_insert_slice %row into %o[%k, 0] [1, 4] [1, 1]
      tensor.parallel_insert_slice %row into %o[%k, 0] [1, 4] [1, 1] : tensor<1x4xf32> into tensor<4x4xf32>
    }
  }
  // CHECK: scf.forall (%odd) = (1) to (%n) step (2)
  scf.forall (%odd) = (1) to (%n) step (2) {
  }
  // CHECK: iter_args(%v = %s) -> (f32)
  %last = scf.for %p = %n to %n step %n iter_args(%v = %s) -> f32 {
    %either = scf.if %c -> f32 { scf.yield %v : f32 } else { scf.yield %s : f32 }
    scf.yield %either : f32
  }
  // CHECK: scf.execute_region
  scf.execute_region {
    // CHECK: cf.cond_br %c weights([1, 2]), ^end, ^end
    cf.cond_br %c weights([1, 2]), ^end, ^end
  ^end:
    // CHECK: scf.yield
    scf.yield
  }
  // CHECK: scf.while
  scf.while : () -> () { scf.condition(%c) } do { scf.yield }
  // CHECK: scf.index_switch %n
  scf.index_switch %n case 1 { scf.yield } default { }
  // CHECK: affine.delinearize_index %n into (2, %n) : index, index
  %d:2 = affine.delinearize_index %n into (2, %n) : index, index
  // CHECK: affine.linearize_index disjoint [%n, %d_1] by (%n, 3)
  %flat = affine.linearize_index disjoint [%n, %d#1] by (%n, 3) : index
  // CHECK: affine.max #map(%flat)[%n]
  %max = affine.max #semi(%flat)[%n]
  // CHECK: %total = affine.parallel (%q, %r) = (0, max(1, %n)) to (min(symbol(%n), 4), 4) step (1, 2) reduce ("addf") -> (f32)
  %total = affine.parallel (%q, %r) = (0, max(1, %n)) to (min(symbol(%n), 4), 4) step (1, 2) reduce ("addf") -> (f32) {
    // CHECK: affine.load %m[%q + symbol(%n), %d_1 - %r]
    %e = affine.load %m[%q + symbol(%n), %d#1 - %r] : memref<4x4xf32>
    affine.yield %e : f32
  }
  // CHECK: affine.if #set(%n)[%n] {
  affine.if affine_set<(i)[n] : (i - n >= 0, i == 0)>(%n)[%n] {
    // CHECK: affine.prefetch %m[%n + 1, 0], read, locality<3>, data
    affine.prefetch %m[%n + 1, 0], read, locality<3>, data : memref<4x4xf32>
  }
  return
}

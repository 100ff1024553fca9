// RUN: opt-tool %s -p schedule | filecheck %s
// RUN: opt-tool %s --run --backend native --input 'x=[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0], [1, 0, 0, -1]]' | filecheck %s --check-prefix RESULT

// One product under many schedules. Each changes the code, and none the result.
// RESULT-COUNT-8: [6.0, 8.0, 10.0, 12.0, 14.0, 16.0], [-18.0, -18.0, -18.0, -18.0, -18.0, -18.0]

// `pack` lays the weights out in panels.
// CHECK: ll.constant memref<1x4x8xf32>
// CHECK: ll.launch @pack

!x = memref<6x4xf32>
!w = memref<4x6xf32>
!out = memref<6x6xf32>
builtin.module attributes {ll.target = "avx2", ll.stage = "kernels"} {
  func.func @main(%x: !x) -> (!out, !out, !out, !out, !out, !out, !out, !out) {
    %w = ll.constant !w = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0, 16.0, 17.0, 18.0, 19.0, 20.0, 21.0, 22.0, 23.0]
    %tile = memref.alloc() : !out
    func.call @tile(%tile, %x, %w) : (!out, !x, !w) -> ()
    %lanes = memref.alloc() : !out
    func.call @lanes(%lanes, %x, %w) : (!out, !x, !w) -> ()
    %tails = memref.alloc() : !out
    func.call @tails(%tails, %x, %w) : (!out, !x, !w) -> ()
    %unroll = memref.alloc() : !out
    func.call @unroll(%unroll, %x, %w) : (!out, !x, !w) -> ()
    %pack = memref.alloc() : !out
    func.call @pack(%pack, %x, %w) : (!out, !x, !w) -> ()
    %stream_bytes = memref.alloc() : !out
    func.call @stream_bytes(%stream_bytes, %x, %w) : (!out, !x, !w) -> ()
    %reduction = memref.alloc() : !out
    func.call @reduction(%reduction, %x, %w) : (!out, !x, !w) -> ()
    %parallel = memref.alloc() : !out
    func.call @parallel(%parallel, %x, %w) : (!out, !x, !w) -> ()
    func.return %tile, %lanes, %tails, %unroll, %pack, %stream_bytes, %reduction, %parallel : !out, !out, !out, !out, !out, !out, !out, !out
  }

  // A tile has a sum for each of its rows and vectors.
  // CHECK-LABEL: func.func private @tile
  // CHECK:       scf.for {{.*}} -> (vector<4xf32>, vector<4xf32>, vector<4xf32>) {
  // CHECK-COUNT-3: vector.fma
  // CHECK-NOT:   vector.fma
  func.func private @tile(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 4, tile = [3, 4]>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // The width of the vectors is the schedule's, whatever the target has.
  // CHECK-LABEL: func.func private @lanes
  // CHECK:       vector.fma {{.*}} : vector<2xf32>
  func.func private @lanes(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 2, tile = [3, 2]>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // Each tail is a further tile, for the last rows.
  // CHECK-LABEL: func.func private @tails
  // CHECK-COUNT-6: vector.fma
  // CHECK-NOT:   vector.fma
  func.func private @tails(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 4, tile = [4, 4], tails = [2]>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // A sum of at most `unroll` steps has no loop.
  // CHECK-LABEL: func.func private @unroll
  // CHECK-COUNT-12: vector.fma
  // CHECK-NOT:   vector.fma
  func.func private @unroll(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 4, tile = [3, 4], unroll = 4>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // Packed panels are padded, so they need no masks.
  // CHECK-LABEL: func.func private @pack
  // CHECK-NOT:   vector.maskedload
  // CHECK:       vector.fma
  func.func private @pack(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 8, tile = [3, 8], pack>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // Streaming panels are prefetched.
  // CHECK-LABEL: func.func private @stream_bytes
  // CHECK:       ll.prefetch
  func.func private @stream_bytes(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<contraction, lanes = 2, tile = [3, 2], pack, stream_bytes = 64>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // Other strategies suit a contraction too: vectors along the sum...
  // CHECK-LABEL: func.func private @reduction
  // CHECK:       vector.reduction <add>
  func.func private @reduction(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<reduction, lanes = 4>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }

  // ...or along the output, with no register tile.
  // CHECK-LABEL: func.func private @parallel
  // CHECK-NOT:   vector.reduction
  // CHECK:       vector<2xf32>
  func.func private @parallel(%y: !out, %x: !x, %w: !w {ll.constant}) attributes {ll.kernel} {
    ll.contraction outs(%y : !out) reduces [4] {schedule = #ll.schedule<parallel, lanes = 2, tile = [1, 2]>}
      lhs(%a = %x affine_map<(i, j, k) -> (i, k)> : !x) { ll.yield %a : f32 }
      rhs(%b = %w affine_map<(i, j, k) -> (k, j)> : !w) { ll.yield %b : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
}

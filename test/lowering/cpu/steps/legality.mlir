// RUN: opt-tool %s --split-input-file --verify-diagnostics -p schedule | filecheck %s

// An error names the kernel, the schedule and the reason. test_legality.py has every reason.

// CHECK: @sum: #ll.schedule<reduction, lanes = 3> is impossible: lanes must be one of 2, 4, 8,
builtin.module attributes {ll.target = "avx2", ll.stage = "kernels"} {
  func.func @main(%y: memref<f32>, %x: memref<64xf32>) {
    func.call @sum(%y, %x) : (memref<f32>, memref<64xf32>) -> ()
    func.return
  }
  func.func private @sum(%y: memref<f32>, %x: memref<64xf32>) attributes {ll.kernel} {
    ll.reduction ["add"] outs(%y : memref<f32>) reduces [64] {schedule = #ll.schedule<reduction, lanes = 3>}
      terms(%a = %x affine_map<(k) -> (k)> : memref<64xf32>) { ll.yield %a : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
}

// -----

// CHECK: is impossible: the output is not contiguous along any loop
builtin.module attributes {ll.target = "avx2", ll.stage = "kernels"} {
  func.func @main(%y: memref<f32>, %x: memref<64xf32>) {
    func.call @sum(%y, %x) : (memref<f32>, memref<64xf32>) -> ()
    func.return
  }
  func.func private @sum(%y: memref<f32>, %x: memref<64xf32>) attributes {ll.kernel} {
    ll.reduction ["add"] outs(%y : memref<f32>) reduces [64] {schedule = #ll.schedule<parallel, lanes = 8, tile = [1, 8]>}
      terms(%a = %x affine_map<(k) -> (k)> : memref<64xf32>) { ll.yield %a : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
}

// -----

// CHECK: @sum: a ll.reduction has no schedule: run choose-schedules first
builtin.module attributes {ll.target = "avx2", ll.stage = "kernels"} {
  func.func @main(%y: memref<f32>, %x: memref<64xf32>) {
    func.call @sum(%y, %x) : (memref<f32>, memref<64xf32>) -> ()
    func.return
  }
  func.func private @sum(%y: memref<f32>, %x: memref<64xf32>) attributes {ll.kernel} {
    ll.reduction ["add"] outs(%y : memref<f32>) reduces [64]
      terms(%a = %x affine_map<(k) -> (k)> : memref<64xf32>) { ll.yield %a : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
}

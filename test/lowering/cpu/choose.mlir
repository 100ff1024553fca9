// RUN: opt-tool %s -p choose-schedules | filecheck %s
// RUN: opt-tool %s -p choose-schedules,linalg-to-loops | filecheck %s --check-prefix LOOPS

// An op without a schedule gets one, for the module's target. One that is written stays.
// CHECK-LABEL: func.func private @open
// CHECK:       #ll.schedule<reduction, lanes = 4,
// CHECK-LABEL: func.func private @settled
// CHECK:       #ll.schedule<scalar, lanes = 2>

// Inlining the kernels leads back to the loops stage.
// LOOPS-NOT:     ll.stage
// LOOPS-COUNT-2: arith.addf
// LOOPS-NOT:     func.func private
builtin.module attributes {ll.target = "neon", ll.stage = "kernels"} {
  func.func @main(%x: memref<64xf32>) -> (memref<f32>, memref<f32>) {
    %a = memref.alloc() : memref<f32>
    %b = memref.alloc() : memref<f32>
    func.call @open(%a, %x) : (memref<f32>, memref<64xf32>) -> ()
    func.call @settled(%b, %x) : (memref<f32>, memref<64xf32>) -> ()
    func.return %a, %b : memref<f32>, memref<f32>
  }
  func.func private @open(%y: memref<f32>, %x: memref<64xf32>) attributes {ll.kernel} {
    ll.reduction ["add"] outs(%y : memref<f32>) reduces [64]
      terms(%a = %x affine_map<(k) -> (k)> : memref<64xf32>) { ll.yield %a : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
  func.func private @settled(%y: memref<f32>, %x: memref<64xf32>) attributes {ll.kernel} {
    ll.reduction ["add"] outs(%y : memref<f32>) reduces [64] {schedule = #ll.schedule<scalar, lanes = 2>}
      terms(%a = %x affine_map<(k) -> (k)> : memref<64xf32>) { ll.yield %a : f32 }
      epilogue(%sum : f32) { ll.yield %sum : f32 }
    func.return
  }
}

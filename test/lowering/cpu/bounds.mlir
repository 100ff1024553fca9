// RUN: opt-tool %s -p insert-bounds-checks | filecheck %s
// RUN: opt-tool %s -p insert-bounds-checks -o %t.mlir
// RUN: opt-tool %t.mlir --run --backend native --input 'x=[1, 2, 3]' | filecheck %s --check-prefix RESULT
// RUN: not opt-tool %t.mlir --run --backend native --input 'x=[1, 2]' 2>&1 | filecheck %s --check-prefix SHORT

// RESULT: [-1.0, -2.0, -3.0]
// SHORT: the IR reads outside a buffer

builtin.module attributes {ll.target = "sse"} {
  // New memory is cleared, and a launch passes on the offset and the limits of each memref.
  // CHECK-LABEL: func.func @main
  // CHECK:       %y = memref.alloc() {ll.zeroed}
  // CHECK:       ll.launch @negate(%x, %y, {{.*}} : (memref<?xf32>, memref<3xf32>, index, index, index, index, index, index)
  func.func @main(%x: memref<?xf32>) -> memref<3xf32> {
    %three = arith.constant 3 : index
    %y = memref.alloc() : memref<3xf32>
    ll.launch @negate(%x, %y) tasks %three cost %three : (memref<?xf32>, memref<3xf32>)
    func.return %y : memref<3xf32>
  }

  // Accesses that are linear in a loop's index are tested before it.
  // CHECK-LABEL: func.func private @negate
  // CHECK:       ll.check {{.*}}, "the IR reads outside a buffer"
  // CHECK:       ll.check {{.*}}, "the IR writes outside a buffer
  // CHECK-NEXT:  scf.for
  // CHECK-NEXT:    memref.load
  // CHECK-NEXT:    arith.negf
  // CHECK-NEXT:    memref.store
  func.func private @negate(%begin: index, %end: index, %thread: index, %x: memref<?xf32>, %y: memref<?xf32>) {
    %one = arith.constant 1 : index
    scf.for %i = %begin to %end step %one {
      %v = memref.load %x[%i] : memref<?xf32>
      %w = arith.negf %v : f32
      memref.store %w, %y[%i] : memref<?xf32>
    }

    // Others are tested where they are, and a loop that no buffer ends lets Ctrl-C end it.
    // CHECK:      scf.for
    // CHECK-NEXT:   ll.poll
    // CHECK:        ll.check
    // CHECK-NEXT:   memref.load
    scf.for %i = %begin to %end step %one {
      %half = arith.shrui %i, %one : index
      %v = memref.load %x[%half] : memref<?xf32>
    }
    func.return
  }
}

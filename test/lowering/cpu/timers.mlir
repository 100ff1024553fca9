// RUN: opt-tool %s -p insert-timers | filecheck %s
// RUN: opt-tool %s -p insert-timers -o %t.mlir
// RUN: opt-tool %t.mlir --run --backend native --input 'x=[1, 2]' | filecheck %s --check-prefix RESULT

// CHECK-LABEL: func.func @main({{.*}}) -> (memref<2xf32>, memref<?x3xindex>)
// CHECK:       %[[START:.*]] = ll.clock
// CHECK-NEXT:  ll.launch @nothing
// CHECK-NEXT:  %[[END:.*]] = ll.clock
// CHECK:       memref.store %[[START]]
// CHECK-NEXT:  memref.store %[[END]]

// A row for each launch that runs.
// RESULT: timers: tensor<3x3xi64>

builtin.module attributes {ll.target = "sse"} {
  func.func @main(%x: memref<2xf32>) -> memref<2xf32> {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %three = arith.constant 3 : index
    scf.for %i = %zero to %three step %one {
      ll.launch @nothing(%x) tasks %one cost %one : (memref<2xf32>)
    }
    func.return %x : memref<2xf32>
  }

  func.func private @nothing(%begin: index, %end: index, %thread: index, %x: memref<?xf32>) {
    func.return
  }
}

// RUN: opt-tool %s --lower-to loops | filecheck %s --check-prefix LOOPS
// RUN: opt-tool %s --cpu avx2 --lower-to kernels -o %t.mlir && filecheck %s < %t.mlir
// RUN: opt-tool %t.mlir --lower-to vector | filecheck %s --check-prefix VECTOR
// RUN: opt-tool %s --run --input 'next=[1, 2, 3, 3]' --input 'counts=[0, 2, 99]' | filecheck %s --check-prefix RESULT
// RUN: opt-tool %t.mlir --run --backend native --input 'next=[1, 2, 3, 3]' --input 'counts=[0, 2, 99]' | filecheck %s --check-prefix RESULT
// RUN: sed 's/tile = .1, 2./tile = [2, 3]/; s/block = 1/block = 2/' %t.mlir > %t.edited.mlir
// RUN: opt-tool %t.edited.mlir --run --backend native --input 'next=[1, 2, 3, 3]' --input 'counts=[0, 2, 99]' | filecheck %s --check-prefix RESULT
// RUN: not opt-tool %t.mlir --run --backend native --input 'next=[1, 7, 3, 3]' --input 'counts=[0, 2, 99]' 2>&1 | filecheck %s --check-prefix OUTSIDE
// RUN: sed 's/<walk, [^>]*/<parallel, lanes = 8, tile = [1, 8]/' %t.mlir > %t.edited.mlir
// RUN: not opt-tool %t.edited.mlir --lower-to vector 2>&1 | filecheck %s --check-prefix VECTORS

// A loop that only carries an i64 stays inside its nest.
// LOOPS:       scf.parallel
// LOOPS:         scf.for
// LOOPS:         memref.store

// The walks that have one count share a loop, which ends early once they all stand still.
// CHECK:       #ll.schedule<walk, lanes = 8, tile = [1, 2], settle = {{[0-9]+}}, block = 1>
// VECTOR:      scf.while
// VECTOR:        scf.for {{.*}} -> (i64, i64)
// VECTOR:        arith.xori

// RESULT:      {{\[}}[0, 1], [2, 3], [3, 3]]
// OUTSIDE:     reads outside a buffer
// VECTORS:     an op with an scf.for needs a walk or a scalar schedule
func.func @main(%next: tensor<4xi64>, %counts: tensor<3xi64>) -> tensor<3x2xi64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : tensor<3x2xi64>
  %ends = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%counts : tensor<3xi64>) outs(%empty : tensor<3x2xi64>) {
  ^bb0(%count: i64, %out: i64):
    %j = linalg.index 1 : index
    %start = arith.index_cast %j : index to i64
    %steps = arith.index_cast %count : i64 to index
    %end = scf.for %step = %c0 to %steps step %c1 iter_args(%node = %start) -> (i64) {
      %at = arith.index_cast %node : i64 to index
      %child = tensor.extract %next[%at] : tensor<4xi64>
      scf.yield %child : i64
    }
    linalg.yield %end : i64
  } -> tensor<3x2xi64>
  func.return %ends : tensor<3x2xi64>
}

// RUN: opt-tool %s -p linalg-to-loops | filecheck %s

// CHECK-NOT: linalg.generic
// CHECK:     scf.parallel
// CHECK:       = scf.parallel ({{.*}}) init
// CHECK:         memref.load %x
// CHECK:         scf.reduce
// CHECK:       memref.store {{.*}}, %sums
func.func @main(%x: memref<4x8xf32>, %sums: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<4x8xf32>) outs(%sums : memref<4xf32>) {
  ^bb0(%term: f32, %total: f32):
    %sum = arith.addf %total, %term : f32
    linalg.yield %sum : f32
  }
  func.return
}

// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// CHECK-LABEL: @types
// CHECK-SAME:  !ll.unknown
// CHECK-SAME:  !ll.optional<!ll.sequence<tensor<?x!ll.string>>>
// CHECK-SAME:  !ll.map<i64, tensor<f32>>
func.func @types(%a: !ll.unknown, %b: !ll.optional<!ll.sequence<tensor<?x!ll.string>>>, %c: !ll.map<i64, tensor<f32>>) {
  func.return
}

// CHECK-LABEL: @constants
// CHECK-NEXT:  ll.constant tensor<2x2xf32> = [inf, -inf, nan, -0.0]
// CHECK-NEXT:  ll.constant {ll.names = ["w:0"]} tensor<ui64> = [18446744073709551615]
// CHECK-NEXT:  ll.constant memref<2xi1> = [true, false]
// CHECK-NEXT:  ll.constant tensor<2x!ll.string> = ["", "\C3\A9"]
// CHECK-NEXT:  ll.constant tensor<0x3xbf16> = []
// CHECK-NEXT:  ll.constant tensor<2xi8> = [1, -1]
func.func @constants() {
  %a = ll.constant tensor<2x2xf32> = [inf, -inf, nan, -0.0]
  %b = ll.constant {ll.names = ["w:0"]} tensor<ui64> = [18446744073709551615]
  %c = ll.constant memref<2xi1> = [true, false]
  %d = ll.constant tensor<2x!ll.string> = ["", "é"]
  %e = ll.constant tensor<0x3xbf16> = []
  %f = ll.constant tensor<2xi8> = base64 "Af8="
  func.return
}

// CHECK-LABEL: @scalars
// CHECK-NEXT:  ll.check %c, "plain"
// CHECK-NEXT:  ll.check assumption %c, "{} is not {}"(%n, %n : index, index)
// CHECK-NEXT:  ll.remf %x, %x : f32
func.func @scalars(%c: i1, %n: index, %x: f32) {
  ll.check %c, "plain"
  ll.check assumption %c, "{} is not {}"(%n, %n : index, index)
  %r = ll.remf %x, %x : f32
  func.return
}

// CHECK-LABEL: @structured
// CHECK-NEXT:  ll.sort(%m, %m) : (tensor<2x4xi64>, tensor<2x4xi64>) -> tensor<2x4xi64>
// CHECK-NEXT:  ll.scan "max"(%b, %b) : (memref<1x?x1xf32>, memref<1x?x1xf32>) -> ()
// CHECK-NEXT:  ll.scatter "replace"(%v, %m, %m)
// CHECK-NEXT:  ll.host "lower" ["string"] to ["string"] {locale = "C"}(%v) : (tensor<2xi64>) -> tensor<?xi64>
func.func @structured(%v: tensor<2xi64>, %m: tensor<2x4xi64>, %b: memref<1x?x1xf32>) {
  %order = ll.sort(%m, %m) : (tensor<2x4xi64>, tensor<2x4xi64>) -> tensor<2x4xi64>
  ll.scan "max"(%b, %b) : (memref<1x?x1xf32>, memref<1x?x1xf32>) -> ()
  %s = ll.scatter "replace"(%v, %m, %m) : (tensor<2xi64>, tensor<2x4xi64>, tensor<2x4xi64>) -> tensor<2x4xi64>
  %h = ll.host "lower" ["string"] to ["string"] {locale = "C"}(%v) : (tensor<2xi64>) -> tensor<?xi64>
  func.return
}

// CHECK-LABEL: @buffers
// CHECK-NEXT:  ll.view %b[%n]{{ ?}}(%n) : memref<?xf32> to memref<?x2xf32>
// CHECK-NEXT:  ll.gather(%b, %at, %mask) : (memref<?xf32>, vector<4xindex>, vector<4xi1>) -> vector<4xf32>
// CHECK-NEXT:  ll.launch @kernel(%b) tasks %n cost %n : (memref<?xf32>)
// CHECK-NEXT:  ll.dot "us" %i, %i, %i : vector<4xi32>
// CHECK-NEXT:  ll.zeros : memref<?xf32>
// CHECK-NEXT:  ll.prefetch %b[%n] : memref<?xf32>
func.func @buffers(%i: vector<4xi32>, %b: memref<?xf32>, %n: index, %at: vector<4xindex>, %mask: vector<4xi1>) {
  %v = ll.view %b[%n](%n) : memref<?xf32> to memref<?x2xf32>
  %g = ll.gather(%b, %at, %mask) : (memref<?xf32>, vector<4xindex>, vector<4xi1>) -> vector<4xf32>
  ll.launch @kernel(%b) tasks %n cost %n : (memref<?xf32>)
  %d = ll.dot "us" %i, %i, %i : vector<4xi32>
  %z = ll.zeros : memref<?xf32>
  ll.prefetch %b[%n] : memref<?xf32>
  func.return
}

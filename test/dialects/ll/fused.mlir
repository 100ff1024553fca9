// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s
// RUN: opt-tool %s --signature contraction --run --input 'x=[[1, 2], [3, 4]]' --input 'w=[1, 10]' | filecheck %s --check-prefix PRODUCT
// RUN: opt-tool %s --signature reduction --run --backend native --input 'x=[3, 9, 4]' | filecheck %s --check-prefix REDUCED
// RUN: opt-tool %s --signature attention --run --input 'q=[0]' --input 'k=[[1], [2]]' --input 'v=[2, 4]' | filecheck %s --check-prefix ATTENDED

// CHECK:       #map = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-NEXT:  #map1 = affine_map<(d0, d1) -> (d1)>
// CHECK-LABEL: @contraction
// CHECK:       ll.contraction outs(%empty : tensor<2xf32>) reduces [2]
// CHECK-NEXT:    lhs(%a = %x at #map : tensor<2x2xf32>) {
// CHECK:         rhs(%b = %w at #map1 : tensor<2xi8>) {
// CHECK-NEXT:      arith.sitofp
// CHECK:         epilogue(%sum : f32) {
// PRODUCT: [-21.0, -43.0]
func.func @contraction(%x: tensor<2x2xf32>, %w: tensor<2xi8>) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %y = ll.contraction outs(%empty : tensor<2xf32>) reduces [2]
    lhs(%a = %x affine_map<(i, k) -> (i, k)> : tensor<2x2xf32>) { ll.yield %a : f32 }
    rhs(%b = %w affine_map<(i, k) -> (k)> : tensor<2xi8>) {
      %wide = arith.sitofp %b : i8 to f32
      ll.yield %wide : f32
    }
    epilogue(%sum : f32) {
      %negated = arith.negf %sum : f32
      ll.yield %negated : f32
    }
  func.return %y : tensor<2xf32>
}

// CHECK-LABEL: @reduction
// CHECK:       ll.reduction ["max", "min"] outs(%empty : tensor<f32>) reduces [%n]
// CHECK-NEXT:    terms() {
// CHECK-NEXT:      ll.index 0
// CHECK:         epilogue(%top : f32, %bottom : f32) {
// REDUCED: = 6.0
func.func @reduction(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant 0 : index
  %n = tensor.dim %x, %zero : tensor<?xf32>
  %empty = tensor.empty() : tensor<f32>
  %y = ll.reduction ["max", "min"] outs(%empty : tensor<f32>) reduces [%n]
    terms() {
      %k = ll.index 0
      %a = tensor.extract %x[%k] : tensor<?xf32>
      ll.yield %a, %a : f32, f32
    }
    epilogue(%top : f32, %bottom : f32) {
      %spread = arith.subf %top, %bottom : f32
      ll.yield %spread : f32
    }
  func.return %y : tensor<f32>
}

// CHECK-LABEL: @attention
// CHECK:       ll.attention outs(%empty : tensor<f32>) reduces [2, 1]
// CHECK:         score(%dot : f32) {
// CHECK:         weight(%share : f32, %is_blind : i1) {
// ATTENDED: = 3.0
func.func @attention(%q: tensor<1xf32>, %k: tensor<2x1xf32>, %v: tensor<2xf32>) -> tensor<f32> {
  %empty = tensor.empty() : tensor<f32>
  %y = ll.attention outs(%empty : tensor<f32>) reduces [2, 1]
    query(%a = %q affine_map<(key, feature) -> (feature)> : tensor<1xf32>) { ll.yield %a : f32 }
    key(%b = %k affine_map<(key, feature) -> (key, feature)> : tensor<2x1xf32>) { ll.yield %b : f32 }
    score(%dot : f32) { ll.yield %dot : f32 }
    weight(%share : f32, %is_blind : i1) { ll.yield %share : f32 }
    value(%c = %v affine_map<(key, feature) -> (key)> : tensor<2xf32>) { ll.yield %c : f32 }
    epilogue(%sum : f32) { ll.yield %sum : f32 }
  func.return %y : tensor<f32>
}

// Settings print in one order, and defaults not at all.
// CHECK-LABEL: @schedules
// CHECK-SAME:  a = #ll.schedule<contraction, lanes = 8, tile = [6, 16], pack, dot = us>
// CHECK-SAME:  b = #ll.schedule<winograd, rows = 2, product = <scalar, task = 4>>
func.func @schedules() attributes {
  a = #ll.schedule<contraction, dot = us, pack = true, widen = false, tile = [6, 16], lanes = 8, unroll = 1>,
  b = #ll.schedule<winograd, product = <scalar, task = 4>, rows = 2>
} {
  func.return
}

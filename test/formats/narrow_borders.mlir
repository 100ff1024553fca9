// RUN: opt-tool %s --run --backend interp --input 'x=[1.5, -2]' --input 'q=[3, -4]' | filecheck %s
// RUN: opt-tool %s --run --backend native --input 'x=[1.5, -2]' --input 'q=[3, -4]' | filecheck %s

// At the onnx stage of format version 1, a narrow tensor became one of integers for other ops.
// CHECK: y: tensor<2xbf16> = [-2.0, 1.5]
// CHECK: r: tensor<2xi4> = [-4, 3]
#reversed = affine_map<(i) -> (1 - i)>
#same = affine_map<(i) -> (i)>
func.func @main(%x: tensor<2xbf16>, %q: tensor<2xi4>) -> (tensor<2xbf16>, tensor<2xi4>) {
  %0 = builtin.unrealized_conversion_cast %x : tensor<2xbf16> to tensor<2xi16>
  %1 = builtin.unrealized_conversion_cast %q : tensor<2xi4> to tensor<2xi8>
  %2, %3 = linalg.generic {indexing_maps = [#reversed, #reversed, #same, #same], iterator_types = ["parallel"]}
      ins(%0, %1 : tensor<2xi16>, tensor<2xi8>) outs(%0, %1 : tensor<2xi16>, tensor<2xi8>) {
  ^bb0(%a: i16, %b: i8, %c: i16, %d: i8):
    linalg.yield %a, %b : i16, i8
  } -> (tensor<2xi16>, tensor<2xi8>)
  %y = builtin.unrealized_conversion_cast %2 : tensor<2xi16> to tensor<2xbf16>
  %r = builtin.unrealized_conversion_cast %3 : tensor<2xi8> to tensor<2xi4>
  func.return %y, %r : tensor<2xbf16>, tensor<2xi4>
}

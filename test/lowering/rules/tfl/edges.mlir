// RUN: opt-tool %s --split-input-file --run | filecheck %s

// The expected values are those of LiteRT's reference kernels.

// A cast saturates, and NaN goes to the top.
// CHECK: bytes: tensor<4xui8> = [0, 7, 255, 255]
// CHECK: words: tensor<4xi32> = [-3, 7, 2147483647, 2147483647]
func.func @main() -> (tensor<4xui8>, tensor<4xi32>) {
  %x = ll.constant tensor<4xf32> = [-3.5, 7.9, 1.0e+10, nan]
  %bytes = tfl.CAST(%x) {out_type = ui8} : (tensor<4xf32>) -> tensor<4xui8>
  %words = tfl.CAST(%x) {out_type = i32} : (tensor<4xf32>) -> tensor<4xi32>
  func.return %bytes, %words : tensor<4xui8>, tensor<4xi32>
}

// -----

// A sum is clipped to the finite floats. MAXIMUM takes its second operand for NaN, and searches
// rank NaN last.
// CHECK: sum: tensor<3xf32> = [nan, -3.40282e+38, 2.0]
// CHECK: larger: tensor<3xf32> = [1.0, 1.0, 1.0]
// CHECK: best: tensor<i32> = 2
// CHECK: order: tensor<3xi32> = [2, 1, 0]
func.func @main() -> (tensor<3xf32>, tensor<3xf32>, tensor<i32>, tensor<3xi32>) {
  %x = ll.constant tensor<3xf32> = [nan, -inf, 1.0]
  %one = ll.constant tensor<f32> = [1.0]
  %axis = ll.constant tensor<i32> = [0]
  %k = ll.constant tensor<i32> = [3]
  %sum = tfl.ADD(%x, %one) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %larger = tfl.MAXIMUM(%x, %one) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %best = tfl.ARG_MAX(%x, %axis) : (tensor<3xf32>, tensor<i32>) -> tensor<i32>
  %values, %order = tfl.TOPK_V2(%x, %k) : (tensor<3xf32>, tensor<i32>) -> (tensor<3xf32>, tensor<3xi32>)
  func.return %sum, %larger, %best, %order : tensor<3xf32>, tensor<3xf32>, tensor<i32>, tensor<3xi32>
}

// -----

// A range adds its step again and again, so this one stops growing.
// CHECK: gain: tensor<5xf32> = [0.0, 1.0, 1.0, 1.0, 1.0]
func.func @main() -> tensor<5xf32> {
  %start = ll.constant tensor<f32> = [16777215.0]
  %limit = ll.constant tensor<f32> = [16777220.0]
  %step = ll.constant tensor<f32> = [1.0]
  %y = tfl.RANGE(%start, %limit, %step) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<5xf32>
  %gain = tfl.SUB(%y, %start) : (tensor<5xf32>, tensor<f32>) -> tensor<5xf32>
  func.return %gain : tensor<5xf32>
}

// -----

// An offset counts from the place that a negative start stands for.
// CHECK: y: tensor<2xi32> = [2, 3]
func.func @main() -> tensor<2xi32> {
  %x = ll.constant tensor<3xi32> = [1, 2, 3]
  %begin = ll.constant tensor<1xi32> = [-2]
  %length = ll.constant tensor<1xi32> = [2]
  %stride = ll.constant tensor<1xi32> = [1]
  %y = tfl.STRIDED_SLICE(%x, %begin, %length, %stride) {offset = true} : (tensor<3xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  func.return %y : tensor<2xi32>
}

// -----

// The output's type decides what a product and a lookup do.
// CHECK{LITERAL}: product: tensor<1x1xi32> = [[10000]]
// CHECK{LITERAL}: row: tensor<1x2xf32> = [[0.5, -28.0]]
func.func @main() -> (tensor<1x1xi32>, tensor<1x2xf32>) {
  %x = ll.constant tensor<1x1xi8> = [100]
  %first = ll.constant tensor<1xi32> = [0]
  %table = ll.constant tensor<1x2xui8> = [1, 200]
  %product = tfl.BATCH_MATMUL(%x, %x) {out_type = i32} : (tensor<1x1xi8>, tensor<1x1xi8>) -> tensor<1x1xi32>
  %row = tfl.EMBEDDING_LOOKUP(%first, %table) {
    out_type = f32, input_quantization = [{}, {scale = 0.5}]
  } : (tensor<1xi32>, tensor<1x2xui8>) -> tensor<1x2xf32>
  func.return %product, %row : tensor<1x1xi32>, tensor<1x2xf32>
}

// -----

// With scales that are powers of two, each term is rounded before the sum: 2 - 0.5 becomes 1.
// CHECK: y: tensor<1xi16> = [1]
func.func @main() -> tensor<1xi16> {
  %x = ll.constant tensor<1xi16> = [2]
  %half = ll.constant tensor<1xi16> = [-1]
  %y = tfl.ADD(%x, %half) {
    pot_scale_int16 = true,
    input_quantization = [{scale = 1.0}, {scale = 0.5}],
    output_quantization = [{scale = 1.0, type = i16}]
  } : (tensor<1xi16>, tensor<1xi16>) -> tensor<1xi16>
  func.return %y : tensor<1xi16>
}

// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to vector | filecheck %s --check-prefix VECTOR
// RUN: opt-tool %s --split-input-file --cpu avx512 --lower-to kernels | filecheck %s --check-prefix WIDE
// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels --no-optimize | filecheck %s --check-prefix PLAIN

// PLAIN:     #ll.schedule<contraction
// PLAIN-NOT: pack

// A tile fills the registers, and weights become panels at compile time.
// CHECK-LABEL:  @weights
// CHECK:        #ll.schedule<contraction, lanes = 8, tile = [6, 16], pack>
// WIDE-LABEL:   @weights
// WIDE:         #ll.schedule<contraction, lanes = 16, tile = [6, 64],
// VECTOR-LABEL: @weights
// VECTOR:       ll.constant memref<8x7x16xf32>
// VECTOR:       ll.launch
// VECTOR-NOT:   ll.launch
func.func @weights(%x: tensor<24x7xf32>) -> tensor<24x128xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [897.0]
  %shape = ll.constant tensor<2xi64> = [7, 128]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<896xf32>
  %wave = onnx.Sin(%ramp) : (tensor<896xf32>) -> tensor<896xf32>
  %w = onnx.Reshape(%wave, %shape) : (tensor<896xf32>, tensor<2xi64>) -> tensor<7x128xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<24x7xf32>, tensor<7x128xf32>) -> tensor<24x128xf32>
  func.return %y : tensor<24x128xf32>
}

// -----

// A single row does not pay for a copy.
// CHECK-LABEL:  @one_row
// CHECK:        #ll.schedule<contraction, lanes = 8, tile = [1,
// CHECK-NOT:    pack
// VECTOR-LABEL: @one_row
func.func @one_row(%x: tensor<1x7xf32>, %w: tensor<7x100xf32>) -> tensor<1x100xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<1x7xf32>, tensor<7x100xf32>) -> tensor<1x100xf32>
  func.return %y : tensor<1x100xf32>
}

// -----

// Many rows do, if those of the other factor are far apart. A launch of its own packs it.
// CHECK-LABEL:  @far_rows
// CHECK:        #ll.schedule<contraction, {{.*}}pack
// VECTOR-LABEL: @far_rows
// VECTOR:       ll.launch @contraction_{{.*}}_pack(
// VECTOR:       ll.launch @contraction_
func.func @far_rows(%x: tensor<48x16xf32>, %w: tensor<16x1024xf32>) -> tensor<48x1024xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<48x16xf32>, tensor<16x1024xf32>) -> tensor<48x1024xf32>
  func.return %y : tensor<48x1024xf32>
}

// -----

// The last rows get a lower tile.
// CHECK-LABEL:  @remainder
// CHECK:        tile = [5, 16], tails = [3]>
func.func @remainder(%x: tensor<13x8xf32>, %w: tensor<8x16xf32>) -> tensor<13x16xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<13x8xf32>, tensor<8x16xf32>) -> tensor<13x16xf32>
  func.return %y : tensor<13x16xf32>
}

// -----

// Columns that fill three vectors get a tile that takes all of the registers.
// CHECK-LABEL:  @three_vectors
// CHECK:        tile = [4, 24]>
func.func @three_vectors(%x: tensor<16x8xf32>, %w: tensor<8x48xf32>) -> tensor<16x48xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<16x8xf32>, tensor<8x48xf32>) -> tensor<16x48xf32>
  func.return %y : tensor<16x48xf32>
}

// -----

// With any number of rows, there are several tails.
// CHECK-LABEL:  @dynamic
// CHECK:        tile = [6, 16], tails = [4, 2, 1]>
func.func @dynamic(%x: tensor<?x8xf32>, %w: tensor<8x16xf32>) -> tensor<?x16xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<?x8xf32>, tensor<8x16xf32>) -> tensor<?x16xf32>
  func.return %y : tensor<?x16xf32>
}

// -----

// The polynomials of two rows take turns.
// CHECK-LABEL:  @polynomial
// CHECK:        tile = [6, 16], interleave = 4>
// VECTOR-LABEL: @polynomial
// VECTOR:       arith.divf
// VECTOR-NEXT:  arith.divf
// VECTOR-NEXT:  arith.divf
// VECTOR-NEXT:  arith.divf
func.func @polynomial(%x: tensor<12x8xf32>, %w: tensor<8x16xf32>) -> tensor<12x16xf32> {
  %p = onnx.MatMul(%x, %w) : (tensor<12x8xf32>, tensor<8x16xf32>) -> tensor<12x16xf32>
  %y = onnx.Tanh(%p) : (tensor<12x16xf32>) -> tensor<12x16xf32>
  func.return %y : tensor<12x16xf32>
}

// -----

// Panels that do not fit the cache stream past blocks of rows. A long sum hides a prefetch.
// CHECK-LABEL:  @large
// CHECK:        prefetch, stream_bytes =
// VECTOR-LABEL: @large
// VECTOR:       ll.prefetch write
func.func @large(%x: tensor<96x512xf32>, %w: tensor<512x256xf32>) -> tensor<96x256xf32> {
  %y = onnx.MatMul(%x, %w) : (tensor<96x512xf32>, tensor<512x256xf32>) -> tensor<96x256xf32>
  func.return %y : tensor<96x256xf32>
}

// -----

// A convolution is a contraction over its channels and taps.
// CHECK-LABEL:  @convolution
// CHECK:        ll.contraction {{.*}} reduces [3, 3, 3] {schedule = #ll.schedule<contraction,
// VECTOR-LABEL: @convolution
// VECTOR:       vector.fma
func.func @convolution(%x: tensor<1x3x18x18xf32>) -> tensor<1x16x16x16xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [433.0]
  %shape = ll.constant tensor<4xi64> = [16, 3, 3, 3]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<432xf32>
  %wave = onnx.Sin(%ramp) : (tensor<432xf32>) -> tensor<432xf32>
  %w = onnx.Reshape(%wave, %shape) : (tensor<432xf32>, tensor<4xi64>) -> tensor<16x3x3x3xf32>
  %y = onnx.Conv(%x, %w) : (tensor<1x3x18x18xf32>, tensor<16x3x3x3xf32>) -> tensor<1x16x16x16xf32>
  func.return %y : tensor<1x16x16x16xf32>
}

// -----

// float16 weights stay narrow: the tile widens what it loads.
// CHECK-LABEL:  @halves
// CHECK:        #ll.schedule<contraction, {{.*}}pack>
// VECTOR-LABEL: @halves
// VECTOR:       ll.constant memref<{{.*}}xf16>
// VECTOR:       arith.extf {{.*}} : vector<8xf16> to vector<8xf32>
func.func @halves(%x: tensor<24x8xf32>) -> tensor<24x32xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [8, 32]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %wave = onnx.Sin(%ramp) : (tensor<256xf32>) -> tensor<256xf32>
  %v = onnx.Reshape(%wave, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<8x32xf32>
  %h = onnx.Cast(%v) {to = 10} : (tensor<8x32xf32>) -> tensor<8x32xf16>
  %w = onnx.Cast(%h) {to = 1} : (tensor<8x32xf16>) -> tensor<8x32xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<24x8xf32>, tensor<8x32xf32>) -> tensor<24x32xf32>
  func.return %y : tensor<24x32xf32>
}

// -----

// Weights with a scale are decoded in the tile, if it is the only one to read them.
// CHECK-LABEL:  @few_rows
// CHECK:        #ll.schedule<contraction, {{.*}}pack>
// VECTOR-LABEL: @few_rows
// VECTOR:       ll.constant memref<{{.*}}xi8>
func.func @few_rows(%x: tensor<1x8xf32>) -> tensor<1x32xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [8, 32]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %v = onnx.Reshape(%ramp, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<8x32xf32>
  %q = onnx.Cast(%v) {to = 3} : (tensor<8x32xf32>) -> tensor<8x32xi8>
  %scale = ll.constant tensor<f32> = [0.5]
  %w = onnx.DequantizeLinear(%q, %scale) : (tensor<8x32xi8>, tensor<f32>) -> tensor<8x32xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<1x8xf32>, tensor<8x32xf32>) -> tensor<1x32xf32>
  func.return %y : tensor<1x32xf32>
}

// -----

// For many rows, so few are decoded once, as they are packed.
// CHECK-LABEL:  @many_rows
// CHECK:        #ll.schedule<contraction, {{.*}}pack, widen>
// VECTOR-LABEL: @many_rows
// VECTOR-NOT:   xi8>
func.func @many_rows(%x: tensor<48x8xf32>) -> tensor<48x32xf32> {
  %one = ll.constant tensor<f32> = [1.0]
  %end = ll.constant tensor<f32> = [257.0]
  %shape = ll.constant tensor<2xi64> = [8, 32]
  %ramp = onnx.Range(%one, %end, %one) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<256xf32>
  %v = onnx.Reshape(%ramp, %shape) : (tensor<256xf32>, tensor<2xi64>) -> tensor<8x32xf32>
  %q = onnx.Cast(%v) {to = 3} : (tensor<8x32xf32>) -> tensor<8x32xi8>
  %scale = ll.constant tensor<f32> = [0.5]
  %w = onnx.DequantizeLinear(%q, %scale) : (tensor<8x32xi8>, tensor<f32>) -> tensor<8x32xf32>
  %y = onnx.MatMul(%x, %w) : (tensor<48x8xf32>, tensor<8x32xf32>) -> tensor<48x32xf32>
  func.return %y : tensor<48x32xf32>
}

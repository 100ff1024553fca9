// RUN: opt-tool %s --split-input-file --run | filecheck %s
// RUN: opt-tool %s --split-input-file --check-stages

// CHECK: product: tensor<2xcomplex<f32>> = [(25.0, 0.0), (4.0, 0.0)]
// CHECK: size: tensor<2xf32> = [5.0, 2.0]
// CHECK: turn: tensor<2xf32> = [0.927{{.*}}, -1.570{{.*}}]
// CHECK: swapped: tensor<2xcomplex<f32>> = [(4.0, 3.0), (-2.0, 0.0)]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %z = ll.constant tensor<2xcomplex<f32>> = [(3.0, 4.0), (0.0, -2.0)]
  %mirrored = tf.Conj(%z) : (tensor<2xcomplex<f32>>) -> !ll.unknown
  %product = tf.Mul(%z, %mirrored) : (tensor<2xcomplex<f32>>, !ll.unknown) -> !ll.unknown
  %size = tf.ComplexAbs(%z) : (tensor<2xcomplex<f32>>) -> !ll.unknown
  %turn = tf.Angle(%z) : (tensor<2xcomplex<f32>>) -> !ll.unknown
  %re = tf.Real(%z) : (tensor<2xcomplex<f32>>) -> !ll.unknown
  %im = tf.Imag(%z) : (tensor<2xcomplex<f32>>) -> !ll.unknown
  %swapped = tf.Complex(%im, %re) : (!ll.unknown, !ll.unknown) -> !ll.unknown
  func.return %product, %size, %turn, %swapped : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// A real transform crops its input, and keeps half of the bins.
// CHECK: bins: tensor<3xcomplex<f32>> = [(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0)]
// CHECK: back: tensor<4xf32> = [1.0, 2.0, 3.0, 4.0]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<5xf32> = [1.0, 2.0, 3.0, 4.0, 5.0]
  %length = ll.constant tensor<1xi32> = [4]
  %bins = tf.RFFT(%x, %length) : (tensor<5xf32>, tensor<1xi32>) -> !ll.unknown
  %back = tf.IRFFT(%bins, %length) : (!ll.unknown, tensor<1xi32>) -> !ll.unknown
  func.return %bins, %back : !ll.unknown, !ll.unknown
}

// -----

// CHECK: bins: tensor<2x2xcomplex<f32>> = {{\[\[}}(4.0, 6.0), (4.0, -6.0)], [(-2.0, -2.0), (-2.0, 2.0)]]
// CHECK: rows: tensor<2x2xcomplex<f32>> = {{\[\[}}(4.0, 0.0), (0.0, 6.0)], [(-2.0, 0.0), (0.0, -2.0)]]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %z = ll.constant tensor<2x2xcomplex<f32>> = [(1.0, 0.0), (0.0, 2.0), (3.0, 0.0), (0.0, 4.0)]
  %bins = tf.FFT2D(%z) : (tensor<2x2xcomplex<f32>>) -> !ll.unknown
  %rows = tf.IFFT(%bins) : (!ll.unknown) -> !ll.unknown
  func.return %bins, %rows : !ll.unknown, !ll.unknown
}

// -----

// A Hann window of 4 is [0, 0.5, 1, 0.5]. Silence gives the logarithm of 1e-12 in each channel.
// CHECK{LITERAL}: power: tensor<1x1x3xf32> = [[[2.25, 1.25, 0.25]]]
// CHECK{LITERAL}: cepstrum: tensor<1x1x1xf32> = [[[-55.262]]]
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<4x1xf32> = [1.0, 1.0, 1.0, 0.0]
  %silence = ll.constant tensor<1x1x3xf32> = [0.0, 0.0, 0.0]
  %rate = ll.constant tensor<i32> = [8000]
  %power = tf.AudioSpectrogram(%x) {window_size = 4, stride = 1, magnitude_squared = 1} : (tensor<4x1xf32>) -> !ll.unknown
  %cepstrum = tf.Mfcc(%silence, %rate) {filterbank_channel_count = 2, dct_coefficient_count = 1} : (tensor<1x1x3xf32>, tensor<i32>) -> !ll.unknown
  func.return %power, %cepstrum : !ll.unknown, !ll.unknown
}

// -----

// The file has one sample, 0x4000, at 100 Hz.
// CHECK{LITERAL}: audio: tensor<2x2xf32> = [[0.5, 0.5], [0.0, 0.0]]
// CHECK: rate: tensor<i32> = 100
func.func @main() -> (!ll.unknown, !ll.unknown) {
  %file = ll.constant tensor<!ll.string> = ["RIFF&\00\00\00WAVEfmt \10\00\00\00\01\00\01\00d\00\00\00\00\00\00\00\02\00\10\00data\02\00\00\00\00@"]
  %audio, %rate = tf.DecodeWav(%file) {desired_channels = 2, desired_samples = 2} : (tensor<!ll.string>) -> (!ll.unknown, !ll.unknown)
  func.return %audio, %rate : !ll.unknown, !ll.unknown
}

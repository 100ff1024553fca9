// RUN: opt-tool %s --split-input-file --cpu avx2 --lower-to kernels | filecheck %s

// Blocks of queries go past blocks of keys. With no mask there is nothing to skip.
// CHECK-LABEL: @plain
// CHECK:       #ll.schedule<attention, lanes = 8, tile = [6, 16], interleave = 6, block = 512, min_tasks = 16, keys = 256>
func.func @plain(%x: tensor<1x2x1024x16xf32>) -> tensor<1x2x1024x16xf32> {
  %y = onnx.Attention(%x, %x, %x) : (tensor<1x2x1024x16xf32>, tensor<1x2x1024x16xf32>, tensor<1x2x1024x16xf32>) -> tensor<1x2x1024x16xf32>
  func.return %y : tensor<1x2x1024x16xf32>
}

// -----

// Keys that lie 1,024 bytes apart are packed. Queries that are as many as the keys need
// no code for decoding.
// CHECK-LABEL: @causal
// CHECK:       #ll.schedule<attention, {{.*}}, pack, {{.*}}, skip = 48>
func.func @causal(%x: tensor<1x?x256xf32>) -> tensor<1x?x256xf32> {
  %y = onnx.Attention(%x, %x, %x) {is_causal = 1 : i64, kv_num_heads = 4 : i64, q_num_heads = 4 : i64}
    : (tensor<1x?x256xf32>, tensor<1x?x256xf32>, tensor<1x?x256xf32>) -> tensor<1x?x256xf32>
  func.return %y : tensor<1x?x256xf32>
}

// -----

// The three heads of a group are the rows of a tile, and nothing copies their keys.
// CHECK-LABEL: @grouped
// CHECK-COUNT-1: func.call
// CHECK-NOT:   func.call
// CHECK:       #ll.schedule<attention, {{.*}}, decode = 4, decode_tile = [3, 24]>
func.func @grouped(%q: tensor<1x6x?x64xf32>, %k: tensor<1x2x?x64xf32>) -> tensor<1x6x?x64xf32> {
  %y = onnx.Attention(%q, %k, %k) : (tensor<1x6x?x64xf32>, tensor<1x2x?x64xf32>, tensor<1x2x?x64xf32>) -> tensor<1x6x?x64xf32>
  func.return %y : tensor<1x6x?x64xf32>
}

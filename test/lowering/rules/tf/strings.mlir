// RUN: opt-tool %s --split-input-file --run | filecheck %s

// Strings are bytes, unless an encoding or a unit says otherwise.
// CHECK: lower: tensor<2x!ll.string> = [" Éa ", "b"]
// CHECK: upper: tensor<2x!ll.string> = [" ÉA ", "B"]
// CHECK: bare: tensor<2x!ll.string> = ["Éa", "b"]
// CHECK: bytes: tensor<2xi32> = [5, 1]
// CHECK: cut: tensor<2x!ll.string> = ["É", ""]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x!ll.string> = [" Éa ", "b"]
  %one = ll.constant tensor<i32> = [1]
  %lower = tf.StringLower(%x) : (tensor<2x!ll.string>) -> !ll.unknown
  %upper = tf.StringUpper(%x) {encoding = "utf-8"} : (tensor<2x!ll.string>) -> !ll.unknown
  %bare = tf.StringStrip(%x) : (tensor<2x!ll.string>) -> !ll.unknown
  %bytes = tf.StringLength(%x) : (tensor<2x!ll.string>) -> !ll.unknown
  %cut = tf.Substr(%x, %one, %one) {unit = "UTF8_CHAR"}
      : (tensor<2x!ll.string>, tensor<i32>, tensor<i32>) -> !ll.unknown
  func.return %lower, %upper, %bare, %bytes, %cut : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The axis that is listed first is joined first.
// CHECK{LITERAL}: columns: tensor<1x2x!ll.string> = [["ac", "bd"]]
// CHECK: all: tensor<!ll.string> = "acbd"
// CHECK{LITERAL}: each: tensor<2x2x!ll.string> = [["a-!", "b-!"], ["c-!", "d-!"]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x2x!ll.string> = ["a", "b", "c", "d"]
  %axes = ll.constant tensor<2xi32> = [0, 1]
  %mark = ll.constant tensor<!ll.string> = ["!"]
  %ids = ll.constant tensor<2xi32> = [0, 0]
  %one = ll.constant tensor<i32> = [1]
  %columns = tf.UnsortedSegmentJoin(%x, %ids, %one)
      : (tensor<2x2x!ll.string>, tensor<2xi32>, tensor<i32>) -> !ll.unknown
  %all = tf.ReduceJoin(%x, %axes) : (tensor<2x2x!ll.string>, tensor<2xi32>) -> !ll.unknown
  %each = tf.StringJoin(%x, %mark) {separator = "-"}
      : (tensor<2x2x!ll.string>, tensor<!ll.string>) -> !ll.unknown
  func.return %columns, %all, %each : !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// An empty match does not count where another has just ended.
// CHECK: replaced: tensor<1x!ll.string> = ["-b-c-"]
// CHECK: fixed: tensor<1x!ll.string> = ["c"]
// CHECK: matches: tensor<1xi1> = [false]
// CHECK: begins: tensor<1xi1> = [true]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x!ll.string> = ["baac"]
  %old = ll.constant tensor<!ll.string> = ["a*"]
  %new = ll.constant tensor<!ll.string> = ["-"]
  %replaced = tf.RegexReplace(%x, %old, %new)
      : (tensor<1x!ll.string>, tensor<!ll.string>, tensor<!ll.string>) -> !ll.unknown
  %fixed = tf.StaticRegexReplace(%x) {pattern = "[ab]", rewrite = ""}
      : (tensor<1x!ll.string>) -> !ll.unknown
  %matches = tf.RegexFullMatch(%x, %old) : (tensor<1x!ll.string>, tensor<!ll.string>) -> !ll.unknown
  %begins = tf.StaticRegexFullMatch(%x) {pattern = "b.*"} : (tensor<1x!ll.string>) -> !ll.unknown
  func.return %replaced, %fixed, %matches, %begins : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// Between text, numbers and bytes.
// CHECK: numbers: tensor<2xi32> = [12, -3]
// CHECK: text: tensor<1x!ll.string> = ["0.50"]
// CHECK: line: tensor<!ll.string> = "y: [0.5]"
// CHECK: encoded: tensor<2x!ll.string> = ["MTI", "LTM"]
// CHECK: decoded: tensor<!ll.string> = "a"
// CHECK{LITERAL}: raw: tensor<2x2xui8> = [[49, 50], [45, 51]]
// CHECK{LITERAL}: padded: tensor<2x2xi16> = [[12849, 0], [13101, 0]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x!ll.string> = ["12", "-3"]
  %y = ll.constant tensor<1xf32> = [0.5]
  %code = ll.constant tensor<!ll.string> = ["YQ"]
  %four = ll.constant tensor<i32> = [4]
  %numbers = tf.StringToNumber(%x) {out_type = i32} : (tensor<2x!ll.string>) -> !ll.unknown
  %text = tf.AsString(%y) {precision = 2} : (tensor<1xf32>) -> !ll.unknown
  %line = tf.StringFormat(%y) {template = "y: %s"} : (tensor<1xf32>) -> !ll.unknown
  %encoded = tf.EncodeBase64(%x) : (tensor<2x!ll.string>) -> !ll.unknown
  %decoded = tf.DecodeBase64(%code) : (tensor<!ll.string>) -> !ll.unknown
  %raw = tf.DecodeRaw(%x) {out_type = ui8} : (tensor<2x!ll.string>) -> !ll.unknown
  %padded = tf.DecodePaddedRaw(%x, %four) {out_type = i16}
      : (tensor<2x!ll.string>, tensor<i32>) -> !ll.unknown
  func.return %numbers, %text, %line, %encoded, %decoded, %raw, %padded : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// Tokens come as a sparse matrix.
// CHECK{LITERAL}: at: tensor<3x2xi64> = [[0, 0], [0, 1], [1, 0]]
// CHECK: words: tensor<3x!ll.string> = ["a", "b", "c"]
// CHECK: shape: tensor<2xi64> = [2, 2]
// CHECK: fields: tensor<4x!ll.string> = ["a", "", "b", "c"]
// CHECK: pairs: tensor<3x!ll.string> = ["<+a  b", "a  b+c", "c+>"]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x!ll.string> = ["a  b", "c"]
  %blanks = ll.constant tensor<!ll.string> = [""]
  %space = ll.constant tensor<!ll.string> = [" "]
  %splits = ll.constant tensor<2xi64> = [0, 2]
  %at, %words, %shape = tf.StringSplitV2(%x, %blanks)
      : (tensor<2x!ll.string>, tensor<!ll.string>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %0, %fields, %1 = tf.StringSplit(%x, %space) {skip_empty = false}
      : (tensor<2x!ll.string>, tensor<!ll.string>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %pairs, %2 = tf.StringNGrams(%x, %splits) {separator = "+", ngram_widths = [2], left_pad = "<", right_pad = ">", pad_width = -1, preserve_short_sequences = false}
      : (tensor<2x!ll.string>, tensor<2xi64>) -> (!ll.unknown, !ll.unknown)
  func.return %at, %words, %shape, %fields, %pairs : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// A byte that is no UTF-8 is replaced.
// CHECK: points: tensor<3xi32> = [233, 65533, 97]
// CHECK: offsets: tensor<3xi64> = [0, 2, 3]
// CHECK: text: tensor<1x!ll.string> = ["é?"]
// CHECK: clean: tensor<1x!ll.string> = ["éa"]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x!ll.string> = ["é\FFa"]
  %codes = ll.constant tensor<2xi32> = [233, -1]
  %splits = ll.constant tensor<2xi64> = [0, 2]
  %0, %points, %offsets = tf.UnicodeDecodeWithOffsets(%x) {input_encoding = "UTF-8"}
      : (tensor<1x!ll.string>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %text = tf.UnicodeEncode(%codes, %splits) {output_encoding = "UTF-8", replacement_char = 63}
      : (tensor<2xi32>, tensor<2xi64>) -> !ll.unknown
  %clean = tf.UnicodeTranscode(%x) {input_encoding = "UTF-8", output_encoding = "UTF-8", errors = "ignore"}
      : (tensor<1x!ll.string>) -> !ll.unknown
  func.return %points, %offsets, %text, %clean : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The hashes are TensorFlow's.
// CHECK: fast: tensor<2xi64> = [151, 254]
// CHECK: strong: tensor<2xi64> = [274, 926]
// CHECK: old: tensor<2xi64> = [941, 232]
// CHECK{LITERAL}: print: tensor<2x8xui8> = [[135, 32, 107, 50, 30, 124, 200, 213], [206, 130, 74, 168, 212, 165, 50, 59]]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<2x!ll.string> = ["Hello", "TensorFlow"]
  %method = ll.constant tensor<!ll.string> = ["farmhash64"]
  %fast = tf.StringToHashBucketFast(%x) {num_buckets = 1000} : (tensor<2x!ll.string>) -> !ll.unknown
  %strong = tf.StringToHashBucketStrong(%x) {num_buckets = 1000, key = [1, 2]}
      : (tensor<2x!ll.string>) -> !ll.unknown
  %old = tf.StringToHashBucket(%x) {num_buckets = 1000} : (tensor<2x!ll.string>) -> !ll.unknown
  %print = tf.Fingerprint(%x, %method) : (tensor<2x!ll.string>, tensor<!ll.string>) -> !ll.unknown
  func.return %fast, %strong, %old, %print : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// In a cross, the last column varies fastest.
// CHECK: joined: tensor<4x!ll.string> = ["a+1", "a+2", "b+1", "b+2"]
// CHECK: hashed: tensor<4xi64> = [77, 40, 52, 93]
// CHECK: named: tensor<4x!ll.string> = ["a_X_1", "a_X_2", "b_X_1", "b_X_2"]
// CHECK: rows: tensor<2xi64> = [0, 4]
func.func @main() -> (!ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown) {
  %x = ll.constant tensor<1x2x!ll.string> = ["a", "b"]
  %y = ll.constant tensor<1x2xi64> = [1, 2]
  %sep = ll.constant tensor<!ll.string> = ["+"]
  %0, %joined, %1 = tf.SparseCrossV2(%x, %y, %sep)
      : (tensor<1x2x!ll.string>, tensor<1x2xi64>, tensor<!ll.string>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %2, %hashed, %3 = tf.SparseCross(%x, %y) {hashed_output = true, num_buckets = 100, hash_key = 7, out_type = i64, internal_type = i64}
      : (tensor<1x2x!ll.string>, tensor<1x2xi64>) -> (!ll.unknown, !ll.unknown, !ll.unknown)
  %named, %rows = tf.RaggedCross(%x, %y) {input_order = "DD", hashed_output = false, num_buckets = 0, hash_key = 0, out_values_type = !ll.string, out_row_splits_type = i64}
      : (tensor<1x2x!ll.string>, tensor<1x2xi64>) -> (!ll.unknown, !ll.unknown)
  func.return %joined, %hashed, %named, %rows : !ll.unknown, !ll.unknown, !ll.unknown, !ll.unknown
}

// -----

// The first record has n = [5, 6]. The second is empty, and takes the default.
// CHECK{LITERAL}: n: tensor<2x2xi64> = [[5, 6], [0, -1]]
func.func @main() -> (!ll.unknown) {
  %records = ll.constant tensor<2x!ll.string> = ["\0A\0D\0A\0B\0A\01n\12\06\1A\04\0A\02\05\06", ""]
  %none = ll.constant tensor<0x!ll.string> = []
  %keys = ll.constant tensor<1x!ll.string> = ["n"]
  %default = ll.constant tensor<2xi64> = [0, -1]
  %n = tf.ParseExampleV2(%records, %none, %none, %keys, %none, %default) {num_sparse = 0, dense_shapes = [[2]]}
      : (tensor<2x!ll.string>, tensor<0x!ll.string>, tensor<0x!ll.string>, tensor<1x!ll.string>, tensor<0x!ll.string>, tensor<2xi64>) -> !ll.unknown
  func.return %n : !ll.unknown
}

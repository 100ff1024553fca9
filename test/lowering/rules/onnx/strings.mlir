// RUN: opt-tool %s --split-input-file --verify-diagnostics | filecheck %s --check-prefix TRIP
// RUN: opt-tool %s --split-input-file --verify-diagnostics --lower-to linalg | filecheck %s
// RUN: opt-tool %s --split-input-file --verify-diagnostics --run --input 'x=["a b", "c"]' | filecheck %s --check-prefix RESULT

// Looking inside strings is the host's work. Compiled code sees handles.
// TRIP:       onnx.StringSplit(%x) {delimiter = " "}
// CHECK-LABEL: @split(%x: tensor<2xi64>)
// CHECK:      ll.host{{.*}}split_strings
// RESULT:     y: tensor<2x2x!ll.string> = {{\[}}["a", "b"], ["c", ""]]
// RESULT:     n: tensor<2xi64> = [2, 1]
func.func @split(%x: tensor<2x!ll.string>) -> (tensor<2x?x!ll.string>, tensor<2xi64>) {
  %y, %n = onnx.StringSplit(%x) {delimiter = " "} : (tensor<2x!ll.string>) -> (tensor<2x?x!ll.string>, tensor<2xi64>)
  func.return %y, %n : tensor<2x?x!ll.string>, tensor<2xi64>
}

// -----

// N-grams of numbers need no host.
// CHECK-LABEL: @ngrams
// CHECK-NOT:  ll.host
// CHECK:      func.return
// RESULT:     y: tensor<2xf32> = [1.0, 2.0]
func.func @ngrams(%x: tensor<2x!ll.string>) -> tensor<2xf32> {
  %tokens = ll.constant tensor<4xi64> = [5, 7, 5, 7]
  %y = onnx.TfIdfVectorizer(%tokens) {mode = "TF", min_gram_length = 2, max_gram_length = 2, max_skip_count = 0, ngram_counts = [0, 0], ngram_indexes = [1, 0], pool_int64s = [5, 7, 7, 5]} : (tensor<4xi64>) -> tensor<2xf32>
  func.return %y : tensor<2xf32>
}

// -----

// TRIP: the input Y is missing
func.func @one_operand(%x: tensor<2x!ll.string>) -> !ll.unknown {
  %y = onnx.StringConcat(%x) : (tensor<2x!ll.string>) -> !ll.unknown
  func.return %y : !ll.unknown
}

// -----

// CHECK: cannot use the pattern "[a"
func.func @bad_pattern(%x: tensor<2x!ll.string>) -> tensor<2xi1> {
  %y = onnx.RegexFullMatch(%x) {pattern = "[a"} : (tensor<2x!ll.string>) -> tensor<2xi1>
  func.return %y : tensor<2xi1>
}

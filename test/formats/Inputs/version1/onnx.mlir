builtin.module attributes {ll.opsets = {ai.onnx = 21 : i64}, ll.metadata = {graph_name = "g"}} {
  func.func @main(%x: tensor<1x2x5xf32> loc(unknown), %ids: tensor<?xi64> loc(unknown), %bytes: tensor<2x4xui8> loc(unknown), %trips: tensor<i64> loc(unknown)) -> (tensor<1x3x3xf32>, tensor<1x3x1xi64>, tensor<?x3xf16>, tensor<2x2xi32>, tensor<?x3xf32>) attributes {ll.inputs = [{name = "x", type = tensor<1x2x5xf32>}, {name = "ids", type = tensor<?xi64>, dims = ["n"]}, {name = "bytes", type = tensor<2x4xui8>}, {name = "trips", type = tensor<i64>}], ll.outputs = [{name = "s", type = tensor<1x3x3xf32>}, {name = "places", type = tensor<1x3x1xi64>}, {name = "halves", type = tensor<?x3xf16>, dims = ["n", ""]}, {name = "products", type = tensor<2x2xi32>}, {name = "sums", type = tensor<?x3xf32>, dims = ["n", ""]}]} {
    %w = ll.constant tensor<3x2x2xf32> = [0.5, -1.25, 0.75, 2.0, -0.5, 1.5, 0.25, -2.0, 1.0, 0.125, -0.75, 1.75] loc(unknown)
    %v = ll.constant tensor<4x3xf32> = [1.0, -2.0, 0.5, 0.25, 3.0, -1.0, -0.5, 0.75, 2.0, 1.5, -1.25, 0.125] loc(unknown)
    %table = ll.constant tensor<3x3xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0] loc(unknown)
    %codes = ll.constant tensor<4x2xi8> = [1, -128, 127, 3, -5, 7, 11, -13] loc(unknown)
    %one = ll.constant tensor<i64> = [1] loc(unknown)
    %c = onnx.Conv(%x, %w) : (tensor<1x2x5xf32>, tensor<3x2x2xf32>) -> tensor<1x3x4xf32> loc("c"("onnx.Conv"))
    %p = onnx.MatMul(%c, %v) : (tensor<1x3x4xf32>, tensor<4x3xf32>) -> tensor<1x3x3xf32> loc("p"("onnx.MatMul"))
    %s = onnx.Softmax(%p) : (tensor<1x3x3xf32>) -> tensor<1x3x3xf32> loc("s"("onnx.Softmax"))
    %places = onnx.ArgMax(%s) {axis = 2 : i64} : (tensor<1x3x3xf32>) -> tensor<1x3x1xi64> loc("places"("onnx.ArgMax"))
    %rows = onnx.Gather(%table, %ids) : (tensor<3x3xf32>, tensor<?xi64>) -> tensor<?x3xf32> loc("rows"("onnx.Gather"))
    %halves = onnx.Cast(%rows) {to = 10 : i64} : (tensor<?x3xf32>) -> tensor<?x3xf16> loc("halves"("onnx.Cast"))
    %products = onnx.MatMulInteger(%bytes, %codes) : (tensor<2x4xui8>, tensor<4x2xi8>) -> tensor<2x2xi32> loc("products"("onnx.MatMulInteger"))
    %0 = ll.none loc(unknown)
    %sums = onnx.Loop(%trips, %0, %rows) body {
    ^bb0(%i: tensor<i64> loc(unknown), %go: tensor<i1> loc(unknown), %a: tensor<?x3xf32> loc(unknown)):
      %on = onnx.Identity(%go) : (tensor<i1>) -> tensor<i1> loc("on"("onnx.Identity"))
      %next = onnx.CumSum(%a, %one) : (tensor<?x3xf32>, tensor<i64>) -> tensor<?x3xf32> loc("next"("onnx.CumSum"))
      ll.yield %on, %next : tensor<i1>, tensor<?x3xf32> loc(unknown)
    } : (tensor<i64>, none, tensor<?x3xf32>) -> tensor<?x3xf32> loc("sums"("onnx.Loop"))
    func.return %s, %places, %halves, %products, %sums : tensor<1x3x3xf32>, tensor<1x3x1xi64>, tensor<?x3xf16>, tensor<2x2xi32>, tensor<?x3xf32> loc(unknown)
  } loc(unknown)
} loc(unknown)


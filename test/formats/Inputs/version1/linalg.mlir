builtin.module attributes {ll.opsets = {ai.onnx = 21 : i64}, ll.metadata = {graph_name = "g"}} {
  func.func @main(%x: tensor<1x2x5xf32> loc(unknown), %ids: tensor<?xi64> loc(unknown), %bytes: tensor<2x4xi8> loc(unknown), %trips: tensor<i64> loc(unknown)) -> (tensor<1x3x3xf32>, tensor<1x3x1xi64>, tensor<?x3xf16>, tensor<2x2xi32>, tensor<?x3xf32>) attributes {ll.inputs = [{name = "x", type = tensor<1x2x5xf32>}, {name = "ids", type = tensor<?xi64>, dims = ["n"]}, {name = "bytes", type = tensor<2x4xui8>}, {name = "trips", type = tensor<i64>}], ll.outputs = [{name = "s", type = tensor<1x3x3xf32>}, {name = "places", type = tensor<1x3x1xi64>}, {name = "halves", type = tensor<?x3xf16>, dims = ["n", ""]}, {name = "products", type = tensor<2x2xi32>}, {name = "sums", type = tensor<?x3xf32>, dims = ["n", ""]}], ll.lowered} {
    %0 = arith.constant 0 : index loc(unknown)
    %1 = tensor.dim %ids, %0 : tensor<?xi64> loc(unknown)
    %2 = ll.constant tensor<3x2x2xf32> = [0.5, -1.25, 0.75, 2.0, -0.5, 1.5, 0.25, -2.0, 1.0, 0.125, -0.75, 1.75] loc("c"("onnx.Conv"))
    %3 = tensor.empty() : tensor<1x3x4xf32> loc("c"("onnx.Conv"))
    %4 = arith.constant 0.000000e+00 : f32 loc("c"("onnx.Conv"))
    %5 = linalg.fill ins(%4 : f32) outs(%3 : tensor<1x3x4xf32>) -> tensor<1x3x4xf32> loc("c"("onnx.Conv"))
    %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4) -> (0, d3, (d2 + d4))>, affine_map<(d0, d1, d2, d3, d4) -> (d1, d3, d4)>, affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]} ins(%x, %2 : tensor<1x2x5xf32>, tensor<3x2x2xf32>) outs(%5 : tensor<1x3x4xf32>) {
    ^bb0(%7: f32 loc(unknown), %8: f32 loc(unknown), %9: f32 loc(unknown)):
      %10 = arith.mulf %7, %8 : f32 loc("c"("onnx.Conv"))
      %11 = arith.addf %9, %10 : f32 loc("c"("onnx.Conv"))
      linalg.yield %11 : f32 loc("c"("onnx.Conv"))
    } -> tensor<1x3x4xf32> loc("c"("onnx.Conv"))
    %12 = ll.constant tensor<4x3xf32> = [1.0, -2.0, 0.5, 0.25, 3.0, -1.0, -0.5, 0.75, 2.0, 1.5, -1.25, 0.125] loc("p"("onnx.MatMul"))
    %13 = tensor.empty() : tensor<1x3x3xf32> loc("p"("onnx.MatMul"))
    %14 = linalg.fill ins(%4 : f32) outs(%13 : tensor<1x3x3xf32>) -> tensor<1x3x3xf32> loc("p"("onnx.MatMul"))
    %15 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d3, d2)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%6, %12 : tensor<1x3x4xf32>, tensor<4x3xf32>) outs(%14 : tensor<1x3x3xf32>) {
    ^bb0(%16: f32 loc(unknown), %17: f32 loc(unknown), %18: f32 loc(unknown)):
      %19 = arith.mulf %16, %17 : f32 loc("p"("onnx.MatMul"))
      %20 = arith.addf %18, %19 : f32 loc("p"("onnx.MatMul"))
      linalg.yield %20 : f32 loc("p"("onnx.MatMul"))
    } -> tensor<1x3x3xf32> loc("p"("onnx.MatMul"))
    %21 = tensor.empty() : tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %22 = arith.constant 0xff800000 : f32 loc("s"("onnx.Softmax"))
    %23 = linalg.fill ins(%22 : f32) outs(%21 : tensor<1x3x1xf32>) -> tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%15 : tensor<1x3x3xf32>) outs(%23 : tensor<1x3x1xf32>) {
    ^bb0(%25: f32 loc(unknown), %26: f32 loc(unknown)):
      %27 = arith.maximumf %26, %25 : f32 loc("s"("onnx.Softmax"))
      linalg.yield %27 : f32 loc("s"("onnx.Softmax"))
    } -> tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %28 = tensor.empty() : tensor<1x3x3xf32> loc("s"("onnx.Softmax"))
    %29 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (0, d1, d2)>, affine_map<(d0, d1, d2) -> (0, d1, 0)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%15, %24 : tensor<1x3x3xf32>, tensor<1x3x1xf32>) outs(%28 : tensor<1x3x3xf32>) {
    ^bb0(%30: f32 loc(unknown), %31: f32 loc(unknown), %32: f32 loc(unknown)):
      %33 = arith.subf %30, %31 : f32 loc("s"("onnx.Softmax"))
      %34 = math.exp %33 : f32 loc("s"("onnx.Softmax"))
      linalg.yield %34 : f32 loc("s"("onnx.Softmax"))
    } -> tensor<1x3x3xf32> loc("s"("onnx.Softmax"))
    %35 = tensor.empty() : tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %36 = linalg.fill ins(%4 : f32) outs(%35 : tensor<1x3x1xf32>) -> tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %37 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%29 : tensor<1x3x3xf32>) outs(%36 : tensor<1x3x1xf32>) {
    ^bb0(%38: f32 loc(unknown), %39: f32 loc(unknown)):
      %40 = arith.addf %39, %38 : f32 loc("s"("onnx.Softmax"))
      linalg.yield %40 : f32 loc("s"("onnx.Softmax"))
    } -> tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %41 = tensor.empty() : tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %42 = arith.constant 1.000000e+00 : f32 loc("s"("onnx.Softmax"))
    %43 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (0, d1, 0)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%37 : tensor<1x3x1xf32>) outs(%41 : tensor<1x3x1xf32>) {
    ^bb0(%44: f32 loc(unknown), %45: f32 loc(unknown)):
      %46 = arith.divf %42, %44 : f32 loc("s"("onnx.Softmax"))
      linalg.yield %46 : f32 loc("s"("onnx.Softmax"))
    } -> tensor<1x3x1xf32> loc("s"("onnx.Softmax"))
    %47 = tensor.empty() : tensor<1x3x3xf32> loc("s"("onnx.Softmax"))
    %s = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (0, d1, d2)>, affine_map<(d0, d1, d2) -> (0, d1, 0)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%29, %43 : tensor<1x3x3xf32>, tensor<1x3x1xf32>) outs(%47 : tensor<1x3x3xf32>) {
    ^bb0(%48: f32 loc(unknown), %49: f32 loc(unknown), %50: f32 loc(unknown)):
      %51 = arith.mulf %48, %49 : f32 loc("s"("onnx.Softmax"))
      linalg.yield %51 : f32 loc("s"("onnx.Softmax"))
    } -> tensor<1x3x3xf32> loc("s"("onnx.Softmax"))
    %52 = tensor.empty() : tensor<i64> loc("rows"("onnx.Gather"))
    %53 = arith.constant -9223372036854775808 : i64 loc("rows"("onnx.Gather"))
    %54 = linalg.fill ins(%53 : i64) outs(%52 : tensor<i64>) -> tensor<i64> loc("rows"("onnx.Gather"))
    %55 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%ids : tensor<?xi64>) outs(%54 : tensor<i64>) {
    ^bb0(%56: i64 loc(unknown), %57: i64 loc(unknown)):
      %58 = arith.maxsi %57, %56 : i64 loc("rows"("onnx.Gather"))
      linalg.yield %58 : i64 loc("rows"("onnx.Gather"))
    } -> tensor<i64> loc("rows"("onnx.Gather"))
    %59 = tensor.extract %55[] : tensor<i64> loc("rows"("onnx.Gather"))
    %60 = tensor.empty() : tensor<i64> loc("rows"("onnx.Gather"))
    %61 = arith.constant 9223372036854775807 : i64 loc("rows"("onnx.Gather"))
    %62 = linalg.fill ins(%61 : i64) outs(%60 : tensor<i64>) -> tensor<i64> loc("rows"("onnx.Gather"))
    %63 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%ids : tensor<?xi64>) outs(%62 : tensor<i64>) {
    ^bb0(%64: i64 loc(unknown), %65: i64 loc(unknown)):
      %66 = arith.minsi %65, %64 : i64 loc("rows"("onnx.Gather"))
      linalg.yield %66 : i64 loc("rows"("onnx.Gather"))
    } -> tensor<i64> loc("rows"("onnx.Gather"))
    %67 = tensor.extract %63[] : tensor<i64> loc("rows"("onnx.Gather"))
    %68 = arith.cmpi eq, %0, %1 : index loc("rows"("onnx.Gather"))
    %69 = arith.constant -3 : i64 loc("rows"("onnx.Gather"))
    %70 = arith.cmpi sle, %69, %59 : i64 loc("rows"("onnx.Gather"))
    %71 = arith.constant 3 : i64 loc("rows"("onnx.Gather"))
    %72 = arith.cmpi slt, %59, %71 : i64 loc("rows"("onnx.Gather"))
    %73 = arith.andi %70, %72 : i1 loc("rows"("onnx.Gather"))
    %74 = arith.ori %68, %73 : i1 loc("rows"("onnx.Gather"))
    ll.check %74, "node \22rows\22 (onnx.Gather): index {} is out of range [-3, 2]"(%59 : i64) loc("rows"("onnx.Gather"))
    %75 = arith.cmpi sle, %69, %67 : i64 loc("rows"("onnx.Gather"))
    %76 = arith.cmpi slt, %67, %71 : i64 loc("rows"("onnx.Gather"))
    %77 = arith.andi %75, %76 : i1 loc("rows"("onnx.Gather"))
    %78 = arith.ori %68, %77 : i1 loc("rows"("onnx.Gather"))
    ll.check %78, "node \22rows\22 (onnx.Gather): index {} is out of range [-3, 2]"(%67 : i64) loc("rows"("onnx.Gather"))
    %79 = ll.constant tensor<3x3xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0] loc("rows"("onnx.Gather"))
    %80 = tensor.empty(%1) : tensor<?x3xf32> loc("rows"("onnx.Gather"))
    %81 = arith.constant 0 : i64 loc("rows"("onnx.Gather"))
    %82 = arith.constant 2 : i64 loc("rows"("onnx.Gather"))
    %83 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<?xi64>) outs(%80 : tensor<?x3xf32>) {
    ^bb0(%84: i64 loc(unknown), %85: f32 loc(unknown)):
      %86 = linalg.index 1 : index loc("rows"("onnx.Gather"))
      %87 = arith.cmpi slt, %84, %81 : i64 loc("rows"("onnx.Gather"))
      %88 = arith.addi %84, %71 : i64 loc("rows"("onnx.Gather"))
      %89 = arith.select %87, %88, %84 : i64 loc("rows"("onnx.Gather"))
      %90 = arith.minsi %82, %89 : i64 loc("rows"("onnx.Gather"))
      %91 = arith.maxsi %81, %90 : i64 loc("rows"("onnx.Gather"))
      %92 = arith.index_cast %91 : i64 to index loc("rows"("onnx.Gather"))
      %93 = tensor.extract %79[%92, %86] : tensor<3x3xf32> loc("rows"("onnx.Gather"))
      linalg.yield %93 : f32 loc("rows"("onnx.Gather"))
    } -> tensor<?x3xf32> loc("rows"("onnx.Gather"))
    %94 = tensor.extract %trips[] : tensor<i64> loc("sums"("onnx.Loop"))
    %95 = arith.index_cast %1 : index to i64 loc("next"("onnx.CumSum"))
    %96 = arith.constant 1 : i64 loc("next"("onnx.CumSum"))
    %97 = tensor.from_elements %95, %71, %96 : tensor<3xi64> loc("next"("onnx.CumSum"))
    %98 = arith.constant true loc("sums"("onnx.Loop"))
    %99 = tensor.from_elements %95, %71 : tensor<2xi64> loc("sums"("onnx.Loop"))
    %100, %101, %sums = scf.while (%102 = %81, %103 = %98, %104 = %83) : (i64, i1, tensor<?x3xf32>) -> (i64, i1, tensor<?x3xf32>) {
      %105 = arith.cmpi slt, %102, %94 : i64 loc("sums"("onnx.Loop"))
      %106 = arith.andi %103, %105 : i1 loc("sums"("onnx.Loop"))
      scf.condition(%106) %102, %103, %104 : i64, i1, tensor<?x3xf32> loc("sums"("onnx.Loop"))
    } do {
    ^bb0(%107: i64 loc(unknown), %108: i1 loc(unknown), %109: tensor<?x3xf32> loc(unknown)):
      %110 = tensor.reshape %109(%97) : (tensor<?x3xf32>, tensor<3xi64>) -> tensor<?x3x1xf32> loc("next"("onnx.CumSum"))
      %111 = tensor.empty(%1) : tensor<?x3x1xf32> loc("next"("onnx.CumSum"))
      %112 = ll.scan "add"(%110, %111) : (tensor<?x3x1xf32>, tensor<?x3x1xf32>) -> tensor<?x3x1xf32> loc("next"("onnx.CumSum"))
      %113 = arith.addi %107, %96 : i64 loc("sums"("onnx.Loop"))
      %114 = tensor.reshape %112(%99) : (tensor<?x3x1xf32>, tensor<2xi64>) -> tensor<?x3xf32> loc("sums"("onnx.Loop"))
      scf.yield %113, %98, %114 : i64, i1, tensor<?x3xf32> loc("sums"("onnx.Loop"))
    } loc("sums"("onnx.Loop"))
    %115 = tensor.empty() : tensor<1x3x1xf32> loc("places"("onnx.ArgMax"))
    %116 = linalg.fill ins(%22 : f32) outs(%115 : tensor<1x3x1xf32>) -> tensor<1x3x1xf32> loc("places"("onnx.ArgMax"))
    %117 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%s : tensor<1x3x3xf32>) outs(%116 : tensor<1x3x1xf32>) {
    ^bb0(%118: f32 loc(unknown), %119: f32 loc(unknown)):
      %120 = arith.maximumf %119, %118 : f32 loc("places"("onnx.ArgMax"))
      linalg.yield %120 : f32 loc("places"("onnx.ArgMax"))
    } -> tensor<1x3x1xf32> loc("places"("onnx.ArgMax"))
    %121 = ll.constant tensor<4x2xi8> = [1, -128, 127, 3, -5, 7, 11, -13] loc("products"("onnx.MatMulInteger"))
    %122 = tensor.empty() : tensor<1x3x1xi64> loc("places"("onnx.ArgMax"))
    %123 = linalg.fill ins(%61 : i64) outs(%122 : tensor<1x3x1xi64>) -> tensor<1x3x1xi64> loc("places"("onnx.ArgMax"))
    %places = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (0, d1, d3)>, affine_map<(d0, d1, d2, d3) -> (0, d1, 0)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%s, %117 : tensor<1x3x3xf32>, tensor<1x3x1xf32>) outs(%123 : tensor<1x3x1xi64>) {
    ^bb0(%124: f32 loc(unknown), %125: f32 loc(unknown), %126: i64 loc(unknown)):
      %127 = linalg.index 3 : index loc("places"("onnx.ArgMax"))
      %128 = arith.cmpf oeq, %124, %125 : f32 loc("places"("onnx.ArgMax"))
      %129 = arith.cmpf une, %124, %124 : f32 loc("places"("onnx.ArgMax"))
      %130 = arith.ori %128, %129 : i1 loc("places"("onnx.ArgMax"))
      %131 = arith.index_cast %127 : index to i64 loc("places"("onnx.ArgMax"))
      %132 = arith.select %130, %131, %71 : i64 loc("places"("onnx.ArgMax"))
      %133 = arith.minsi %126, %132 : i64 loc("places"("onnx.ArgMax"))
      linalg.yield %133 : i64 loc("places"("onnx.ArgMax"))
    } -> tensor<1x3x1xi64> loc("places"("onnx.ArgMax"))
    %134 = tensor.empty(%1) : tensor<?x3xf16> loc("halves"("onnx.Cast"))
    %halves = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%83 : tensor<?x3xf32>) outs(%134 : tensor<?x3xf16>) {
    ^bb0(%135: f32 loc(unknown), %136: f16 loc(unknown)):
      %137 = arith.truncf %135 : f32 to f16 loc("halves"("onnx.Cast"))
      linalg.yield %137 : f16 loc("halves"("onnx.Cast"))
    } -> tensor<?x3xf16> loc("halves"("onnx.Cast"))
    %138 = tensor.empty() : tensor<2x2xi32> loc("products"("onnx.MatMulInteger"))
    %139 = arith.constant 0 : i32 loc("products"("onnx.MatMulInteger"))
    %140 = linalg.fill ins(%139 : i32) outs(%138 : tensor<2x2xi32>) -> tensor<2x2xi32> loc("products"("onnx.MatMulInteger"))
    %products = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%bytes, %121 : tensor<2x4xi8>, tensor<4x2xi8>) outs(%140 : tensor<2x2xi32>) {
    ^bb0(%141: i8 loc(unknown), %142: i8 loc(unknown), %143: i32 loc(unknown)):
      %144 = arith.extui %141 : i8 to i32 loc("products"("onnx.MatMulInteger"))
      %145 = arith.extsi %142 : i8 to i32 loc("products"("onnx.MatMulInteger"))
      %146 = arith.muli %144, %145 : i32 loc("products"("onnx.MatMulInteger"))
      %147 = arith.addi %143, %146 : i32 loc("products"("onnx.MatMulInteger"))
      linalg.yield %147 : i32 loc("products"("onnx.MatMulInteger"))
    } -> tensor<2x2xi32> loc("products"("onnx.MatMulInteger"))
    func.return %s, %places, %halves, %products, %sums : tensor<1x3x3xf32>, tensor<1x3x1xi64>, tensor<?x3xf16>, tensor<2x2xi32>, tensor<?x3xf32> loc("products"("onnx.MatMulInteger"))
  } loc(unknown)
} loc(unknown)


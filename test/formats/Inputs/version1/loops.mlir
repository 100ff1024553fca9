builtin.module attributes {ll.opsets = {ai.onnx = 21 : i64}, ll.metadata = {graph_name = "g"}} {
  func.func @main(%x: memref<1x2x5xf32> loc(unknown), %ids: memref<?xi64> loc(unknown), %bytes: memref<2x4xi8> loc(unknown), %trips: memref<i64> loc(unknown)) -> (memref<1x3x3xf32>, memref<1x3x1xi64>, memref<?x3xf16>, memref<2x2xi32>, memref<?x3xf32>) attributes {ll.inputs = [{name = "x", type = tensor<1x2x5xf32>}, {name = "ids", type = tensor<?xi64>, dims = ["n"]}, {name = "bytes", type = tensor<2x4xui8>}, {name = "trips", type = tensor<i64>}], ll.outputs = [{name = "s", type = tensor<1x3x3xf32>}, {name = "places", type = tensor<1x3x1xi64>}, {name = "halves", type = tensor<?x3xf16>, dims = ["n", ""]}, {name = "products", type = tensor<2x2xi32>}, {name = "sums", type = tensor<?x3xf32>, dims = ["n", ""]}], ll.lowered} {
    %0 = arith.constant 0 : index loc(unknown)
    %1 = memref.dim %ids, %0 : memref<?xi64> loc(unknown)
    %2 = arith.constant 3 : index loc("c"("onnx.Conv"))
    %3 = arith.constant 4 : index loc("c"("onnx.Conv"))
    %4 = arith.constant 1 : index loc("c"("onnx.Conv"))
    %5 = arith.constant 0.000000e+00 : f32 loc("c"("onnx.Conv"))
    %6 = memref.alloc() : memref<1x3x4xf32> loc("c"("onnx.Conv"))
    "scf.parallel"(%0, %0, %2, %3, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%7: index loc(unknown), %8: index loc(unknown)):
      memref.store %5, %6[%0, %7, %8] : memref<1x3x4xf32> loc("c"("onnx.Conv"))
      scf.reduce loc("c"("onnx.Conv"))
    }) : (index, index, index, index, index, index) -> () loc("c"("onnx.Conv"))
    %9 = ll.constant memref<3x2x2xf32> = [0.5, -1.25, 0.75, 2.0, -0.5, 1.5, 0.25, -2.0, 1.0, 0.125, -0.75, 1.75] loc("c"("onnx.Conv"))
    %10 = arith.constant 2 : index loc("c"("onnx.Conv"))
    "scf.parallel"(%0, %0, %2, %3, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%11: index loc(unknown), %12: index loc(unknown)):
      %13 = memref.load %6[%0, %11, %12] : memref<1x3x4xf32> loc("c"("onnx.Conv"))
      %14 = "scf.parallel"(%0, %0, %10, %10, %4, %4, %5) <{operandSegmentSizes = array<i32: 2, 2, 2, 1>}> ({
      ^bb0(%15: index loc(unknown), %16: index loc(unknown)):
        %17 = arith.addi %12, %16 : index loc("c"("onnx.Conv"))
        %18 = memref.load %x[%0, %15, %17] : memref<1x2x5xf32> loc("c"("onnx.Conv"))
        %19 = memref.load %9[%11, %15, %16] : memref<3x2x2xf32> loc("c"("onnx.Conv"))
        %20 = arith.mulf %18, %19 : f32 loc("c"("onnx.Conv"))
        scf.reduce(%20 : f32) {
        ^bb0(%21: f32 loc(unknown), %22: f32 loc(unknown)):
          %23 = arith.addf %21, %22 : f32 loc("c"("onnx.Conv"))
          scf.reduce.return %23 : f32 loc("c"("onnx.Conv"))
        } loc("c"("onnx.Conv"))
      }) : (index, index, index, index, index, index, f32) -> f32 loc("c"("onnx.Conv"))
      %24 = arith.addf %13, %14 : f32 loc("c"("onnx.Conv"))
      memref.store %24, %6[%0, %11, %12] : memref<1x3x4xf32> loc("c"("onnx.Conv"))
      scf.reduce loc("c"("onnx.Conv"))
    }) : (index, index, index, index, index, index) -> () loc("c"("onnx.Conv"))
    %s = memref.alloc() : memref<1x3x3xf32> loc("p"("onnx.MatMul"))
    "scf.parallel"(%0, %0, %2, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%25: index loc(unknown), %26: index loc(unknown)):
      memref.store %5, %s[%0, %25, %26] : memref<1x3x3xf32> loc("p"("onnx.MatMul"))
      scf.reduce loc("p"("onnx.MatMul"))
    }) : (index, index, index, index, index, index) -> () loc("p"("onnx.MatMul"))
    %27 = ll.constant memref<4x3xf32> = [1.0, -2.0, 0.5, 0.25, 3.0, -1.0, -0.5, 0.75, 2.0, 1.5, -1.25, 0.125] loc("p"("onnx.MatMul"))
    "scf.parallel"(%0, %0, %2, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%28: index loc(unknown), %29: index loc(unknown)):
      %30 = memref.load %s[%0, %28, %29] : memref<1x3x3xf32> loc("p"("onnx.MatMul"))
      %31 = "scf.parallel"(%0, %3, %4, %5) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%32: index loc(unknown)):
        %33 = memref.load %6[%0, %28, %32] : memref<1x3x4xf32> loc("p"("onnx.MatMul"))
        %34 = memref.load %27[%32, %29] : memref<4x3xf32> loc("p"("onnx.MatMul"))
        %35 = arith.mulf %33, %34 : f32 loc("p"("onnx.MatMul"))
        scf.reduce(%35 : f32) {
        ^bb0(%36: f32 loc(unknown), %37: f32 loc(unknown)):
          %38 = arith.addf %36, %37 : f32 loc("p"("onnx.MatMul"))
          scf.reduce.return %38 : f32 loc("p"("onnx.MatMul"))
        } loc("p"("onnx.MatMul"))
      }) : (index, index, index, f32) -> f32 loc("p"("onnx.MatMul"))
      %39 = arith.addf %30, %31 : f32 loc("p"("onnx.MatMul"))
      memref.store %39, %s[%0, %28, %29] : memref<1x3x3xf32> loc("p"("onnx.MatMul"))
      scf.reduce loc("p"("onnx.MatMul"))
    }) : (index, index, index, index, index, index) -> () loc("p"("onnx.MatMul"))
    memref.dealloc %6 : memref<1x3x4xf32> loc("s"("onnx.Softmax"))
    %40 = arith.constant 0xff800000 : f32 loc("s"("onnx.Softmax"))
    %41 = memref.alloc() : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%42: index loc(unknown)):
      memref.store %40, %41[%0, %42, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index) -> () loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%43: index loc(unknown)):
      %44 = memref.load %41[%0, %43, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      %45 = "scf.parallel"(%0, %2, %4, %40) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%46: index loc(unknown)):
        %47 = memref.load %s[%0, %43, %46] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
        scf.reduce(%47 : f32) {
        ^bb0(%48: f32 loc(unknown), %49: f32 loc(unknown)):
          %50 = arith.maximumf %48, %49 : f32 loc("s"("onnx.Softmax"))
          scf.reduce.return %50 : f32 loc("s"("onnx.Softmax"))
        } loc("s"("onnx.Softmax"))
      }) : (index, index, index, f32) -> f32 loc("s"("onnx.Softmax"))
      %51 = arith.maximumf %44, %45 : f32 loc("s"("onnx.Softmax"))
      memref.store %51, %41[%0, %43, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index) -> () loc("s"("onnx.Softmax"))
    %52 = memref.alloc() : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %0, %2, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%53: index loc(unknown), %54: index loc(unknown)):
      %55 = memref.load %s[%0, %53, %54] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
      %56 = memref.load %41[%0, %53, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      %57 = arith.subf %55, %56 : f32 loc("s"("onnx.Softmax"))
      %58 = math.exp %57 : f32 loc("s"("onnx.Softmax"))
      memref.store %58, %52[%0, %53, %54] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index, index, index, index) -> () loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%59: index loc(unknown)):
      memref.store %5, %41[%0, %59, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index) -> () loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%60: index loc(unknown)):
      %61 = memref.load %41[%0, %60, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      %62 = "scf.parallel"(%0, %2, %4, %5) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%63: index loc(unknown)):
        %64 = memref.load %52[%0, %60, %63] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
        scf.reduce(%64 : f32) {
        ^bb0(%65: f32 loc(unknown), %66: f32 loc(unknown)):
          %67 = arith.addf %65, %66 : f32 loc("s"("onnx.Softmax"))
          scf.reduce.return %67 : f32 loc("s"("onnx.Softmax"))
        } loc("s"("onnx.Softmax"))
      }) : (index, index, index, f32) -> f32 loc("s"("onnx.Softmax"))
      %68 = arith.addf %61, %62 : f32 loc("s"("onnx.Softmax"))
      memref.store %68, %41[%0, %60, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index) -> () loc("s"("onnx.Softmax"))
    %69 = arith.constant 1.000000e+00 : f32 loc("s"("onnx.Softmax"))
    %70 = memref.alloc() : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%71: index loc(unknown)):
      %72 = memref.load %41[%0, %71, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      %73 = arith.divf %69, %72 : f32 loc("s"("onnx.Softmax"))
      memref.store %73, %70[%0, %71, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index) -> () loc("s"("onnx.Softmax"))
    memref.dealloc %41 : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
    "scf.parallel"(%0, %0, %2, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%74: index loc(unknown), %75: index loc(unknown)):
      %76 = memref.load %52[%0, %74, %75] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
      %77 = memref.load %70[%0, %74, %0] : memref<1x3x1xf32> loc("s"("onnx.Softmax"))
      %78 = arith.mulf %76, %77 : f32 loc("s"("onnx.Softmax"))
      memref.store %78, %s[%0, %74, %75] : memref<1x3x3xf32> loc("s"("onnx.Softmax"))
      scf.reduce loc("s"("onnx.Softmax"))
    }) : (index, index, index, index, index, index) -> () loc("s"("onnx.Softmax"))
    memref.dealloc %52 : memref<1x3x3xf32> loc("rows"("onnx.Gather"))
    %79 = arith.constant -9223372036854775808 : i64 loc("rows"("onnx.Gather"))
    %80 = memref.alloc() : memref<i64> loc("rows"("onnx.Gather"))
    "scf.parallel"(%0, %4, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%81: index loc(unknown)):
      memref.store %79, %80[] : memref<i64> loc("rows"("onnx.Gather"))
      scf.reduce loc("rows"("onnx.Gather"))
    }) : (index, index, index) -> () loc("rows"("onnx.Gather"))
    "scf.parallel"(%0, %4, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%82: index loc(unknown)):
      %83 = memref.load %80[] : memref<i64> loc("rows"("onnx.Gather"))
      %84 = "scf.parallel"(%0, %1, %4, %79) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%85: index loc(unknown)):
        %86 = memref.load %ids[%85] : memref<?xi64> loc("rows"("onnx.Gather"))
        scf.reduce(%86 : i64) {
        ^bb0(%87: i64 loc(unknown), %88: i64 loc(unknown)):
          %89 = arith.maxsi %87, %88 : i64 loc("rows"("onnx.Gather"))
          scf.reduce.return %89 : i64 loc("rows"("onnx.Gather"))
        } loc("rows"("onnx.Gather"))
      }) : (index, index, index, i64) -> i64 loc("rows"("onnx.Gather"))
      %90 = arith.maxsi %83, %84 : i64 loc("rows"("onnx.Gather"))
      memref.store %90, %80[] : memref<i64> loc("rows"("onnx.Gather"))
      scf.reduce loc("rows"("onnx.Gather"))
    }) : (index, index, index) -> () loc("rows"("onnx.Gather"))
    %91 = memref.load %80[] : memref<i64> loc("rows"("onnx.Gather"))
    %92 = arith.constant 9223372036854775807 : i64 loc("rows"("onnx.Gather"))
    "scf.parallel"(%0, %4, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%93: index loc(unknown)):
      memref.store %92, %80[] : memref<i64> loc("rows"("onnx.Gather"))
      scf.reduce loc("rows"("onnx.Gather"))
    }) : (index, index, index) -> () loc("rows"("onnx.Gather"))
    "scf.parallel"(%0, %4, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%94: index loc(unknown)):
      %95 = memref.load %80[] : memref<i64> loc("rows"("onnx.Gather"))
      %96 = "scf.parallel"(%0, %1, %4, %92) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%97: index loc(unknown)):
        %98 = memref.load %ids[%97] : memref<?xi64> loc("rows"("onnx.Gather"))
        scf.reduce(%98 : i64) {
        ^bb0(%99: i64 loc(unknown), %100: i64 loc(unknown)):
          %101 = arith.minsi %99, %100 : i64 loc("rows"("onnx.Gather"))
          scf.reduce.return %101 : i64 loc("rows"("onnx.Gather"))
        } loc("rows"("onnx.Gather"))
      }) : (index, index, index, i64) -> i64 loc("rows"("onnx.Gather"))
      %102 = arith.minsi %95, %96 : i64 loc("rows"("onnx.Gather"))
      memref.store %102, %80[] : memref<i64> loc("rows"("onnx.Gather"))
      scf.reduce loc("rows"("onnx.Gather"))
    }) : (index, index, index) -> () loc("rows"("onnx.Gather"))
    %103 = memref.load %80[] : memref<i64> loc("rows"("onnx.Gather"))
    memref.dealloc %80 : memref<i64> loc("rows"("onnx.Gather"))
    %104 = arith.cmpi eq, %0, %1 : index loc("rows"("onnx.Gather"))
    %105 = arith.constant -3 : i64 loc("rows"("onnx.Gather"))
    %106 = arith.cmpi sle, %105, %91 : i64 loc("rows"("onnx.Gather"))
    %107 = arith.constant 3 : i64 loc("rows"("onnx.Gather"))
    %108 = arith.cmpi slt, %91, %107 : i64 loc("rows"("onnx.Gather"))
    %109 = arith.andi %106, %108 : i1 loc("rows"("onnx.Gather"))
    %110 = arith.ori %104, %109 : i1 loc("rows"("onnx.Gather"))
    ll.check %110, "node \22rows\22 (onnx.Gather): index {} is out of range [-3, 2]"(%91 : i64) loc("rows"("onnx.Gather"))
    %111 = arith.cmpi sle, %105, %103 : i64 loc("rows"("onnx.Gather"))
    %112 = arith.cmpi slt, %103, %107 : i64 loc("rows"("onnx.Gather"))
    %113 = arith.andi %111, %112 : i1 loc("rows"("onnx.Gather"))
    %114 = arith.ori %104, %113 : i1 loc("rows"("onnx.Gather"))
    ll.check %114, "node \22rows\22 (onnx.Gather): index {} is out of range [-3, 2]"(%103 : i64) loc("rows"("onnx.Gather"))
    %115 = ll.constant memref<3x3xf32> = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0] loc("rows"("onnx.Gather"))
    %116 = arith.constant 0 : i64 loc("rows"("onnx.Gather"))
    %117 = arith.constant 2 : i64 loc("rows"("onnx.Gather"))
    %118 = memref.alloc(%1) : memref<?x3xf32> loc("rows"("onnx.Gather"))
    "scf.parallel"(%0, %0, %1, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%119: index loc(unknown), %120: index loc(unknown)):
      %121 = memref.load %ids[%119] : memref<?xi64> loc("rows"("onnx.Gather"))
      %122 = arith.cmpi slt, %121, %116 : i64 loc("rows"("onnx.Gather"))
      %123 = arith.addi %121, %107 : i64 loc("rows"("onnx.Gather"))
      %124 = arith.select %122, %123, %121 : i64 loc("rows"("onnx.Gather"))
      %125 = arith.minsi %117, %124 : i64 loc("rows"("onnx.Gather"))
      %126 = arith.maxsi %116, %125 : i64 loc("rows"("onnx.Gather"))
      %127 = arith.index_cast %126 : i64 to index loc("rows"("onnx.Gather"))
      %128 = memref.load %115[%127, %120] : memref<3x3xf32> loc("rows"("onnx.Gather"))
      memref.store %128, %118[%119, %120] : memref<?x3xf32> loc("rows"("onnx.Gather"))
      scf.reduce loc("rows"("onnx.Gather"))
    }) : (index, index, index, index, index, index) -> () loc("rows"("onnx.Gather"))
    %129 = memref.load %trips[] : memref<i64> loc("sums"("onnx.Loop"))
    %130 = memref.alloc(%1) : memref<?x3xf32> loc("sums"("onnx.Loop"))
    "scf.parallel"(%0, %0, %1, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%131: index loc(unknown), %132: index loc(unknown)):
      %133 = memref.load %118[%131, %132] : memref<?x3xf32> loc("sums"("onnx.Loop"))
      memref.store %133, %130[%131, %132] : memref<?x3xf32> loc("sums"("onnx.Loop"))
      scf.reduce loc("sums"("onnx.Loop"))
    }) : (index, index, index, index, index, index) -> () loc("sums"("onnx.Loop"))
    %134 = arith.constant 1 : i64 loc("sums"("onnx.Loop"))
    %135 = arith.constant true loc("sums"("onnx.Loop"))
    %136, %137, %sums = scf.while (%138 = %116, %139 = %135, %140 = %130) : (i64, i1, memref<?x3xf32>) -> (i64, i1, memref<?x3xf32>) {
      %141 = arith.cmpi slt, %138, %129 : i64 loc("sums"("onnx.Loop"))
      %142 = arith.andi %139, %141 : i1 loc("sums"("onnx.Loop"))
      scf.condition(%142) %138, %139, %140 : i64, i1, memref<?x3xf32> loc("sums"("onnx.Loop"))
    } do {
    ^bb0(%143: i64 loc(unknown), %144: i1 loc(unknown), %145: memref<?x3xf32> loc(unknown)):
      %146 = ll.view %145[%0] (%1) : memref<?x3xf32> to memref<?x3x1xf32> loc("next"("onnx.CumSum"))
      %147 = memref.alloc(%1) : memref<?x3x1xf32> loc("next"("onnx.CumSum"))
      ll.scan "add"(%146, %147) : (memref<?x3x1xf32>, memref<?x3x1xf32>) -> () loc("next"("onnx.CumSum"))
      memref.dealloc %145 : memref<?x3xf32> loc("sums"("onnx.Loop"))
      %148 = arith.addi %143, %134 : i64 loc("sums"("onnx.Loop"))
      %149 = ll.view %147[%0] (%1) : memref<?x3x1xf32> to memref<?x3xf32> loc("sums"("onnx.Loop"))
      scf.yield %148, %135, %149 : i64, i1, memref<?x3xf32> loc("sums"("onnx.Loop"))
    } loc("sums"("onnx.Loop"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%150: index loc(unknown)):
      memref.store %40, %70[%0, %150, %0] : memref<1x3x1xf32> loc("places"("onnx.ArgMax"))
      scf.reduce loc("places"("onnx.ArgMax"))
    }) : (index, index, index) -> () loc("places"("onnx.ArgMax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%151: index loc(unknown)):
      %152 = memref.load %70[%0, %151, %0] : memref<1x3x1xf32> loc("places"("onnx.ArgMax"))
      %153 = "scf.parallel"(%0, %2, %4, %40) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%154: index loc(unknown)):
        %155 = memref.load %s[%0, %151, %154] : memref<1x3x3xf32> loc("places"("onnx.ArgMax"))
        scf.reduce(%155 : f32) {
        ^bb0(%156: f32 loc(unknown), %157: f32 loc(unknown)):
          %158 = arith.maximumf %156, %157 : f32 loc("places"("onnx.ArgMax"))
          scf.reduce.return %158 : f32 loc("places"("onnx.ArgMax"))
        } loc("places"("onnx.ArgMax"))
      }) : (index, index, index, f32) -> f32 loc("places"("onnx.ArgMax"))
      %159 = arith.maximumf %152, %153 : f32 loc("places"("onnx.ArgMax"))
      memref.store %159, %70[%0, %151, %0] : memref<1x3x1xf32> loc("places"("onnx.ArgMax"))
      scf.reduce loc("places"("onnx.ArgMax"))
    }) : (index, index, index) -> () loc("places"("onnx.ArgMax"))
    %places = memref.alloc() : memref<1x3x1xi64> loc("places"("onnx.ArgMax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%160: index loc(unknown)):
      memref.store %92, %places[%0, %160, %0] : memref<1x3x1xi64> loc("places"("onnx.ArgMax"))
      scf.reduce loc("places"("onnx.ArgMax"))
    }) : (index, index, index) -> () loc("places"("onnx.ArgMax"))
    "scf.parallel"(%0, %2, %4) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%161: index loc(unknown)):
      %162 = memref.load %places[%0, %161, %0] : memref<1x3x1xi64> loc("places"("onnx.ArgMax"))
      %163 = memref.load %70[%0, %161, %0] : memref<1x3x1xf32> loc("places"("onnx.ArgMax"))
      %164 = "scf.parallel"(%0, %2, %4, %92) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%165: index loc(unknown)):
        %166 = memref.load %s[%0, %161, %165] : memref<1x3x3xf32> loc("places"("onnx.ArgMax"))
        %167 = arith.cmpf oeq, %166, %163 : f32 loc("places"("onnx.ArgMax"))
        %168 = arith.cmpf une, %166, %166 : f32 loc("places"("onnx.ArgMax"))
        %169 = arith.ori %167, %168 : i1 loc("places"("onnx.ArgMax"))
        %170 = arith.index_cast %165 : index to i64 loc("places"("onnx.ArgMax"))
        %171 = arith.select %169, %170, %107 : i64 loc("places"("onnx.ArgMax"))
        scf.reduce(%171 : i64) {
        ^bb0(%172: i64 loc(unknown), %173: i64 loc(unknown)):
          %174 = arith.minsi %172, %173 : i64 loc("places"("onnx.ArgMax"))
          scf.reduce.return %174 : i64 loc("places"("onnx.ArgMax"))
        } loc("places"("onnx.ArgMax"))
      }) : (index, index, index, i64) -> i64 loc("places"("onnx.ArgMax"))
      %175 = arith.minsi %162, %164 : i64 loc("places"("onnx.ArgMax"))
      memref.store %175, %places[%0, %161, %0] : memref<1x3x1xi64> loc("places"("onnx.ArgMax"))
      scf.reduce loc("places"("onnx.ArgMax"))
    }) : (index, index, index) -> () loc("places"("onnx.ArgMax"))
    memref.dealloc %70 : memref<1x3x1xf32> loc("halves"("onnx.Cast"))
    %halves = memref.alloc(%1) : memref<?x3xf16> loc("halves"("onnx.Cast"))
    "scf.parallel"(%0, %0, %1, %2, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%176: index loc(unknown), %177: index loc(unknown)):
      %178 = memref.load %118[%176, %177] : memref<?x3xf32> loc("halves"("onnx.Cast"))
      %179 = arith.truncf %178 : f32 to f16 loc("halves"("onnx.Cast"))
      memref.store %179, %halves[%176, %177] : memref<?x3xf16> loc("halves"("onnx.Cast"))
      scf.reduce loc("halves"("onnx.Cast"))
    }) : (index, index, index, index, index, index) -> () loc("halves"("onnx.Cast"))
    memref.dealloc %118 : memref<?x3xf32> loc("products"("onnx.MatMulInteger"))
    %180 = arith.constant 0 : i32 loc("products"("onnx.MatMulInteger"))
    %products = memref.alloc() : memref<2x2xi32> loc("products"("onnx.MatMulInteger"))
    "scf.parallel"(%0, %0, %10, %10, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%181: index loc(unknown), %182: index loc(unknown)):
      memref.store %180, %products[%181, %182] : memref<2x2xi32> loc("products"("onnx.MatMulInteger"))
      scf.reduce loc("products"("onnx.MatMulInteger"))
    }) : (index, index, index, index, index, index) -> () loc("products"("onnx.MatMulInteger"))
    %183 = ll.constant memref<4x2xi8> = [1, -128, 127, 3, -5, 7, 11, -13] loc("products"("onnx.MatMulInteger"))
    "scf.parallel"(%0, %0, %10, %10, %4, %4) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
    ^bb0(%184: index loc(unknown), %185: index loc(unknown)):
      %186 = memref.load %products[%184, %185] : memref<2x2xi32> loc("products"("onnx.MatMulInteger"))
      %187 = "scf.parallel"(%0, %3, %4, %180) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^bb0(%188: index loc(unknown)):
        %189 = memref.load %bytes[%184, %188] : memref<2x4xi8> loc("products"("onnx.MatMulInteger"))
        %190 = arith.extui %189 : i8 to i32 loc("products"("onnx.MatMulInteger"))
        %191 = memref.load %183[%188, %185] : memref<4x2xi8> loc("products"("onnx.MatMulInteger"))
        %192 = arith.extsi %191 : i8 to i32 loc("products"("onnx.MatMulInteger"))
        %193 = arith.muli %190, %192 : i32 loc("products"("onnx.MatMulInteger"))
        scf.reduce(%193 : i32) {
        ^bb0(%194: i32 loc(unknown), %195: i32 loc(unknown)):
          %196 = arith.addi %194, %195 : i32 loc("products"("onnx.MatMulInteger"))
          scf.reduce.return %196 : i32 loc("products"("onnx.MatMulInteger"))
        } loc("products"("onnx.MatMulInteger"))
      }) : (index, index, index, i32) -> i32 loc("products"("onnx.MatMulInteger"))
      %197 = arith.addi %186, %187 : i32 loc("products"("onnx.MatMulInteger"))
      memref.store %197, %products[%184, %185] : memref<2x2xi32> loc("products"("onnx.MatMulInteger"))
      scf.reduce loc("products"("onnx.MatMulInteger"))
    }) : (index, index, index, index, index, index) -> () loc("products"("onnx.MatMulInteger"))
    func.return %s, %places, %halves, %products, %sums : memref<1x3x3xf32>, memref<1x3x1xi64>, memref<?x3xf16>, memref<2x2xi32>, memref<?x3xf32> loc("products"("onnx.MatMulInteger"))
  } loc(unknown)
} loc(unknown)


builtin.module attributes {ll.opsets = {ai.onnx = 21 : i64, ai.onnx.ml = 3 : i64}, ll.metadata = {graph_name = "g"}, ll.target = "zen5"} {
  func.func @main(%x: memref<1x3xf32>) -> memref<1x16xf32> attributes {ll.inputs = [{name = "x", type = tensor<1x3xf32>}], ll.outputs = [{name = "y", type = tensor<1x16xf32>}], ll.lowered, ll.nested} {
    %0 = memref.alloc() : memref<f32>
    %1 = ll.constant memref<3xf32> = [1.0, 1.0, 1.0]
    %2 = arith.constant 1 : index
    %3 = arith.constant 0 : index
    ll.launch @kernel0(%0, %x, %1) tasks %2 cost %3 : (memref<f32>, memref<1x3xf32>, memref<3xf32>)
    %4 = memref.alloc() : memref<3xf32>
    ll.launch @kernel1(%4, %x, %1, %0) tasks %2 cost %2 : (memref<3xf32>, memref<1x3xf32>, memref<3xf32>, memref<f32>)
    %5 = memref.alloc() : memref<f32>
    ll.launch @kernel2(%5, %4) tasks %2 cost %3 : (memref<f32>, memref<3xf32>)
    %6 = memref.load %0[] : memref<f32>
    %7 = arith.cmpf une, %6, %6 : f32
    %8 = arith.constant 0.000000e+00 : f32
    %9 = arith.select %7, %8, %6 : f32
    %10 = arith.constant 1.000000e+30 : f32
    %11 = arith.cmpf olt, %9, %10 : f32
    ll.check assumption %11, "this IR assumes finite data, and no huge numbers; for such, lower with --no-optimize"
    %y = memref.alloc() : memref<1x16xf32>
    %12 = ll.constant memref<1x1x3x16xf32> = base64 "wvllP6z2mz+/tAM/uxFZvxEUlb++DJi/9CZKP4/1jj/2McY/wBA4v1NSib+x0sW/EOIgP4Twgz9q6Lk/3SMBvzlgg79fz4C/CuELP2rtgj/rEYI/yiEavXcwgr9x2oK/8Jn+vsEAgT8UVYM/IMFHP20bfr+xmIO/WwRnvy9Ydz+Po4g/X381Pz3Px7+rO46/IhhIv3BGoT8rR5Q/R1VXP6iRGL+RDJu/h3Fkv6TXUD0V6KI/JjhwP6FPjT49Tay/"
    %13 = ll.constant memref<16xf32> = [-0.9220351, -1.2261764, 0.2811114, -0.86731917, -1.1835098, 0.044700116, -0.8031632, -1.1417654, -0.76996994, -0.72463936, -1.1007546, -1.2059331, -0.62380266, -1.0597395, -1.3106652, -0.48739758]
    %14 = ll.constant memref<16xf32> = [0.93669313, 0.7462645, 0.27429813, 0.8925328, 0.8233407, 0.23522024, 0.83198994, 0.8858321, 0.2661577, 0.7566298, 0.93210953, 0.34718576, 0.6685774, 0.9610293, 0.4477317, 0.57072324]
    %15 = arith.constant 20 : index
    ll.launch @kernel3(%y, %4, %12, %5, %13, %14, %0) tasks %2 cost %15 : (memref<1x16xf32>, memref<3xf32>, memref<1x1x3x16xf32>, memref<f32>, memref<16xf32>, memref<16xf32>, memref<f32>)
    memref.dealloc %4 : memref<3xf32>
    memref.dealloc %5 : memref<f32>
    memref.dealloc %0 : memref<f32>
    func.return %y : memref<1x16xf32>
  }
  func.func private @kernel0(%0: index, %1: index, %2: index, %3: memref<?xf32>, %4: memref<?xf32>, %5: memref<?xf32>) {
    %6 = arith.constant 1 : index
    %7 = arith.constant 0.000000e+00 : f64
    %8 = vector.broadcast %7 : f64 to vector<16xf64>
    %9 = arith.constant 3 : index
    %10 = vector.create_mask %9 : vector<16xi1>
    %11 = arith.constant 0 : index
    %12 = arith.constant 0.000000e+00 : f32
    %13 = vector.broadcast %12 : f32 to vector<16xf32>
    %14 = arith.constant 0.083333333333333329 : f64
    %15 = arith.constant 1.000000e-30 : f32
    scf.for %16 = %0 to %1 step %6 {
      %17 = vector.maskedload %4[%11], %10, %13 : memref<?xf32>, vector<16xi1>, vector<16xf32> into vector<16xf32>
      %18 = vector.maskedload %5[%11], %10, %13 : memref<?xf32>, vector<16xi1>, vector<16xf32> into vector<16xf32>
      %19 = arith.mulf %17, %18 : vector<16xf32>
      %20 = arith.extf %19 : vector<16xf32> to vector<16xf64>
      %21 = arith.mulf %20, %20 : vector<16xf64>
      %22 = arith.select %10, %21, %8 : vector<16xi1>, vector<16xf64>
      %23 = arith.addf %8, %22 : vector<16xf64>
      %24 = vector.reduction <add>, %23 : vector<16xf64> into f64
      %25 = arith.mulf %24, %14 : f64
      %26 = math.sqrt %25 : f64
      %27 = arith.truncf %26 : f64 to f32
      %28 = arith.cmpf oeq, %27, %12 : f32
      %29 = arith.maximumf %27, %15 : f32
      %30 = arith.select %28, %12, %29 : f32
      memref.store %30, %3[%11] : memref<?xf32>
    }
    func.return
  }
  func.func private @kernel1(%0: index, %1: index, %2: index, %3: memref<?xf32>, %4: memref<?xf32>, %5: memref<?xf32>, %6: memref<?xf32>) {
    %7 = arith.constant 1 : index
    %8 = arith.constant 0 : index
    %9 = arith.constant 0.000000e+00 : f32
    %10 = vector.broadcast %9 : f32 to vector<16xf32>
    %11 = arith.constant 3 : index
    %12 = vector.create_mask %11 : vector<16xi1>
    %13 = arith.constant 1.000000e+00 : f32
    %14 = arith.constant 1.000000e-30 : f32
    scf.for %15 = %0 to %1 step %7 {
      %16 = vector.maskedload %4[%8], %12, %10 : memref<?xf32>, vector<16xi1>, vector<16xf32> into vector<16xf32>
      %17 = vector.maskedload %5[%8], %12, %10 : memref<?xf32>, vector<16xi1>, vector<16xf32> into vector<16xf32>
      %18 = arith.mulf %16, %17 : vector<16xf32>
      %19 = memref.load %6[%8] : memref<?xf32>
      %20 = arith.maximumf %19, %14 : f32
      %21 = arith.divf %13, %20 : f32
      %22 = vector.broadcast %21 : f32 to vector<16xf32>
      %23 = arith.mulf %18, %22 : vector<16xf32>
      vector.maskedstore %3[%8], %12, %23 : memref<?xf32>, vector<16xi1>, vector<16xf32>
    }
    func.return
  }
  func.func private @kernel2(%0: index, %1: index, %2: index, %3: memref<?xf32>, %4: memref<?xf32>) {
    %5 = arith.constant 1 : index
    %6 = arith.constant 0 : index
    scf.for %7 = %0 to %1 step %5 {
      %8 = memref.load %4[%6] : memref<?xf32>
      %9 = memref.load %4[%5] : memref<?xf32>
      %10 = arith.mulf %8, %9 : f32
      memref.store %10, %3[%6] : memref<?xf32>
    }
    func.return
  }
  func.func private @kernel3(%0: index, %1: index, %2: index, %3: memref<?xf32>, %4: memref<?xf32>, %5: memref<?xf32>, %6: memref<?xf32>, %7: memref<?xf32>, %8: memref<?xf32>, %9: memref<?xf32>) {
    %10 = arith.constant 1 : index
    %11 = arith.constant 0 : index
    %12 = arith.constant 16 : index
    %13 = arith.constant 2 : index
    %14 = arith.constant 32 : index
    scf.for %15 = %0 to %1 step %10 {
      %16 = memref.load %4[%11] : memref<?xf32>
      %17 = vector.broadcast %16 : f32 to vector<16xf32>
      %18 = vector.load %5[%12] : memref<?xf32>, vector<16xf32>
      %19 = arith.addf %17, %18 : vector<16xf32>
      %20 = memref.load %4[%10] : memref<?xf32>
      %21 = vector.broadcast %20 : f32 to vector<16xf32>
      %22 = vector.load %5[%11] : memref<?xf32>, vector<16xf32>
      %23 = arith.addf %21, %22 : vector<16xf32>
      %24 = arith.mulf %19, %23 : vector<16xf32>
      %25 = memref.load %4[%13] : memref<?xf32>
      %26 = vector.broadcast %25 : f32 to vector<16xf32>
      %27 = vector.load %5[%14] : memref<?xf32>, vector<16xf32>
      %28 = arith.mulf %26, %27 : vector<16xf32>
      %29 = arith.addf %24, %28 : vector<16xf32>
      %30 = memref.load %6[%11] : memref<?xf32>
      %31 = vector.broadcast %30 : f32 to vector<16xf32>
      %32 = arith.subf %29, %31 : vector<16xf32>
      %33 = vector.load %7[%11] : memref<?xf32>, vector<16xf32>
      %34 = arith.subf %32, %33 : vector<16xf32>
      %35 = vector.load %8[%11] : memref<?xf32>, vector<16xf32>
      %36 = arith.mulf %34, %35 : vector<16xf32>
      %37 = memref.load %9[%11] : memref<?xf32>
      %38 = vector.broadcast %37 : f32 to vector<16xf32>
      %39 = arith.mulf %36, %38 : vector<16xf32>
      vector.store %39, %3[%11] : memref<?xf32>, vector<16xf32>
    }
    func.return
  }
}
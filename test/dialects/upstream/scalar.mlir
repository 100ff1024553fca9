// RUN: opt-tool %s --print-op-generic | opt-tool | opt-tool | filecheck %s

// arith, math and complex, with their flags and on tensors.
func.func @f(%x: f32, %low: f32, %n: i32, %t: tensor<?xf32>, %z: complex<f32>) {
  // CHECK: %rest = arith.remf %x, %x fastmath<fast>
  %rest = arith.remf %x, %x fastmath<fast> : f32
  // CHECK: %half = arith.truncf %x to_nearest_even fastmath<contract>
  %half = arith.truncf %x to_nearest_even fastmath<contract> : f32 to f16
  // CHECK: %brain = arith.convertf %half
  %brain = arith.convertf %half : f16 to bf16
  // CHECK: %byte = arith.trunci %n overflow<nsw>
  %byte = arith.trunci %n overflow<nsw> : i32 to i8
  // CHECK: %wide = arith.extui %n nneg
  %wide = arith.extui %n nneg : i32 to i64
  // CHECK: %ratio = arith.divsi %n, %n exact
  %ratio = arith.divsi %n, %n exact : i32
  // CHECK: %i = arith.index_castui %n
  %i = arith.index_castui %n : i32 to index
  // CHECK: %less = arith.cmpf olt, %t, %t fastmath<nnan>
  %less = arith.cmpf olt, %t, %t fastmath<nnan> : tensor<?xf32>
  // CHECK: %least = arith.select %less, %t, %t
  %least = arith.select %less, %t, %t : tensor<?xi1>, tensor<?xf32>
  // CHECK: %whole = arith.fptosi %t
  %whole = arith.fptosi %t : tensor<?xf32> to tensor<?xi32>
  // CHECK: %nan = math.isnan %t
  %nan = math.isnan %t : tensor<?xf32>
  %both = arith.andi %nan, %less : tensor<?xi1>
  // CHECK: %clamped = math.clampf %x to [%low, %rest]
  %clamped = math.clampf %x to [%low, %rest] : f32
  // CHECK: %sin, %cos = math.sincos %x
  %sin, %cos = math.sincos %x : f32
  // CHECK: %tail = math.erfc %x
  %tail = math.erfc %x : f32
  // CHECK: %power = complex.powi %z, %n
  %power = complex.powi %z, %n : complex<f32>, i32
  return
}

// RUN: opt-tool %S/Inputs/version1/paired_products.mlir --run --backend native --input 'x=[[1, 2, 3]]' | filecheck %s

// Vector IR of format version 1 may name the target "zen5", and hold products in a form that no
// pass writes. This one multiplies by the 3x16 matrix of sin(1), sin(2), ... sin(48).
// CHECK: y: tensor<1x16xf32> = {{\[\[}}1.918{{[0-9]*}}, 0.994{{[0-9]*}}, -0.843{{[0-9]*}}, -1.906

// RUN: %opt --fuse-products | FileCheck %s
// RUN: %opt | sed 's/version 1/& attributes {tile.precise}/' | kiln-opt --fuse-products | FileCheck %s --check-prefix=PRECISE

// PRECISE: "sums_but_not_differences"
// PRECISE-NOT: math.fma
// CHECK-LABEL: "sums_but_not_differences"
tile.kernel "sums_but_not_differences" version 1 {
  %n = tile.scalar "n" : i32
  %x = tile.scalar "x" : f32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[PRODUCT:.*]] = arith.mulf %[[X:.*]], %[[X]]
  // CHECK: math.fma %[[X]], %[[X]], %[[X]]
  // CHECK: arith.subf %[[PRODUCT]], %[[X]]
  %product = arith.mulf %x, %x : f32
  %sum = arith.addf %x, %product : f32
  %difference = arith.subf %product, %x : f32
}

// CHECK-LABEL: "an_exponent_under_a_small_maximum"
tile.kernel "an_exponent_under_a_small_maximum" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %factor = arith.constant 0.3 : f32
  %s = tile.alloc "s" {layout = #sums} : !sums
  %peak = tile.alloc "peak" {layout = #row} : !row
  // CHECK: tile.seldom
  // CHECK: scf.if
  // CHECK: %[[ROUNDED:.*]] = arith.mulf
  // CHECK: tile.store %[[ROUNDED]]
  // CHECK: %[[FACTOR:.*]] = arith.select
  // CHECK: %[[EXPONENT:.*]] = math.fma %{{.*}}, %[[FACTOR]]
  // CHECK: math.exp2 %[[EXPONENT]]
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
    %most = tile.load %peak[%i] : (!row, i32) -> f32
    %scaled = arith.mulf %x, %factor : f32
    %exponent = arith.subf %scaled, %most : f32
    %y = math.exp2 %exponent : f32
    tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
  }
}

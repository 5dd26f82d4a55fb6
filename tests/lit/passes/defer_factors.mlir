// RUN: %opt --defer-factors | FileCheck %s
// RUN: %opt | sed 's/version 1/& attributes {tile.precise}/' | kiln-opt --defer-factors | FileCheck %s --check-prefix=PRECISE

// PRECISE: arith.mulf
// PRECISE: tile.reduce max
// PRECISE-NOT: arith.mulf
// PRECISE: "factor_before_a_sum"
// CHECK-LABEL: "softmax"
tile.kernel "softmax" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %factor = arith.constant 0.25 : f32
  %s = tile.alloc "s" : !sums
  %peak = tile.alloc "peak" : !row
  // CHECK: tile.parallel [64, 64]
  // CHECK: %[[PLAIN:.*]] = tile.load
  // CHECK: tile.store %[[PLAIN]]
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
    %y = arith.mulf %x, %factor : f32
    tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
  }
  // CHECK: tile.reduce max
  // CHECK: tile.parallel [64]
  // CHECK: arith.mulf
  tile.reduce max %s to %peak axis 1 : !sums, !row
  // CHECK: tile.parallel [64, 64]
  // CHECK: %[[SCALED:.*]] = arith.mulf
  // CHECK: arith.subf %[[SCALED]]
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
    %most = tile.load %peak[%i] : (!row, i32) -> f32
    %y = arith.subf %x, %most : f32
    tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
  }
}

// CHECK-LABEL: "factor_before_a_sum"
tile.kernel "factor_before_a_sum" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %factor = arith.constant 0.25 : f32
  %s = tile.alloc "s" : !sums
  %total = tile.alloc "total" : !row
  // CHECK: %[[SCALED:.*]] = arith.mulf
  // CHECK: tile.store %[[SCALED]]
  // CHECK: tile.reduce sum
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
    %y = arith.mulf %x, %factor : f32
    tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
  }
  tile.reduce sum %s to %total axis 1 : !sums, !row
}

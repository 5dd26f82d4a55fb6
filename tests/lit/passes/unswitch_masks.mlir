// RUN: %opt --unswitch-masks | FileCheck %s

// CHECK-LABEL: "boundary"
tile.kernel "boundary" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %low = arith.constant 0xFF800000 : f32
  %s = tile.alloc "s" {layout = #sums} : !sums
  // CHECK: scf.for
  // CHECK: %[[INTERIOR:.*]] = arith.cmpi slt
  // An interior tile would only get its own elements back, so it does nothing.
  // CHECK: scf.if %{{.*}} {
  // CHECK-NOT: tile.parallel
  // CHECK: } else {
  // CHECK: tile.parallel
  // CHECK: arith.select
  scf.for %k = %c0 to %n step %c1 : i32 {
    %start = arith.muli %k, %c64 overflow<nsw> : i32
    tile.parallel [64, 64] attributes {layout = #sums} {
    ^bb0(%i: i32, %j: i32):
      %at = arith.addi %start, %j overflow<nsw> : i32
      %inside = arith.cmpi slt, %at, %n : i32
      %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
      %y = arith.select %inside, %x, %low : f32
      tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
    }
  }
}

// CHECK-LABEL: "mask_from_data"
tile.kernel "mask_from_data" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %s = tile.alloc "s" {layout = #sums} : !sums
  // CHECK-NOT: scf.if
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] attributes {layout = #sums} {
    ^bb0(%i: i32, %j: i32):
      %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
      %positive = arith.cmpf ogt, %x, %zero : f32
      %y = arith.select %positive, %x, %zero : f32
      tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
    }
  }
}

// CHECK-LABEL: "rows_that_repeat"
tile.kernel "rows_that_repeat" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c16 = arith.constant 16 : i32
  %low = arith.constant 0xFF800000 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %s = tile.alloc "s" {layout = #sums} : !sums
  // CHECK: scf.for
  // CHECK: %[[MOST:.*]] = arith.constant 15 : i64
  // CHECK: %[[LAST:.*]] = arith.addi %{{.*}}, %[[MOST]]
  // CHECK: arith.cmpi slt, %[[LAST]]
  // CHECK: scf.if
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] attributes {layout = #sums} {
    ^bb0(%i: i32, %j: i32):
      %row = arith.remsi %i, %c16 : i32
      %at = arith.addi %k, %row overflow<nsw> : i32
      %inside = arith.cmpi slt, %at, %n : i32
      %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
      %y = arith.select %inside, %x, %low : f32
      tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
    }
  }
}

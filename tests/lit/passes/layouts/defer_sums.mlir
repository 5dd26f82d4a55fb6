// RUN: %opt --defer-sums | FileCheck %s

// CHECK-LABEL: "running_totals"
tile.kernel "running_totals" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %s = tile.alloc "s" {layout = #sums} : !sums
  %part = tile.alloc "part" {layout = #row} : !row
  %decay = tile.alloc "decay" {layout = #row} : !row
  tile.fill %decay, %one : !row, f32
  // CHECK: %[[TOTAL:.*]] = tile.alloc "total"
  %total = tile.alloc "total" {layout = #row} : !row
  tile.fill %total, %zero : !row, f32
  // CHECK: %[[SHARES:.*]] = tile.alloc "total_shares" {{.*}}<64x4xf32, fragment>
  // CHECK: scf.for
  // CHECK: tile.warp_reduce sum
  // CHECK-NEXT: tile.parallel [64, 4]
  // CHECK-NOT: tile.parallel
  // CHECK: tile.reduce sum %[[SHARES]] to %[[TOTAL]]
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.reduce sum %s to %part axis 1 : !sums, !row
    tile.parallel [64] attributes {layout = #row} {
    ^bb0(%i: i32):
      %t = tile.load %total[%i] : (!row, i32) -> f32
      %d = tile.load %decay[%i] : (!row, i32) -> f32
      %p = tile.load %part[%i] : (!row, i32) -> f32
      %scaled = arith.mulf %t, %d : f32
      %sum = arith.addf %scaled, %p : f32
      tile.store %sum, %total[%i] : f32, !row, i32
    }
  }

  // Each share would count the first value.
  // CHECK-NOT: _shares
  %other = tile.alloc "other" {layout = #row} : !row
  tile.fill %total, %one : !row, f32
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.reduce sum %s to %other axis 1 : !sums, !row
    tile.parallel [64] attributes {layout = #row} {
    ^bb0(%i: i32):
      %t = tile.load %total[%i] : (!row, i32) -> f32
      %p = tile.load %other[%i] : (!row, i32) -> f32
      %sum = arith.addf %t, %p : f32
      tile.store %sum, %total[%i] : f32, !row, i32
    }
  }
}

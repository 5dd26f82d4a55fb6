// RUN: %opt --fold-clears | FileCheck %s

// CHECK-LABEL: "straight"
tile.kernel "straight" version 1 attributes {tile.arch = "sm_90a"} {
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK-NOT: tile.fill
  // CHECK: tile.mma {{.*}} accumulate %false
  tile.fill %c, %zero : !sums, f32
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
}

// CHECK-LABEL: "loop_that_may_not_run"
tile.kernel "loop_that_may_not_run" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK-NOT: tile.fill
  // CHECK: scf.if
  // CHECK-NEXT: tile.fill
  // CHECK: scf.for %[[K:[^ ]*]]
  // CHECK: %[[LATER:.*]] = arith.cmpi sgt, %[[K]], %c0
  // CHECK: tile.mma {{.*}} accumulate %[[LATER]]
  tile.fill %c, %zero : !sums, f32
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  }
}

// CHECK-LABEL: "not_zero"
tile.kernel "not_zero" version 1 attributes {tile.arch = "sm_90a"} {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %one = arith.constant 1.0 : f32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: tile.fill
  // CHECK-NOT: accumulate
  tile.fill %c, %one : !sums, f32
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
}

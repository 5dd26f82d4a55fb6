// RUN: %opt --take-turns | FileCheck %s

// CHECK-LABEL: "three_warpgroups"
tile.kernel "three_warpgroups" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 384 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %s = tile.alloc "s" : !sums
  %o = tile.alloc "o" : !sums
  // CHECK: tile.take_turn
  // CHECK-COUNT-2: tile.mma
  // CHECK-NEXT: tile.pass_turn
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
    tile.mma [64, 64, 16] %a, %a, %o {warpgroup} : !shared, !shared, !sums
  } {tile.rotated}
}

// CHECK-LABEL: "a_barrier_would_deadlock"
tile.kernel "a_barrier_would_deadlock" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 384 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %s = tile.alloc "s" : !sums
  // CHECK-NOT: _turn
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
    tile.barrier
  } {tile.rotated}
}

// CHECK-LABEL: "two_warpgroups"
tile.kernel "two_warpgroups" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 256 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %s = tile.alloc "s" : !sums
  %m = tile.alloc "m" : !row
  // CHECK: tile.take_turn
  // CHECK-NEXT: tile.mma
  // CHECK-NEXT: tile.warp_reduce
  // CHECK-NEXT: tile.pass_turn
  tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
  tile.warp_reduce max %s to %m axis 1 : !sums, !row
  // CHECK-NOT: _turn
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
  } {tile.rotated}
}

// RUN: %opt --sink-releases | FileCheck %s

// CHECK-LABEL: "into_the_next_trip"
tile.kernel "into_the_next_trip" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: tile.mma [
  // CHECK-NEXT: tile.mma_wait 1
  // CHECK: scf.if
  // CHECK-NEXT: tile.release %{{.*}} {tile.settled}
  // CHECK: tile.stages
  // CHECK: scf.if
  // CHECK-NEXT: tile.release
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.wait %ring
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
    tile.release %ring
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "one_slot_cannot_wait"
tile.kernel "one_slot_cannot_wait" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 1 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: tile.mma [
  // CHECK-NEXT: tile.release
  // CHECK-NOT: tile.release
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.wait %ring
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
    tile.release %ring
  } {tile.stages = 3 : i32}
}

// RUN: %opt --place-waits | FileCheck %s

// CHECK-LABEL: "as_late_as_possible"
tile.kernel "as_late_as_possible" version 1 attributes {tile.arch = "sm_90a"} {
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: %[[S:.*]] = tile.alloc "s"
  // CHECK: %[[O:.*]] = tile.alloc "o"
  %s = tile.alloc "s" {layout = #sums} : !sums
  %o = tile.alloc "o" {layout = #sums} : !sums
  %r = tile.alloc "r" {layout = #row} : !row
  // CHECK: tile.mma [
  // CHECK-NEXT: tile.mma [
  // CHECK-NEXT: tile.fill
  // CHECK-NEXT: tile.mma_wait 1 frees {{.*}}%[[S]] :
  // CHECK-NEXT: tile.warp_reduce
  // CHECK-NEXT: tile.mma_wait 0 frees {{.*}}%[[O]] :
  // CHECK-NEXT: tile.fill
  tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
  tile.mma [64, 64, 16] %a, %a, %o {warpgroup} : !shared, !shared, !sums
  tile.fill %r, %zero : !row, f32
  tile.warp_reduce max %s to %r axis 1 : !sums, !row
  tile.fill %o, %zero : !sums, f32
}

// CHECK-LABEL: "a_chain_needs_none_until_the_end"
tile.kernel "a_chain_needs_none_until_the_end" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: scf.for
  // CHECK-NEXT: tile.mma [
  // CHECK-NEXT: {{^ *}} }
  // CHECK-NEXT: tile.mma_wait 0
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  }
}

// CHECK-LABEL: "operand_overwritten_in_the_next_trip"
tile.kernel "operand_overwritten_in_the_next_trip" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: scf.for
  // CHECK-NEXT: tile.mma_wait 0
  // CHECK-NEXT: tile.fetch
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  }
}

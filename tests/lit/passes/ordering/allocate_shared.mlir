// RUN: %opt --allocate-shared | FileCheck %s

// CHECK-LABEL: "one_after_the_other"
tile.kernel "one_after_the_other" version 1 {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %B = tile.tensor input "B"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-SAME: tile.shared_bytes = 8192
  // CHECK: tile.alloc "a" {tile.offset = 0 :
  // CHECK: tile.alloc "b" {tile.offset = 0 :
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  tile.fetch %A[%c0, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  tile.fetch %B[%c0, %c0] to %b by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "a_loop_keeps_both_live"
tile.kernel "a_loop_keeps_both_live" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %B = tile.tensor input "B"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-SAME: tile.shared_bytes = 16384
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
    tile.fetch %B[%c0, %c0] to %b by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  }
}

// CHECK-LABEL: "slots_and_their_barriers"
tile.kernel "slots_and_their_barriers" version 1 attributes {tile.arch = "sm_90a"} {
  %n = tile.scalar "n" : i32
  // CHECK-SAME: tile.shared_bytes = 24624
  // CHECK: tile.ring {{.*}}barriers = 24576
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
}

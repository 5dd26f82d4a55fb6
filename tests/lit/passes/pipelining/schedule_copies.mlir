// RUN: %opt --schedule-copies | FileCheck %s

// CHECK-LABEL: "ring"
tile.kernel "ring" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // Two trips are fetched ahead. Each closes a group even if it does not exist.
  // CHECK: scf.for %{{.*}} to %c2_i32
  // CHECK: scf.if
  // CHECK: tile.fetch
  // CHECK: {{^ *}} }
  // CHECK-NEXT: tile.copy_group
  // CHECK: scf.for
  // CHECK: tile.copy_wait 1
  // CHECK: tile.barrier
  // CHECK: scf.if
  // CHECK: tile.fetch
  // CHECK: {{^ *}} }
  // CHECK-NEXT: tile.copy_group
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "neighbours_share_a_wait"
tile.kernel "neighbours_share_a_wait" version 1 {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %B = tile.tensor input "B"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  // CHECK: tile.fetch
  // CHECK-NEXT: tile.fetch
  // CHECK-NEXT: tile.copy_group
  // CHECK-NEXT: tile.copy_wait 0 fills %{{.*}}, %
  // CHECK-NEXT: tile.load
  tile.fetch %A[%c0, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.fetch %B[%c0, %c0] to %b by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
}

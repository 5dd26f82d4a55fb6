// RUN: %opt --read-ahead | FileCheck %s

!numbers = !tile.tensor<1, i32>

// CHECK-LABEL: "pages"
tile.kernel "pages" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %fixed = tile.tensor input "fixed"[%c512 : i32] : !numbers
  %changing = tile.tensor inout "changing"[%c512 : i32] : !numbers
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[FIXED:.*]] = tile.tensor input "fixed"
  // CHECK: %[[CHANGING:.*]] = tile.tensor inout "changing"
  // CHECK: %[[FIRST:.*]] = tile.load %[[FIXED]][%c0_i32]
  // CHECK: scf.for %[[K:[^ ]*]] = {{.*}} iter_args(%[[ROW:.*]] = %[[FIRST]])
  // The last trip reads its own number again.
  // CHECK: %[[STEP:.*]] = arith.select %{{.*}}, %c1_i32, %c0_i32
  // CHECK: %[[AT:.*]] = arith.addi %[[K]], %[[STEP]]
  // CHECK: %[[NEXT:.*]] = tile.load %[[FIXED]][%[[AT]]]
  // A number that may change is read in its own trip.
  // CHECK: %[[COLUMN:.*]] = tile.load %[[CHANGING]][%[[K]]]
  // CHECK: tile.fetch %{{.*}}[%[[ROW]], %[[COLUMN]]]
  // CHECK: scf.yield %[[NEXT]]
  tile.roles attributes {warps = 1 : i32} producer {
    scf.for %k = %c0 to %n step %c1 : i32 {
      %row = tile.load %fixed[%k] : (!numbers, i32) -> i32
      %column = tile.load %changing[%k] : (!numbers, i32) -> i32
      tile.acquire %ring
      tile.fetch %A[%row, %column] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
      tile.commit %ring
    } {tile.stages = 3 : i32}
  } consumer {
    // CHECK: consumer
    // CHECK-NOT: iter_args
    scf.for %k = %c0 to %n step %c1 : i32 {
      %row = tile.load %fixed[%k] : (!numbers, i32) -> i32
      tile.wait %ring
      tile.release %ring
      tile.store %row, %changing[%k] : i32, !numbers, i32
    } {tile.stages = 3 : i32}
  }
}

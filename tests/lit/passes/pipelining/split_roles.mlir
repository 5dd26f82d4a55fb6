// RUN: %opt --split-roles | FileCheck %s

// CHECK-LABEL: "product"
tile.kernel "product" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: producer
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: %[[ROW:.*]] = arith.muli
  // CHECK-NEXT: tile.acquire
  // CHECK-NEXT: tile.fetch %{{.*}}[%[[ROW]],
  // CHECK-NEXT: tile.commit
  // CHECK-NEXT: tile.stages
  // CHECK: consumer
  // CHECK-NOT: tile.{{acquire|fetch|commit}}
  // CHECK: tile.wait
  // CHECK-NEXT: tile.mma
  // CHECK-NEXT: tile.release
  tile.roles attributes {warps = 1 : i32} producer {
  ^bb0:
  } consumer {
    %c = tile.alloc "c" {layout = #sums} : !sums
    scf.for %k = %c0 to %n step %c1 : i32 {
      %row = arith.muli %k, %c64 : i32
      tile.acquire %ring
      tile.fetch %A[%row, %c0] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
      tile.commit %ring
      tile.wait %ring
      tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
      tile.release %ring
    } {tile.stages = 3 : i32}
  }
}

// CHECK-LABEL: "a_ring_of_the_consumers_own"
tile.kernel "a_ring_of_the_consumers_own" version 1 attributes {tile.arch = "sm_90a"} {
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 2 {through_registers} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.acquire
  // CHECK: } consumer {
  // CHECK-NEXT: tile.acquire
  // CHECK-NEXT: tile.commit
  tile.roles attributes {warps = 1 : i32} producer {
  ^bb0:
  } consumer {
    tile.acquire %ring
    tile.commit %ring
  }
}

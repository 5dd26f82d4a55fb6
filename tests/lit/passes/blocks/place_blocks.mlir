// RUN: %opt --fill-schedule --place-blocks | FileCheck %s

// CHECK-LABEL: "one_block_each"
tile.kernel "one_block_each" version 1 {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %X = tile.tensor input "X"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[GRID:.*]] = tile.grid
  // CHECK: tile.block
  // CHECK-NOT: tile.roles
  // CHECK-NOT: %[[GRID]]{{[^0-9]}}
  %x = tile.load %X[%bx] : (!vector, i32) -> f32
}

// CHECK-LABEL: "persistent_pairs"
tile.kernel "persistent_pairs" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %B = tile.tensor input "B"[%c512, %c512 : i32, i32] : !matrix
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  // CHECK-SAME: tile.optional_pairs, tile.schedule = #tile.schedule<"cluster=1x2x1 band=16 dispatch=in_turn
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  %ring = tile.ring %a, %b stages 8 {handed} : !shared, !shared
  %bx, %by = tile.grid[%n, %n] threads 128 : (i32, i32) -> (i32, i32)
  // CHECK: tile.roles shares
  // CHECK: consumer
  // CHECK: scf.for
  // CHECK: scf.for
  // CHECK: multicast
  // A block that only keeps its partner company writes nothing.
  // CHECK: scf.if
  // CHECK-NEXT: tile.parallel
  // CHECK: {tile.blocks}
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.acquire %ring
    tile.fetch %A[%by, %c0] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %B[%bx, %c0] to %b by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.commit %ring
  } {tile.stages = 3 : i32}
  tile.parallel [64] {
  ^bb0(%i: i32):
    tile.store %zero, %Y[%i] : f32, !vector, i32
  }
}

// CHECK-LABEL: "atomics_forbid_idle_partners"
tile.kernel "atomics_forbid_idle_partners" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 3 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.roles attributes
  // CHECK-NOT: multicast
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.acquire %ring
    tile.fetch %A[%k, %c0] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.commit %ring
  } {tile.stages = 3 : i32}
  tile.parallel [64] {
  ^bb0(%i: i32):
    %old = tile.atomic add %zero, %Y[%bx] : (f32, !vector, i32) -> f32
  }
}

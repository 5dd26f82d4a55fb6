// RUN: %opt --mark-edges | FileCheck %s

// CHECK-LABEL: "edges"
tile.kernel "edges" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.dim "n" : i32
  %A = tile.tensor input "A"[%n, %n : i32, i32] : !matrix
  %stays = tile.alloc "stays" : !shared
  %moves = tile.alloc "moves" : !shared
  %twice = tile.alloc "twice" : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.fetch {{.*}} edge = 0 : i32, edge_loops = 1
  // CHECK-NOT: edge
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%bx, %k] to %stays by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %A[%k, %bx] to %moves by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %A[%bx, %k] to %twice by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %A[%c0, %k] to %twice by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  }
}

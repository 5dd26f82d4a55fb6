// RUN: %opt --plan-registers --defer-stores | FileCheck %s

!tall = !tile.buffer<64x256xf16, shared>
!wide = !tile.buffer<64x256xf32, fragment>
!result = !tile.buffer<64x256xf16, fragment>
!staging = !tile.buffer<8x1x16x64xf16, shared>
#wide = #tile.fragment<reg [(2, 1, 1), (2, 0, 8), (32, 1, 8)], lane [(4, 1, 2), (8, 0, 1)], warp [(4, 0, 16)]>

// CHECK-LABEL: "two_of_four_batches_wait"
tile.kernel "two_of_four_batches_wait" version 1 attributes {tile.arch = "sm_90a", tile.shared_bytes = 200000 : i32} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.dim "n" : i32
  %C = tile.tensor output "C"[%n, %n : i32, i32] : !matrix
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !tall
  %staging = tile.alloc "staging" : !staging
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: registers = 240
  // CHECK: tile.mma
  // CHECK-NEXT: tile.flush_held %{{[0-9]+}} :
  // CHECK: tile.flush_held {{.*}}all
  // CHECK: tile.flush {{.*}}held = 2
  // CHECK: tile.flush_held {{.*}}all
  tile.roles attributes {warps = 1 : i32} producer {
  } consumer {
    scf.for %work = %c0 to %n step %c1 : i32 {
      %c = tile.alloc "c" {layout = #wide} : !wide
      scf.for %k = %c0 to %n step %c1 : i32 {
        tile.mma [64, 256, 16] %a, %b, %c {warpgroup} : !shared, !tall, !wide
      }
      %result = tile.alloc "result" {layout = #wide} : !result
      tile.flush %result to %C[%work, %c0] through %staging {axes = array<i32: 0, 1>} : !result, !matrix, i32, i32, !staging
    }
  }
}

// CHECK-LABEL: "something_needs_the_stores"
tile.kernel "something_needs_the_stores" version 1 attributes {tile.arch = "sm_90a", tile.shared_bytes = 200000 : i32} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.dim "n" : i32
  %C = tile.tensor output "C"[%n, %n : i32, i32] : !matrix
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !tall
  %staging = tile.alloc "staging" : !staging
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: held
  tile.roles attributes {warps = 1 : i32} producer {
  } consumer {
    scf.for %work = %c0 to %n step %c1 : i32 {
      %c = tile.alloc "c" {layout = #wide} : !wide
      scf.for %k = %c0 to %n step %c1 : i32 {
        tile.mma [64, 256, 16] %a, %b, %c {warpgroup} : !shared, !tall, !wide
      }
      %result = tile.alloc "result" {layout = #wide} : !result
      tile.flush %result to %C[%work, %c0] through %staging {axes = array<i32: 0, 1>} : !result, !matrix, i32, i32, !staging
      tile.barrier {drain}
    }
  }
}

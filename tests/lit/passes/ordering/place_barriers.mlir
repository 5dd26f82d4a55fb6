// RUN: %opt --place-barriers | FileCheck %s

// CHECK-LABEL: "write_read_read_write"
tile.kernel "write_read_read_write" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %B = tile.tensor input "B"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  // CHECK-NOT: tile.barrier
  // CHECK: tile.fetch
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.load
  // CHECK-NEXT: tile.load
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.fetch
  tile.fetch %A[%c0, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  %y = tile.load %a[%c1, %c0] : (!shared, i32, i32) -> f16
  tile.fetch %B[%c0, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "tiles_that_share_memory"
tile.kernel "tiles_that_share_memory" version 1 {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  %b = tile.alloc "b" {tile.offset = 8192 : i32} : !shared
  %c = tile.alloc "c" {tile.offset = 0 : i32} : !shared
  // CHECK: tile.load
  // CHECK-NEXT: tile.fetch
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.fetch
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  tile.fetch %A[%c0, %c0] to %b by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.fetch %A[%c0, %c0] to %c by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "around_a_loop"
tile.kernel "around_a_loop" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  // CHECK: scf.for
  // CHECK-COUNT-2: tile.barrier
  // CHECK-NOT: tile.barrier
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  }
}

// CHECK-LABEL: "global_memory"
tile.kernel "global_memory" version 1 {
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.store
  // CHECK: tile.barrier
  // CHECK-NEXT: tile.load
  tile.parallel [64] {
  ^bb0(%i: i32):
    tile.store %zero, %Y[%i] : f32, !vector, i32
  }
  %x = tile.load %Y[%c1] : (!vector, i32) -> f32
}

// CHECK-LABEL: "proxy_fence"
tile.kernel "proxy_fence" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: tile.fetch
  // CHECK-NEXT: tile.barrier {fence_shared}
  // CHECK-NEXT: tile.mma
  tile.fetch %A[%c0, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
}

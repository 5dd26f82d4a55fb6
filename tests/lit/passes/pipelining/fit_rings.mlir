// RUN: %opt --fit-rings | FileCheck %s

// Each slot takes 8 KiB of sm_86's 99.
// CHECK-LABEL: "too_deep"
tile.kernel "too_deep" version 1 attributes {tile.arch = "sm_86"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  // CHECK: tile.ring %{{.*}} stages 12
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 20 : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.fetch %A[%c0, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "fits"
tile.kernel "fits" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  // CHECK: tile.ring %{{.*}} stages 20
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 20 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.fetch %A[%c0, %c0] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "one_stage_is_no_ring"
tile.kernel "one_stage_is_no_ring" version 1 attributes {tile.arch = "sm_86"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  // CHECK-NOT: tile.ring
  %a = tile.alloc "a" : !tile.buffer<512x64xf16, shared>
  %ring = tile.ring %a stages 3 : !tile.buffer<512x64xf16, shared>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.fetch %A[%c0, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !tile.buffer<512x64xf16, shared>
}

// RUN: %opt --expand-fetches | FileCheck %s

// CHECK-LABEL: "known_to_be_aligned"
tile.kernel "known_to_be_aligned" version 1 attributes {tile.arch = "sm_90a"} {
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: scf.if
  // CHECK: tile.fetch {{.*}} by tma
  // CHECK-NOT: tile.parallel
  tile.fetch %A[%bx, %c64] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "only_the_device_knows"
tile.kernel "only_the_device_knows" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: scf.if
  // CHECK-NEXT: tile.fetch {{.*}} by tma
  // CHECK-NEXT: } else {
  // CHECK-NEXT: tile.parallel [64, 64] attributes {layout
  tile.fetch %A[%c0, %bx] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// CHECK-LABEL: "as_wide_as_the_alignment"
tile.kernel "as_wide_as_the_alignment" version 1 attributes {tile.arch = "sm_80"} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %Odd = tile.tensor input "Odd"[%c512, %c512 : i32, i32] {tile.facts = array<i32: 1, 4, 0, 0>} : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.fetch
  // CHECK: tile.parallel {{.*}}tile.async = 8
  // CHECK: tile.parallel {{.*}}tile.async = 2
  tile.fetch %A[%c0, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.fetch %Odd[%c0, %c0] to %a by async {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

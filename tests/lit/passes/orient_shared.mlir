// RUN: %opt --orient-shared | FileCheck %s

// CHECK-LABEL: "follows_the_tensor"
tile.kernel "follows_the_tensor" version 1 {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %At = tile.tensor input "At"[%c512, %c512 : i32, i32] {tile.facts = array<i32: 0, 16, 1, 0>} : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.alloc "a" {{.*}}unit_axis = 1, line_bytes = 128, swizzled = true
  // CHECK: tile.alloc "t" {{.*}}unit_axis = 0, line_bytes = 128, swizzled = true
  // CHECK: tile.alloc "own" {{.*}}unit_axis = 1, line_bytes = 32, swizzled = false>, tile.pinned
  %a = tile.alloc "a" : !shared
  %t = tile.alloc "t" : !shared
  %own = tile.alloc "own" {layout = #tile.shared<unit_axis = 1, line_bytes = 32, swizzled = false>} : !shared
  tile.fetch %A[%c0, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.fetch %At[%c0, %c0] to %t by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  tile.fetch %At[%c0, %c0] to %own by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
}

// RUN: %opt --resolve-slices | FileCheck %s

// CHECK-LABEL: "row_of_a_tile"
tile.kernel "row_of_a_tile" version 1 {
  %c0 = arith.constant 0 : i32
  %c8 = arith.constant 8 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[C:.*]] = tile.alloc "c"
  // CHECK-NOT: tile.slice
  // CHECK: ^bb0(%[[I:.*]]: i32)
  // CHECK: tile.store %{{.*}}, %[[C]][%c8_i32, %[[I]]]
  %c = tile.alloc "c" : !sums
  %part = tile.slice %c[%c8, %c0] [0, 64] : !sums -> !row
  tile.parallel [64] {
  ^bb0(%i: i32):
    tile.store %zero, %part[%i] : f32, !row, i32
  }
}

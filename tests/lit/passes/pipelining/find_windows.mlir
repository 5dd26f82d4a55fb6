// RUN: %opt --find-windows | FileCheck %s

// CHECK-LABEL: "a_window"
tile.kernel "a_window" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.parallel
  // CHECK: tile.fetch
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = arith.addi %k, %i overflow<nsw> : i32
      %x = tile.load %A[%r, %j] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "rows_from_a_table"
tile.kernel "rows_from_a_table" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.fetch
  // CHECK: tile.parallel
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = tile.load %R[%i] : (!tile.tensor<1, i32>, i32) -> i32
      %x = tile.load %A[%r, %j] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

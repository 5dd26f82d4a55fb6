// RUN: %opt --find-gathers | FileCheck %s

// CHECK-LABEL: "whole_rows"
tile.kernel "whole_rows" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: tile.parallel {{.*}}tile.async
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = tile.load %R[%i] : (!tile.tensor<1, i32>, i32) -> i32
      %x = tile.load %A[%r, %j] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "single_elements"
tile.kernel "single_elements" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.async
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = tile.load %R[%j] : (!tile.tensor<1, i32>, i32) -> i32
      %x = tile.load %A[%i, %r] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

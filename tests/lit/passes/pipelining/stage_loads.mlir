// RUN: %opt --stage-loads | FileCheck %s

// CHECK-LABEL: "scales"
tile.kernel "scales" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %S = tile.tensor input "S"[%c512, %c512 : i32, i32] : !floats
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: tile.parallel [1, 64]
  // CHECK: tile.load {{.*}}tile.tensor<2, f32>
  // CHECK: tile.parallel [64, 64]
  // CHECK-NOT: tile.tensor<2, f32>
  // CHECK: tile.gemm
  %c = tile.alloc "c" : !sums
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %s = tile.load %S[%k, %j] : (!floats, i32, i32) -> f32
      %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
      %y = arith.mulf %x, %s : f32
      tile.store %y, %c[%i, %j] : f32, !sums, i32, i32
    }
    tile.gemm %a, %a, %c : !shared, !shared, !sums
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "a_serial_loop"
tile.kernel "a_serial_loop" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %S = tile.tensor input "S"[%c512, %c512 : i32, i32] : !floats
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.parallel [1, 64]
  %c = tile.alloc "c" : !sums
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %s = tile.load %S[%k, %j] : (!floats, i32, i32) -> f32
      %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
      %y = arith.mulf %x, %s : f32
      tile.store %y, %c[%i, %j] : f32, !sums, i32, i32
    }
    tile.gemm %a, %a, %c : !shared, !shared, !sums
  }
}

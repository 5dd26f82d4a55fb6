// RUN: %opt --widen-stores | FileCheck %s

// CHECK-LABEL: "scattered_rows"
tile.kernel "scattered_rows" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %Y = tile.tensor output "Y"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: tile.trade
  %c = tile.alloc "c" {layout = #sums} : !halves
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %r = tile.load %R[%i] : (!tile.tensor<1, i32>, i32) -> i32
    %x = tile.load %c[%i, %j] : (!halves, i32, i32) -> f16
    tile.store %x, %Y[%r, %j] : f16, !matrix, i32, i32
  }
}

// CHECK-LABEL: "scattered_columns"
tile.kernel "scattered_columns" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %Y = tile.tensor output "Y"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.trade
  %c = tile.alloc "c" {layout = #sums} : !halves
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %r = tile.load %R[%j] : (!tile.tensor<1, i32>, i32) -> i32
    %x = tile.load %c[%i, %j] : (!halves, i32, i32) -> f16
    tile.store %x, %Y[%i, %r] : f16, !matrix, i32, i32
  }
}

// RUN: %opt --infer-layouts | FileCheck %s

// CHECK-LABEL: "spreads_from_an_accumulator"
tile.kernel "spreads_from_an_accumulator" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.alloc "c" {layout = [[SUMS:.*]]} :
  // CHECK: tile.alloc "p" {layout = [[SUMS]]}
  // CHECK: tile.alloc "r" {layout = #tile.fragment<reg [(2, 0, 8)], lane [(4), (8, 0, 1)], warp [(4, 0, 16)]>}
  // CHECK: tile.parallel [64, 64] attributes {layout = [[SUMS]]}
  %c = tile.alloc "c" {layout = #sums} : !sums
  %p = tile.alloc "p" : !halves
  %r = tile.alloc "r" : !row
  tile.reduce max %c to %r axis 1 : !sums, !row
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
    %y = tile.convert %x : f32 to f16
    tile.store %y, %p[%i, %j] : f16, !halves, i32, i32
  }
}

// CHECK-LABEL: "seeds_from_global_memory"
tile.kernel "seeds_from_global_memory" version 1 {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %At = tile.tensor input "At"[%c512, %c512 : i32, i32] {tile.facts = array<i32: 0, 16, 1, 0>} : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // Eight halves are 16 bytes, and neighbouring lanes take neighbouring runs, along whichever axis is contiguous.
  // CHECK: tile.alloc "p" {layout = #tile.fragment<reg [(8, 1, 1){{.*}}], lane [(8, 1, 8)
  // CHECK: tile.alloc "t" {layout = #tile.fragment<reg [(8, 0, 1){{.*}}], lane [(8, 0, 8)
  %p = tile.alloc "p" : !halves
  %t = tile.alloc "t" : !halves
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %A[%i, %j] : (!matrix, i32, i32) -> f16
    tile.store %x, %p[%i, %j] : f16, !halves, i32, i32
  }
  tile.parallel [64, 64] {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %At[%i, %j] : (!matrix, i32, i32) -> f16
    tile.store %x, %t[%i, %j] : f16, !halves, i32, i32
  }
}

// CHECK-LABEL: "run_time_index"
tile.kernel "run_time_index" version 1 {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.alloc "r" : !tile.buffer<64xf32, shared>
  %r = tile.alloc "r" : !row
  tile.parallel [64] {
  ^bb0(%i: i32):
    %x = tile.load %r[%bx] : (!row, i32) -> f32
    tile.store %x, %Y[%i] : f32, !vector, i32
  }
}

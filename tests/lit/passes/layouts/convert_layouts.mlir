// RUN: %opt --convert-layouts --check-layouts | FileCheck %s

// CHECK-LABEL: "conflict"
tile.kernel "conflict" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[C:.*]] = tile.alloc "c"
  // CHECK: %[[TWIN:.*]] = tile.alloc {{.*}}shared>
  // CHECK: tile.load %[[C]]
  // CHECK: tile.store %{{.*}}, %[[TWIN]]
  // CHECK: tile.parallel
  // CHECK: tile.load %[[TWIN]]
  %c = tile.alloc "c" {layout = #sums} : !sums
  %d = tile.alloc "d" {layout = #rows} : !sums
  tile.parallel [64, 64] attributes {layout = #rows} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
    tile.store %x, %d[%i, %j] : f32, !sums, i32, i32
  }
}

// CHECK-LABEL: "within_warps"
tile.kernel "within_warps" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: shared
  // CHECK: tile.warp_reduce max
  // CHECK-NOT: shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  %r = tile.alloc "r" {layout = #row} : !row
  tile.reduce max %c to %r axis 1 : !sums, !row
}

// CHECK-LABEL: "across_warps"
tile.kernel "across_warps" version 1 {
  // CHECK: tile.alloc "exchange" {tile.alternates} : !tile.buffer<8x64xf32, shared>
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.warp_reduce sum
  // CHECK: tile.flip
  // CHECK-COUNT-3: arith.addf
  %c = tile.alloc "c" {layout = #sums} : !sums
  %r = tile.alloc "r" {layout = #line} : !row
  tile.reduce sum %c to %r axis 0 : !sums, !row
}

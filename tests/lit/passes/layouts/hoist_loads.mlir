// RUN: %opt --hoist-loads | FileCheck %s

// CHECK-LABEL: "bias"
tile.kernel "bias" version 1 {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %X = tile.tensor input "X"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[HELD:.*]] = tile.alloc {{.*}} !tile.buffer<1x64xf32, fragment>
  // CHECK: tile.parallel [1, 64]
  // CHECK: tile.load {{.*}}!tile.tensor
  // CHECK: tile.parallel [64, 64]
  // CHECK-NOT: !tile.tensor
  // CHECK: tile.load %[[HELD]]
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %X[%j] : (!vector, i32) -> f32
    tile.store %x, %c[%i, %j] : f32, !sums, i32, i32
  }
}

// CHECK-LABEL: "written_in_the_loop"
tile.kernel "written_in_the_loop" version 1 {
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %H = tile.tensor inout "H"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.alloc
  // CHECK: tile.parallel [64, 64]
  // CHECK-NOT: tile.parallel
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %H[%c64, %j] : (!matrix, i32, i32) -> f16
    tile.store %x, %H[%i, %j] : f16, !matrix, i32, i32
  }
}

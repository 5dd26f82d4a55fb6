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

// CHECK-LABEL: "residual"
tile.kernel "residual" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %H = tile.tensor inout "H"[%c512, %c512 : i32, i32] : !matrix
  %G = tile.tensor inout "G"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" : !sums
  // CHECK: %[[H:.*]] = tile.tensor inout "H"
  // CHECK: %[[G:.*]] = tile.tensor inout "G"
  // CHECK: tile.load %[[H]]
  // CHECK-NOT: tile.load
  // CHECK: tile.mma
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  }
  // The first load goes ahead. The second sees the store before it, and the third what the first loop wrote.
  // CHECK-NOT: tile.load %[[H]]
  // CHECK: tile.store {{.*}}%[[G]]
  // CHECK-NEXT: tile.load %[[G]]
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %H[%i, %j] : (!matrix, i32, i32) -> f16
    tile.store %x, %G[%i, %j] : f16, !matrix, i32, i32
    %y = tile.load %G[%i, %j] : (!matrix, i32, i32) -> f16
    tile.store %y, %H[%i, %j] : f16, !matrix, i32, i32
  }
  // CHECK: tile.parallel
  // CHECK-NOT: tile.parallel
  // CHECK: tile.load %[[H]]
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %H[%j, %i] : (!matrix, i32, i32) -> f16
    tile.store %x, %G[%i, %j] : f16, !matrix, i32, i32
  }
}

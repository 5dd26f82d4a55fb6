// RUN: %opt --simplify | FileCheck %s

// CHECK-LABEL: "hoists_and_merges"
tile.kernel "hoists_and_merges" version 1 {
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %X = tile.tensor input "X"[%c512 : i32] : !vector
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[BASE:.*]] = arith.muli
  // CHECK: tile.parallel
  // CHECK-NOT: arith.muli
  // CHECK: %[[AT:.*]] = arith.addi %[[BASE]]
  // CHECK-NOT: arith.
  // CHECK: tile.load %{{.*}}[%[[AT]]]
  // CHECK-NEXT: tile.store %{{.*}}[%[[AT]]]
  tile.parallel [64] {
  ^bb0(%i: i32):
    %base = arith.muli %bx, %c64 : i32
    %from = arith.addi %base, %i : i32
    %to = arith.addi %base, %i : i32
    %dead = arith.subi %i, %bx : i32
    %x = tile.load %X[%from] : (!vector, i32) -> f32
    tile.store %x, %Y[%to] : f32, !vector, i32
  }
}

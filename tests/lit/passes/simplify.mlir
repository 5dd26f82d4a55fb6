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

// CHECK-LABEL: "divides_by_range"
tile.kernel "divides_by_range" version 1 {
  %c32 = arith.constant 32 : i32
  %c64 = arith.constant 64 : i32
  %n = tile.scalar "n" : i32
  %X = tile.tensor input "X"[%c64, %c64 : i32, i32] : !floats
  %Y = tile.tensor inout "Y"[%c64, %c64 : i32, i32] : !floats
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: ^bb0(%[[I:.*]]: i32):
  // CHECK-NEXT: tile.load %{{.*}}[%c0_i32, %[[I]]]
  // CHECK-NEXT: arith.divsi
  // CHECK-NEXT: arith.remsi
  tile.parallel [64] {
  ^bb0(%i: i32):
    %none = arith.divsi %i, %c64 : i32
    %all = arith.remsi %i, %c64 : i32
    %x = tile.load %X[%none, %all] : (!floats, i32, i32) -> f32
    %half = arith.divsi %i, %c32 : i32
    %rest = arith.remsi %i, %c32 : i32
    tile.store %x, %Y[%half, %rest] : f32, !floats, i32, i32
  }
}

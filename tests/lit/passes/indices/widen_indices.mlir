// RUN: %opt --widen-indices | FileCheck %s

// CHECK-LABEL: "wide"
tile.kernel "wide" version 1 attributes {tile.wide} {
  %c7 = arith.constant 7 : i32
  %n = tile.dim "N" : i32
  %Y = tile.tensor inout "Y"[%n : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: arith.divsi {{.*}} : i32
  %safe = arith.divsi %bx, %c7 : i32
  // CHECK: %[[AT:.*]] = arith.muli {{.*}} : i64
  %at = arith.muli %bx, %n overflow<nsw> : i32
  // CHECK: %[[DATA:.*]] = tile.load %{{.*}}[%[[AT]]]
  // CHECK: arith.muli %[[DATA]], %[[DATA]] {{.*}} : i32
  %data = tile.load %Y[%at] : (!tile.tensor<1, i32>, i32) -> i32
  %square = arith.muli %data, %data overflow<nsw> : i32
  // CHECK: tile.check %[[AT]]{{.*}}overflows i32
  // CHECK: %[[NARROW:.*]] = arith.trunci %[[AT]]
  // CHECK: tile.store %[[NARROW]]
  tile.store %at, %Y[%safe] : i32, !tile.tensor<1, i32>, i32
}

// CHECK-LABEL: "narrow"
// CHECK-NOT: i64
tile.kernel "narrow" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %at = arith.muli %bx, %n overflow<nsw> : i32
}

// RUN: %opt --guard-indices | FileCheck %s

// CHECK-LABEL: "only_what_nothing_bounds"
tile.kernel "only_what_nothing_bounds" version 1 {
  %c0 = arith.constant 0 : i32
  %c2 = arith.constant 2 : i32
  %c64 = arith.constant 64 : i32
  %X = tile.tensor input "X"[%c64 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%c64] threads 128 : (i32) -> i32
  %bins = tile.alloc "bins" : !line
  // CHECK: scf.for
  // CHECK-NOT: tile.check
  // CHECK-NOT: saturating
  scf.for %i = %c0 to %c64 step %c2 : i32 {
    %x = tile.load %bins[%i] : (!line, i32) -> f32
  }
  // CHECK: %[[DATA:.*]] = tile.load {{.*}} -> i32
  // CHECK-NEXT: tile.check %[[DATA]]{{.*}}out of range
  %data = tile.load %X[%bx] : (!tile.tensor<1, i32>, i32) -> i32
  %y = tile.load %bins[%data] : (!line, i32) -> f32
  // CHECK: scf.for
  // CHECK: saturating
  scf.for %i = %c0 to %data step %c2 : i32 {
  }
}

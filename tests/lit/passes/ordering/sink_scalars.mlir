// RUN: %opt --sink-scalars | FileCheck %s

// CHECK-LABEL: "epilogue"
tile.kernel "epilogue" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %X = tile.tensor input "X"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: %[[TRIPS:.*]] = arith.addi
  // CHECK-NOT: arith.muli
  // CHECK: scf.for {{.*}} to %[[TRIPS]]
  // CHECK: %[[ROW:.*]] = arith.muli
  // CHECK: tile.load %{{.*}}[%[[ROW]]]
  %trips = arith.addi %n, %c1 : i32
  %row = arith.muli %bx, %c64 : i32
  scf.for %k = %c0 to %trips step %c1 : i32 {
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  }
  %x = tile.load %X[%row] : (!vector, i32) -> f32
  %y = tile.convert %x : f32 to f64
  tile.print "%g", %y : f64
}

// RUN: %opt --rotate-loops | FileCheck %s

// CHECK-LABEL: "attention"
tile.kernel "attention" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.roles attributes {warps = 1 : i32} producer {
  ^bb0:
  } consumer {
    // CHECK: %[[S:.*]] = tile.alloc "s"
    // CHECK: %[[O:.*]] = tile.alloc "o"
    %s = tile.alloc "s" {layout = #sums} : !sums
    %o = tile.alloc "o" {layout = #sums} : !sums
    %p = tile.alloc "p" {layout = #sums} : !halves
    // CHECK: scf.if
    // CHECK: tile.mma {{.*}}, %[[S]] {
    // CHECK: tile.parallel
    // CHECK: scf.for
    // CHECK-NEXT: tile.mma {{.*}}, %[[S]] {
    // CHECK-NOT: tile.parallel
    // CHECK: tile.mma {{.*}}, %[[O]] {
    // CHECK-NEXT: tile.parallel
    // CHECK: tile.rotated
    // CHECK: tile.mma {{.*}}, %[[O]] {
    scf.for %k = %c0 to %n step %c1 : i32 {
      tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
      tile.parallel [64, 64] attributes {layout = #sums} {
      ^bb0(%i: i32, %j: i32):
        %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
        %y = math.exp2 %x : f32
        tile.store %y, %s[%i, %j] : f32, !sums, i32, i32
      }
      tile.parallel [64, 64] attributes {layout = #sums} {
      ^bb0(%i: i32, %j: i32):
        %x = tile.load %s[%i, %j] : (!sums, i32, i32) -> f32
        %y = tile.convert %x : f32 to f16
        tile.store %y, %p[%i, %j] : f16, !halves, i32, i32
      }
      tile.mma [64, 64, 16] %p, %a, %o {warpgroup} : !halves, !shared, !sums
    } {tile.stages = 3 : i32}
  }
}

// CHECK-LABEL: "both_gemms_on_one_accumulator"
tile.kernel "both_gemms_on_one_accumulator" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %a = tile.alloc "a" : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.rotated
  tile.roles attributes {warps = 1 : i32} producer {
  ^bb0:
  } consumer {
    %s = tile.alloc "s" {layout = #sums} : !sums
    scf.for %k = %c0 to %n step %c1 : i32 {
      tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
      tile.parallel [64, 64] attributes {layout = #sums} {
      ^bb0(%i: i32, %j: i32):
        tile.store %zero, %s[%i, %j] : f32, !sums, i32, i32
      }
      tile.mma [64, 64, 16] %a, %a, %s {warpgroup} : !shared, !shared, !sums
    } {tile.stages = 3 : i32}
  }
}

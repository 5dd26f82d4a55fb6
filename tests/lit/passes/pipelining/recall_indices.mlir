// RUN: %opt --recall-indices | FileCheck %s

// CHECK-LABEL: "from_an_input"
tile.kernel "from_an_input" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor input "R"[%c512 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK-NOT: tile.parallel
  // CHECK: scf.for
  // CHECK: tile.load {{.*}}!tile.tensor<1, i32>
  %rows = tile.alloc "rows" : !tile.buffer<64xi32, fragment>
  tile.parallel [64] {
  ^bb0(%i: i32):
    %r = tile.load %R[%i] : (!tile.tensor<1, i32>, i32) -> i32
    tile.store %r, %rows[%i] : i32, !tile.buffer<64xi32, fragment>, i32
  }
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = tile.load %rows[%i] : (!tile.buffer<64xi32, fragment>, i32) -> i32
      %x = tile.load %A[%r, %j] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "from_a_tensor_that_changes"
tile.kernel "from_a_tensor_that_changes" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %R = tile.tensor inout "R"[%c512 : i32] : !tile.tensor<1, i32>
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: scf.for
  // CHECK: tile.load {{.*}}64xi32, fragment
  %rows = tile.alloc "rows" : !tile.buffer<64xi32, fragment>
  tile.parallel [64] {
  ^bb0(%i: i32):
    %r = tile.load %R[%i] : (!tile.tensor<1, i32>, i32) -> i32
    tile.store %r, %rows[%i] : i32, !tile.buffer<64xi32, fragment>, i32
  }
  tile.store %c0, %R[%c0] : i32, !tile.tensor<1, i32>, i32
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %r = tile.load %rows[%i] : (!tile.buffer<64xi32, fragment>, i32) -> i32
      %x = tile.load %A[%r, %j] : (!matrix, i32, i32) -> f16
      tile.store %x, %a[%i, %j] : f16, !shared, i32, i32
    }
  } {tile.stages = 3 : i32}
}

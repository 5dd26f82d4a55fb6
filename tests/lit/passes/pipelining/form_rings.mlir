// RUN: %opt --form-rings | FileCheck %s

// CHECK-LABEL: "hopper"
tile.kernel "hopper" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %Odd = tile.tensor input "Odd"[%c512, %c512 : i32, i32] {tile.facts = array<i32: 1, 4, 0, 0>} : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[RING:.*]] = tile.ring %{{.*}}, %{{.*}} stages 3 {handed}
  // CHECK: tile.grid
  %a = tile.alloc "a" : !shared
  %b = tile.alloc "b" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  // CHECK: scf.for
  // CHECK: tile.acquire %[[RING]]
  // CHECK: tile.fetch {{.*}} by tma
  // CHECK: tile.fetch {{.*}} by async
  // CHECK: tile.commit %[[RING]]
  // CHECK: tile.wait %[[RING]]
  // CHECK: tile.mma
  // CHECK: tile.release %[[RING]]
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %Odd[%k, %c0] to %b by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.mma [64, 64, 16] %a, %b, %c {warpgroup} : !shared, !shared, !sums
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "ampere"
tile.kernel "ampere" version 1 attributes {tile.arch = "sm_80"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.ring %{{.*}} stages 3 :
  // CHECK-NOT: tile.acquire
  // CHECK: tile.fetch {{.*}} by async
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "turing"
tile.kernel "turing" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.ring
  // CHECK: tile.fetch {{.*}} by threads
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "source_is_written"
tile.kernel "source_is_written" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %H = tile.tensor inout "H"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.ring
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %H[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.parallel [64, 64] {
    ^bb0(%i: i32, %j: i32):
      %x = tile.load %a[%i, %j] : (!shared, i32, i32) -> f16
      tile.store %x, %H[%i, %j] : f16, !matrix, i32, i32
    }
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "read_after_the_loop"
tile.kernel "read_after_the_loop" version 1 attributes {tile.arch = "sm_80"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.ring
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  } {tile.stages = 3 : i32}
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
}

// RUN: %opt --prefetch | FileCheck %s

// CHECK-LABEL: "into_two_slots"
tile.kernel "into_two_slots" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[A:.*]] = tile.alloc "a"
  // CHECK: tile.ring %[[A]] stages 2
  // CHECK: %[[NEXT:.*]] = tile.alloc {{.*}}fragment>
  // CHECK: scf.for
  // CHECK-NEXT: tile.wait
  // CHECK-NEXT: tile.barrier
  // CHECK-NEXT: tile.acquire
  // CHECK: tile.store %{{.*}}, %[[A]]
  // CHECK: tile.commit
  // CHECK-NOT: scf.if
  // CHECK: tile.store %{{.*}}, %[[NEXT]]
  // CHECK-NOT: tile.fetch
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "used_after_the_loop"
tile.kernel "used_after_the_loop" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.ring
  // CHECK: %[[A:.*]] = tile.alloc "a"
  // CHECK: %[[NEXT:.*]] = tile.alloc {{.*}}fragment>
  // CHECK: scf.if
  // CHECK: tile.store %{{.*}}, %[[NEXT]]
  // CHECK: scf.for
  // CHECK: tile.load %[[NEXT]]
  // CHECK: tile.store %{{.*}}, %[[A]]
  // CHECK: tile.store %{{.*}}, %[[NEXT]]
  // CHECK-NOT: tile.fetch
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  } {tile.stages = 3 : i32}
  %x = tile.load %a[%c0, %c0] : (!shared, i32, i32) -> f16
}

// CHECK-LABEL: "serial_loop"
tile.kernel "serial_loop" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: fragment
  // CHECK: tile.fetch
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  }
}

// CHECK-LABEL: "written_twice"
tile.kernel "written_twice" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-NOT: tile.ring
  // CHECK: scf.for
  %a = tile.alloc "a" : !shared
  scf.for %k = %c0 to %n step %c1 : i32 {
    tile.fetch %A[%k, %c0] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.fetch %A[%c0, %k] to %a by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "into_a_slice_of_a_tile_of_the_trip"
tile.kernel "into_a_slice_of_a_tile_of_the_trip" version 1 attributes {tile.arch = "sm_75"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[NEXT:.*]] = tile.alloc {{.*}}16x64xf16, fragment>
  // CHECK-NOT: tile.slice
  // CHECK: scf.for
  // CHECK: tile.load %[[NEXT]]
  // CHECK-NOT: tile.fetch
  scf.for %k = %c0 to %n step %c1 : i32 {
    %a = tile.alloc "a" : !shared
    %half = tile.slice %a[%c0, %c0] [32, 64] : !shared -> !tile.buffer<32x64xf16, shared>
    %part = tile.slice %half[%k, %c0] [16, 64] : !tile.buffer<32x64xf16, shared> -> !tile.buffer<16x64xf16, shared>
    tile.fetch %A[%k, %c0] to %part by threads {axes = array<i32: 0, 1>} : !matrix, i32, i32, !tile.buffer<16x64xf16, shared>
  } {tile.stages = 3 : i32}
}

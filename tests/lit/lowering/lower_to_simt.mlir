// RUN: %opt --lower-to-simt | FileCheck %s

// CHECK-LABEL: "wide_accesses"
tile.kernel "wide_accesses" version 1 attributes {tile.shared_bytes = 0 : i32} {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %H = tile.tensor inout "H"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK-SAME: threads = 128
  // CHECK-NOT: tile.
  // CHECK: simt.call "load_global<8>"{{.*}} -> vector<8xf16>
  // CHECK: simt.call "store_global"{{.*}}vector<8xf16>
  tile.parallel [64, 64] attributes {layout = #rows} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %A[%i, %j] : (!matrix, i32, i32) -> f16
    tile.store %x, %H[%i, %j] : f16, !matrix, i32, i32
  }
}

// CHECK-LABEL: "reduction"
tile.kernel "reduction" version 1 attributes {tile.shared_bytes = 0 : i32} {
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // Four lanes share a row.
  // CHECK-COUNT-2: simt.call "shuffle_xor"
  // CHECK-NOT: shuffle_xor
  %c = tile.alloc "c" {layout = #sums} : !sums
  %r = tile.alloc "r" {layout = #row} : !row
  tile.fill %c, %zero : !sums, f32
  tile.warp_reduce sum %c to %r axis 1 : !sums, !row
}

// CHECK-LABEL: "operand_by_ldmatrix"
tile.kernel "operand_by_ldmatrix" version 1 attributes {tile.shared_bytes = 8192 : i32} {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: simt.call "load_matrices<f16, 4, false>"
  // CHECK: simt.call "sync_block"
  // CHECK: simt.call "load_matrices<f16, 4, true>"
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  %p = tile.alloc "p" {layout = #sums} : !halves
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %a[%i, %j] : (!shared, i32, i32) -> f16
    tile.store %x, %p[%i, %j] : f16, !halves, i32, i32
  }
  tile.barrier
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %a[%j, %i] : (!shared, i32, i32) -> f16
    %y = tile.load %p[%i, %j] : (!halves, i32, i32) -> f16
    %sum = arith.addf %x, %y : f16
    %z = tile.convert %sum : f16 to f64
    tile.print "%g", %z : f64
  }
}

// CHECK-LABEL: "roles"
tile.kernel "roles" version 1 attributes {tile.arch = "sm_90a", tile.shared_bytes = 16416 : i32} {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  // CHECK: ".init"
  // CHECK: "fence_barrier_init"
  // CHECK: "sync_block"
  // CHECK: ".acquire"
  // CHECK: "tma_load"
  // CHECK: "arrive_expecting"(%{{.*}}, %c8192_i32
  // CHECK: } else {
  // CHECK: ".wait"
  // CHECK: "wgmma_fence"
  // CHECK: "wgmma_m64n64k16_f16<0, 1, 0>"
  // CHECK: "wgmma_commit"
  // CHECK: "wgmma_wait<0>"
  // CHECK: ".release"
  %a = tile.alloc "a" {tile.offset = 0 : i32} : !shared
  %ring = tile.ring %a stages 2 {handed, barriers = 16384 : i32} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  tile.roles attributes {warps = 1 : i32} producer {
    tile.acquire %ring
    tile.fetch %A[%c0, %c0] to %a by tma {axes = array<i32: 0, 1>} : !matrix, i32, i32, !shared
    tile.commit %ring
  } consumer {
    %c = tile.alloc "c" {layout = #sums} : !sums
    tile.wait %ring
    tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
    tile.mma_wait 0 frees %a, %c : !shared, !sums
    tile.release %ring
  }
}

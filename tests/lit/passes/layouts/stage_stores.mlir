// RUN: %opt --stage-stores | FileCheck %s

// CHECK-LABEL: "by_tma"
tile.kernel "by_tma" version 1 attributes {tile.arch = "sm_90a"} {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %C = tile.tensor output "C"[%c512, %c512 : i32, i32] : !floats
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 2 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.acquire %ring
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  // CHECK: tile.mma
  // CHECK-NOT: tile.store {{.*}}!tile.tensor
  // CHECK: tile.flush
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
    tile.store %x, %C[%i, %j] : f32, !floats, i32, i32
  }
}

// CHECK-LABEL: "short_pieces_go_through_shared_memory"
tile.kernel "short_pieces_go_through_shared_memory" version 1 attributes {tile.arch = "sm_90a"} {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %H = tile.tensor inout "H"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  // CHECK: tile.mma
  // CHECK: tile.store {{.*}}!tile.buffer<64x64xf16, shared>
  // CHECK: tile.parallel
  // CHECK: tile.store {{.*}}!tile.tensor
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
    %y = tile.convert %x : f32 to f16
    tile.store %y, %H[%i, %j] : f16, !matrix, i32, i32
  }
}

// CHECK-LABEL: "updates"
tile.kernel "updates" version 1 attributes {tile.arch = "sm_90a"} {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %C = tile.tensor inout "C"[%c512, %c512 : i32, i32] : !floats
  %a = tile.alloc "a" : !shared
  %ring = tile.ring %a stages 2 {handed} : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.acquire %ring
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  // CHECK: tile.flush
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %C[%i, %j] : (!floats, i32, i32) -> f32
    %y = arith.addf %x, %x : f32
    tile.store %y, %C[%i, %j] : f32, !floats, i32, i32
  }
  // This one reads what it has stored.
  // CHECK-NOT: tile.flush
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
    tile.store %x, %C[%i, %j] : f32, !floats, i32, i32
    %y = tile.load %C[%i, %j] : (!floats, i32, i32) -> f32
    tile.store %y, %c[%i, %j] : f32, !sums, i32, i32
  }
}

// CHECK-LABEL: "loads_first"
tile.kernel "loads_first" version 1 attributes {tile.arch = "sm_90a"} {
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %C = tile.tensor inout "C"[%c512, %c512 : i32, i32] : !floats
  %a = tile.alloc "a" : !shared
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.mma [64, 64, 16] %a, %a, %c {warpgroup} : !shared, !shared, !sums
  // CHECK: %[[RESULT:.*]] = tile.alloc "C_result"
  // CHECK: tile.load %[[C:[A-Za-z0-9_]*]][
  // CHECK: tile.store %{{.*}}, %[[RESULT]][
  // CHECK: tile.parallel
  // CHECK: tile.load %[[RESULT]][
  // CHECK: tile.store %{{.*}}, %[[C]][
  tile.parallel [64, 64] attributes {layout = #sums} {
  ^bb0(%i: i32, %j: i32):
    %x = tile.load %C[%i, %j] : (!floats, i32, i32) -> f32
    %y = arith.addf %x, %x : f32
    tile.store %y, %C[%i, %j] : f32, !floats, i32, i32
  }
}

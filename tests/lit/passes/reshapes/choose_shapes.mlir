// RUN: %opt --choose-shapes | FileCheck %s

// CHECK-LABEL: "for_the_gemm"
tile.kernel "for_the_gemm" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[BOX:.*]] = tile.alloc "box" : !tile.buffer<64x64xf16, shared>
  // CHECK-NOT: tile.copy
  // CHECK: tile.gemm %[[BOX]], %[[BOX]]
  %box = tile.alloc "box" : !tile.buffer<2x32x64xf16, shared>
  %c = tile.alloc "c" : !sums
  %flat = tile.reshape %box : !tile.buffer<2x32x64xf16, shared> -> !shared
  tile.gemm %flat, %flat, %c : !shared, !shared, !sums
}

// CHECK-LABEL: "for_narrow_writes"
tile.kernel "for_narrow_writes" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.alloc "read" : !tile.buffer<64xf32, shared>
  // CHECK: tile.alloc "written" : !tile.buffer<256xi8, shared>
  %read = tile.alloc "read" : !line
  %written = tile.alloc "written" : !line
  %from = tile.reshape %read : !line -> !tile.buffer<256xi8, shared>
  %to = tile.reshape %written : !line -> !tile.buffer<256xi8, shared>
  tile.copy %from to %to : !tile.buffer<256xi8, shared>, !tile.buffer<256xi8, shared>
}

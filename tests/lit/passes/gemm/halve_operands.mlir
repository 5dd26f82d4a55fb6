// RUN: %opt --halve-operands | FileCheck %s

// CHECK-LABEL: "converted"
tile.kernel "converted" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: tile.parallel [64, 64]
  // CHECK: tile.gemm
  // CHECK: tile.parallel [64, 64]
  // CHECK: tile.gemm
  %c = tile.alloc "c" : !sums
  %q = tile.alloc "q" : !tile.buffer<64x128xi8, shared>
  %b = tile.alloc "b" : !tile.buffer<128x64xf16, shared>
  scf.for %k = %c0 to %n step %c1 : i32 {
    %w = tile.alloc "w" : !tile.buffer<64x128xf16, fragment>
    tile.parallel [64, 128] {
    ^bb0(%i: i32, %j: i32):
      %x = tile.load %q[%i, %j] : (!tile.buffer<64x128xi8, shared>, i32, i32) -> i8
      %y = tile.convert %x : i8 to f16
      tile.store %y, %w[%i, %j] : f16, !tile.buffer<64x128xf16, fragment>, i32, i32
    }
    tile.gemm %w, %b, %c : !tile.buffer<64x128xf16, fragment>, !tile.buffer<128x64xf16, shared>, !sums
  } {tile.stages = 3 : i32}
}

// CHECK-LABEL: "used_twice"
tile.kernel "used_twice" version 1 attributes {tile.arch = "sm_90a"} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  // CHECK: tile.parallel [64, 128]
  %c = tile.alloc "c" : !sums
  %q = tile.alloc "q" : !tile.buffer<64x128xi8, shared>
  %b = tile.alloc "b" : !tile.buffer<128x64xf16, shared>
  scf.for %k = %c0 to %n step %c1 : i32 {
    %w = tile.alloc "w" : !tile.buffer<64x128xf16, fragment>
    tile.parallel [64, 128] {
    ^bb0(%i: i32, %j: i32):
      %x = tile.load %q[%i, %j] : (!tile.buffer<64x128xi8, shared>, i32, i32) -> i8
      %y = tile.convert %x : i8 to f16
      tile.store %y, %w[%i, %j] : f16, !tile.buffer<64x128xf16, fragment>, i32, i32
    }
    tile.gemm %w, %b, %c : !tile.buffer<64x128xf16, fragment>, !tile.buffer<128x64xf16, shared>, !sums
    tile.gemm %w, %b, %c : !tile.buffer<64x128xf16, fragment>, !tile.buffer<128x64xf16, shared>, !sums
  } {tile.stages = 3 : i32}
}

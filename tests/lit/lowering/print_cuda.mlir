// RUN: %opt --print-cuda | FileCheck %s

// Names become identifiers that C++ and the prelude leave free, and text stays inside its literal.
// CHECK-LABEL: extern "C" __global__ void __launch_bounds__(128) names(
// CHECK: f32 while{{[0-9]+}}
// CHECK: Vec<f32, 1> two_words;
// CHECK: print("a \042quote\042\n");
tile.kernel "names" version 1 attributes {tile.shared_bytes = 0 : i32} {
  %n = tile.scalar "N" : i32
  %x = tile.scalar "while" : f32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %r = tile.alloc "two words" {layout = #line} : !row
  tile.fill %r, %x : !row, f32
  tile.parallel [64] attributes {layout = #line} {
  ^bb0(%i: i32):
    %y = tile.load %r[%i] : (!row, i32) -> f32
    %z = tile.convert %y : f32 to f64
    tile.print "%g", %z : f64
  }
  tile.print "a \22quote\22\0A"
}

// CHECK-LABEL: __launch_bounds__(128) arithmetic(
tile.kernel "arithmetic" version 1 attributes {tile.shared_bytes = 0 : i32} {
  %a = tile.scalar "a" : i64
  %b = tile.scalar "b" : i64
  %n = tile.scalar "N" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: print("%lld", (a + b) * a);
  %sum = arith.addi %a, %b overflow<nsw> : i64
  %product = arith.muli %sum, %a overflow<nsw> : i64
  tile.print "%lld", %product : i64
  // Arithmetic that may wrap is done without signs, since C++ would leave it undefined.
  // CHECK: print("%lld", i64(u64(a) - u64(b)));
  %wrapped = arith.subi %a, %b : i64
  tile.print "%lld", %wrapped : i64
}

// CHECK-LABEL: __launch_bounds__(128) swap(
// CHECK: i64 [[P:[a-z0-9]+]] = a, [[Q:[a-z0-9]+]] = b;
// CHECK: for (i32 [[I:[a-z]+]] = 0; [[I]] < N; ++[[I]]) {
// CHECK-DAG: const i64 [[OLD_Q:[a-z0-9]+]] = [[Q]];
// CHECK-DAG: const i64 [[OLD_P:[a-z0-9]+]] = [[P]];
// CHECK: [[P]] = [[OLD_Q]];
// CHECK: [[Q]] = [[OLD_P]];
tile.kernel "swap" version 1 attributes {tile.shared_bytes = 0 : i32} {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %a = tile.scalar "a" : i64
  %b = tile.scalar "b" : i64
  %n = tile.scalar "N" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %x, %y = scf.for %k = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (i64, i64) : i32 {
    scf.yield %q, %p : i64, i64
  }
  tile.print "%lld %lld", %x, %y : i64, i64
}

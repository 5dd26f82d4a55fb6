// RUN: %opt --check-layouts --verify-diagnostics

tile.kernel "faults" version 1 {
  %c0 = arith.constant 0 : i32
  %bx = tile.grid[%c0] threads 128 : (i32) -> i32
  %c = tile.alloc "c" {layout = #sums} : !sums
  tile.parallel [64, 64] attributes {layout = #rows} {
  ^bb0(%i: i32, %j: i32):
    // expected-error @below {{needs an element that another thread holds}}
    %x = tile.load %c[%i, %j] : (!sums, i32, i32) -> f32
  }
  // expected-error @below {{has no valid layout for its threads}}
  tile.parallel [64] {
  ^bb0(%i: i32):
  }
  // expected-error @below {{reads an element that some threads lack}}
  %y = tile.load %c[%c0, %c0] : (!sums, i32, i32) -> f32
}

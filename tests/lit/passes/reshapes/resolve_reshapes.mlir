// RUN: %opt --resolve-reshapes | FileCheck %s

// CHECK-LABEL: "an_axis_that_stays_keeps_its_index"
// CHECK-NOT: tile.reshape
// CHECK: ^bb0(%{{.*}}: i32, %[[B:.*]]: i32, %[[C:.*]]: i32)
// CHECK: %[[ROW:.*]] = arith.addi %{{.*}}, %[[B]]
// CHECK: tile.store %{{.*}}[%[[ROW]], %[[C]]]
tile.kernel "an_axis_that_stays_keeps_its_index" version 1 {
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %t = tile.alloc "t" : !tile.buffer<64x64xf32, shared>
  %box = tile.reshape %t : !tile.buffer<64x64xf32, shared> -> !tile.buffer<2x32x64xf32, shared>
  tile.parallel [2, 32, 64] {
  ^bb0(%a: i32, %b: i32, %c: i32):
    tile.store %zero, %box[%a, %b, %c] : f32, !tile.buffer<2x32x64xf32, shared>, i32, i32, i32
  }
}

// CHECK-LABEL: "a_loop_takes_a_fragments_shape"
// CHECK: tile.parallel [64, 64]
// CHECK: ^bb0(%[[I:.*]]: i32, %[[J:.*]]: i32)
// CHECK: tile.store %{{.*}}[%[[I]], %[[J]]]
tile.kernel "a_loop_takes_a_fragments_shape" version 1 {
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %t = tile.alloc "t" : !tile.buffer<64x64xf32, fragment>
  %box = tile.reshape %t : !tile.buffer<64x64xf32, fragment> -> !tile.buffer<2x32x64xf32, fragment>
  tile.parallel [2, 32, 64] {
  ^bb0(%a: i32, %b: i32, %c: i32):
    tile.store %zero, %box[%a, %b, %c] : f32, !tile.buffer<2x32x64xf32, fragment>, i32, i32, i32
  }
}

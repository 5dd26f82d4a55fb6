// RUN: %opt --resolve-views | FileCheck %s

// CHECK-LABEL: "span_and_index"
tile.kernel "span_and_index" version 1 {
  %c1 = arith.constant 1 : i32
  %c8 = arith.constant 8 : i32
  %c64 = arith.constant 64 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[A:.*]] = tile.tensor input "A"
  // CHECK: %[[START:.*]] = tile.scalar "start"
  // CHECK-NOT: tile.view
  // CHECK: %[[CLIP:.*]] = tile.clip %[[A]]
  // The start is limited first, so that the sum cannot overflow.
  // CHECK: %[[LIMITED:.*]] = arith.minsi %[[START]]
  // CHECK: %[[ROW:.*]] = arith.addi %[[LIMITED]], %c1
  // CHECK: tile.load %[[CLIP]][%[[ROW]], %{{.*}}] : (!tile.tensor<2, f16>
  %start = tile.scalar "start" : i32
  %column = tile.view %A [2, 1](%start, %c64, %c8 : i32, i32, i32) : !matrix -> !tile.tensor<1, f16>
  %x = tile.load %column[%c1] : (!tile.tensor<1, f16>, i32) -> f16
}

// CHECK-LABEL: "whole_rows_are_a_promise"
tile.kernel "whole_rows_are_a_promise" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[N:.*]] = tile.multiple %{{.*}} of 4
  // CHECK: tile.tensor input "V"[%[[N]] : i32]
  %V = tile.tensor input "V"[%n : i32] : !vector
}

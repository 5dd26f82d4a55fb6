// RUN: %opt --hoist-declarations --normalize | FileCheck %s

// CHECK-LABEL: "copies"
tile.kernel "copies" version 1 {
  %c0 = arith.constant 0 : i32
  %c512 = arith.constant 512 : i32
  %n = tile.scalar "n" : i32
  %A = tile.tensor input "A"[%c512, %c512 : i32, i32] : !matrix
  %C = tile.tensor output "C"[%c512, %c512 : i32, i32] : !floats
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %c = tile.alloc "c" : !sums
  // Only a copy into a shared tile of the tensor's type may become asynchronous.
  // CHECK: tile.fetch
  tile.copy_in %A[%c0, %c0] to %a : !matrix, i32, i32, !shared
  // CHECK: tile.parallel [64, 64]
  // CHECK: tile.load {{.*}}!tile.tensor
  // CHECK: tile.convert {{.*}} f16 to f32
  // CHECK: tile.store {{.*}}fragment
  tile.copy_in %A[%c0, %c0] to %c : !matrix, i32, i32, !sums
  // CHECK: tile.parallel [64, 64]
  // CHECK: tile.store {{.*}}!tile.tensor
  // CHECK-NOT: tile.copy
  tile.copy_out %c to %C[%c0, %c0] : !sums, !floats, i32, i32
}

// CHECK-LABEL: "once_for_the_block"
tile.kernel "once_for_the_block" version 1 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c512 = arith.constant 512 : i32
  %zero = arith.constant 0.0 : f32
  %n = tile.scalar "n" : i32
  %Y = tile.tensor inout "Y"[%c512 : i32] : !vector
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: %[[SLOT:.*]] = tile.alloc {{.*}}shared
  // CHECK: tile.parallel [1]
  // CHECK: tile.atomic add {{.*}}tile.ordering
  // CHECK: tile.store %{{.*}}, %[[SLOT]]
  // CHECK: %[[OLD:.*]] = tile.load %[[SLOT]]
  // CHECK: tile.parallel [1]
  // CHECK: tile.store %[[OLD]]
  %old = tile.atomic add %zero, %Y[%c0] : (f32, !vector, i32) -> f32
  tile.store %old, %Y[%c1] : f32, !vector, i32
}

// CHECK-LABEL: "late_declaration"
tile.kernel "late_declaration" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  // CHECK: tile.scalar "factor"
  // CHECK: tile.grid
  %factor = tile.scalar "factor" : f32
}

// CHECK-LABEL: "reduction_of_shared_halves"
tile.kernel "reduction_of_shared_halves" version 1 {
  %n = tile.scalar "n" : i32
  %bx = tile.grid[%n] threads 128 : (i32) -> i32
  %a = tile.alloc "a" : !shared
  %r = tile.alloc "r" : !row
  // CHECK: tile.reduce sum {{.*}} : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>
  tile.reduce sum %a to %r axis 1 : !shared, !row
}

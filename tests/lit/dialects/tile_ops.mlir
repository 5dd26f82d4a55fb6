// One case for each rule of the ops.
// RUN: kiln-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{needs exactly one tile.grid}}
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{needs one index for each axis}}
  %t = tile.tensor input "Z"[%n : i32] : !tile.tensor<2, f32>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  // expected-error @below {{needs 1 to 3 extents}}
  %g:4 = tile.grid[%n, %n, %n, %n] threads 32 : (i32, i32, i32, i32) -> (i32, i32, i32, i32)
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  // expected-error @below {{needs one index of each extent's type}}
  %g = tile.grid[%n] threads 32 : (i32) -> i64
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  // expected-error @below {{needs a multiple of 32 threads}}
  %g = tile.grid[%n] threads 48 : (i32) -> i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  // expected-error @below {{at most 1024}}
  %g = tile.grid[%n] threads 2048 : (i32) -> i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %w = tile.scalar "w" : i64
  // expected-error @below {{needs as many strides as extents}}
  %t = tile.tensor_at %w[%n, %n : i32, i32] [%n : i32] : !tile.tensor<2, f32>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{needs a kind of 0, 1 or 2 for each axis}}
  %t = tile.view %T [0, 3] : !tile.tensor<2, f32> -> !tile.tensor<2, f32>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{has the wrong number of bounds}}
  %t = tile.view %T [0, 2](%n : i32) : !tile.tensor<2, f32> -> !tile.tensor<2, f32>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{has the wrong result type}}
  %t = tile.view %T [0, 1](%n : i32) : !tile.tensor<2, f32> -> !tile.tensor<2, f32>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{has no such axis}}
  %t = tile.extent %T, 2 : !tile.tensor<2, f32> -> i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{has a layout of the other kind of tile}}
  %t = tile.alloc {layout = #tile.shared<unit_axis = 1, line_bytes = 128, swizzled = true>} : !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{has no such axis}}
  %t = tile.alloc {layout = #tile.shared<unit_axis = 2, line_bytes = 128, swizzled = true>} : !tile.buffer<64x64xf16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{needs a swizzle of 32, 64 or 128 bytes}}
  %t = tile.alloc {layout = #tile.shared<unit_axis = 1, line_bytes = 16, swizzled = true>} : !tile.buffer<64x64xf16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{needs lines that are rows}}
  %t = tile.alloc {layout = #tile.shared<unit_axis = 1, line_bytes = 48, swizzled = false>} : !tile.buffer<64x64xf16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{does not fit a tile of rank 1}}
  %t = tile.alloc {layout = #tile.fragment<reg [(2, 1, 32)], lane [(32, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{it has too many positions}}
  %t = tile.alloc {layout = #tile.fragment<reg [(100000000, 0, 32)], lane [(32, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{its lane digits count 16}}
  %t = tile.alloc {layout = #tile.fragment<reg [(4, 0, 16)], lane [(16, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{a register digit is a replica}}
  %t = tile.alloc {layout = #tile.fragment<reg [(2, 0, 32), (2)], lane [(32, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{axis 0 has a stride of 64 where 32 is next}}
  %t = tile.alloc {layout = #tile.fragment<reg [(2, 0, 64)], lane [(32, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{it covers 32 of the 64 places}}
  %t = tile.alloc {layout = #tile.fragment<reg [], lane [(32, 0, 1)], warp []>} : !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{needs one size for each axis}}
  %t = tile.slice %c[%n, %n] [64] : !tile.buffer<64x64xf32, fragment> -> !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{is larger than its tile}}
  %t = tile.slice %c[%n, %n] [0, 65] : !tile.buffer<64x64xf32, fragment> -> !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{has the wrong result type}}
  %t = tile.slice %c[%n, %n] [0, 32] : !tile.buffer<64x64xf32, fragment> -> !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{needs one index for each axis}}
  %t = tile.load %T[%n] : (!tile.tensor<2, f32>, i32) -> f32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{needs a value of the element type}}
  tile.store %n, %T[%n, %n] : i32, !tile.tensor<2, f32>, i32, i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %x = tile.scalar "x" : f32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{takes `expected` for cas alone}}
  %t = tile.atomic cas %x, %T[%n, %n] : (f32, !tile.tensor<2, f32>, i32, i32) -> f32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  // expected-error @below {{needs operands of its result's type}}
  %t = tile.atomic add %n, %T[%n, %n] : (i32, !tile.tensor<2, f32>, i32, i32) -> f32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %b = tile.scalar "b" : i8
  %U = tile.tensor inout "U"[%n : i32] : !tile.tensor<1, i8>
  // expected-error @below {{needs elements of at least 16 bits}}
  %t = tile.atomic add %b, %U[%n] : (i8, !tile.tensor<1, i8>, i32) -> i8
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{needs a float on one side}}
  %t = tile.convert %n : i32 to i64
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{lists the wrong types}}
  %t = tile.inline_cuda "f({0})"(%n) {types = [f32, i32]} : (i32) -> i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %w = tile.scalar "w" : i64
  // expected-error @below {{has an unknown conversion}}
  tile.print "%s", %w : i64
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %w = tile.scalar "w" : i64
  // expected-error @below {{has values that do not match its format}}
  tile.print "%g", %w : i64
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{has a wrong shape}}
  tile.parallel [0] {
  ^bb0(%i: i32):
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{needs one i32 index for each axis}}
  tile.parallel [4, 4] {
  ^bb0(%i: i32):
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  // expected-error @below {{has a wrong layout}}
  tile.parallel [64] attributes {layout = #tile.fragment<reg [], lane [(32, 0, 1)], warp []>} {
  ^bb0(%i: i32):
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %x = tile.scalar "x" : f32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  tile.parallel [4] {
  ^bb0(%i: i32):
    // expected-error @below {{cannot be inside tile.parallel}}
    tile.fill %c, %x : !tile.buffer<64x64xf32, fragment>, f32
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %U = tile.tensor inout "U"[%n : i32] : !tile.tensor<1, i8>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{has a tile with more axes than its tensor}}
  tile.copy_in %U[%n] to %c : !tile.tensor<1, i8>, i32, !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %T = tile.tensor inout "T"[%n, %n : i32, i32] : !tile.tensor<2, f32>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{needs one index for each axis}}
  tile.copy_out %c to %T[%n] : !tile.buffer<64x64xf32, fragment>, !tile.tensor<2, f32>, i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs tiles of one shape}}
  tile.copy %c to %r : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{needs a value of the element type}}
  tile.fill %c, %n : !tile.buffer<64x64xf32, fragment>, i32
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs tiles of two axes}}
  tile.gemm %s, %s, %r : !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  // expected-error @below {{needs a fragment for c}}
  tile.gemm %s, %s, %s : !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %ints = tile.alloc : !tile.buffer<64x64xi32, fragment>
  // expected-error @below {{cannot sum these element types}}
  tile.gemm %s, %s, %ints : !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xi32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %kept = tile.alloc : !tile.buffer<64x32xf16, shared>
  // expected-error @below {{has shapes that do not agree}}
  tile.gemm %kept, %s, %c : !tile.buffer<64x32xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{needs 1 to 32 warps}}
  tile.gemm %s, %s, %c {warps = array<i32: 0, 1>} : !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %kept = tile.alloc : !tile.buffer<64x32xf16, shared>
  // expected-error @below {{has no sparse form}}
  tile.gemm %kept, %s, %c meta %s : !tile.buffer<64x32xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf32, fragment>, !tile.buffer<64x64xf16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %s = tile.alloc : !tile.buffer<64x64xf16, shared>
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %kept = tile.alloc : !tile.buffer<64x32xf16, shared>
  %wide = tile.alloc : !tile.buffer<64x8xi16, shared>
  // expected-error @below {{has metadata of the wrong shape}}
  tile.gemm %kept, %s, %c meta %wide : !tile.buffer<64x32xf16, shared>, !tile.buffer<64x64xf16, shared>, !tile.buffer<64x64xf32, fragment>, !tile.buffer<64x8xi16, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{has no such axis}}
  tile.reduce sum %c to %r axis 2 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{needs a result that lacks only that axis}}
  tile.reduce sum %c to %c axis 0 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs integers for the places}}
  tile.argmax %c to %r, %r axis 0 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  %places = tile.alloc : !tile.buffer<32xi32, fragment>
  // expected-error @below {{needs a result that lacks only that axis}}
  tile.argmax %c to %r, %places axis 0 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>, !tile.buffer<32xi32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  // expected-error @below {{has no such axis}}
  tile.cumsum %c to %c axis 2 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64x64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64x64xf32, fragment>
  %r = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs tiles of one shape}}
  tile.cumsum %c to %r axis 0 : !tile.buffer<64x64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{has the wrong result type}}
  %v = tile.reshape %c : !tile.buffer<64xf32, fragment> -> !tile.buffer<64xf32, shared>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs as many bits}}
  %v = tile.reshape %c : !tile.buffer<64xf32, fragment> -> !tile.buffer<64xf16, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs two arguments and a result}}
  %f = tile.combiner %n : i32 {
  ^bb0(%a: i32, %b: i32):
    %x = arith.constant 0.0 : f32
    tile.combined %x : f32
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{may hold only arithmetic}}
  %f = tile.combiner %n : i32 {
  ^bb0(%a: i32, %b: i32):
    tile.print "x"
    tile.combined %a : i32
  }
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  %r = tile.alloc : !tile.buffer<1xf32, fragment>
  // expected-error @below {{takes a combiner for custom alone}}
  tile.reduce custom %c to %r axis 0 : !tile.buffer<64xf32, fragment>, !tile.buffer<1xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  %r = tile.alloc : !tile.buffer<1xf32, fragment>
  %f = tile.combiner %n : i32 {
  ^bb0(%a: i32, %b: i32):
    tile.combined %a : i32
  }
  // expected-error @below {{needs a combiner of its result's type}}
  tile.reduce custom %c to %r axis 0 by %f : !tile.buffer<64xf32, fragment>, !tile.buffer<1xf32, fragment>, !tile.combiner
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{has no such axis}}
  tile.sort %c to %c axis 1 : !tile.buffer<64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  %r = tile.alloc : !tile.buffer<65xf32, fragment>
  // expected-error @below {{needs a result that is shorter}}
  tile.sort %c to %r axis 0 : !tile.buffer<64xf32, fragment>, !tile.buffer<65xf32, fragment>
}

// -----
tile.kernel "k" version 1 {
  %n = tile.dim "N" : i32
  %g = tile.grid[%n] threads 32 : (i32) -> i32
  %c = tile.alloc : !tile.buffer<64xf32, fragment>
  // expected-error @below {{needs integers of its result's shape}}
  tile.sort %c to %c, %c axis 0 : !tile.buffer<64xf32, fragment>, !tile.buffer<64xf32, fragment>, !tile.buffer<64xf32, fragment>
}

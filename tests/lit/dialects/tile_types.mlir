// One case for each rule of the types.
// RUN: kiln-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{a tensor has at most 8 axes}}
!type = !tile.tensor<9, f32>

// -----
// expected-error @below {{is not an element type}}
!type = !tile.tensor<1, i7>

// -----
// expected-error @below {{a tile has 1 to 4 axes}}
!type = !tile.buffer<2x2x2x2x2xf32, fragment>

// -----
// expected-error @below {{a tile has 1 to 1048576 elements}}
!type = !tile.buffer<2048x1024xf32, fragment>

// -----
// expected-error @below {{a tile has 1 to 1048576 elements}}
!type = !tile.buffer<0xf32, fragment>

// -----
// expected-error @below {{is not an element type}}
!type = !tile.buffer<4xindex, fragment>

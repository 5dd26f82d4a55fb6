// Short names for the types and layouts that most tests use. Blocks have 128 threads.
!matrix = !tile.tensor<2, f16>
!floats = !tile.tensor<2, f32>
!vector = !tile.tensor<1, f32>
!shared = !tile.buffer<64x64xf16, shared>
!halves = !tile.buffer<64x64xf16, fragment>
!sums = !tile.buffer<64x64xf32, fragment>
!line = !tile.buffer<64xf32, shared>
!row = !tile.buffer<64xf32, fragment>
// A wgmma's accumulator, and a row of its results.
#sums = #tile.fragment<reg [(2, 1, 1), (2, 0, 8), (8, 1, 8)], lane [(4, 1, 2), (8, 0, 1)], warp [(4, 0, 16)]>
#row = #tile.fragment<reg [(2, 0, 8)], lane [(4), (8, 0, 1)], warp [(4, 0, 16)]>
// Each thread holds half a row.
#rows = #tile.fragment<reg [(32, 1, 1)], lane [(2, 1, 32), (16, 0, 1)], warp [(4, 0, 16)]>
// One element each, twice over.
#line = #tile.fragment<reg [], lane [(32, 0, 1)], warp [(2, 0, 32), (2)]>

// The kernels behind `softmax` and `rms_norm`. Unless `looped`, `width` must cover a row, less its edges.
//
// With `skews` above 1, x and out are flat and start at a multiple of that many elements, as each tile then does. The
// arguments begin with M, N, the elements before the first row, and the two distances between rows. Then come x, any
// weight, out unless `in_place`, the statistics (matrices, M, 2, chunks) where a row is split, and any eps.
#pragma once

#include <kiln/language.h>

#include <cstdint>

namespace kiln::ops {

/// A split row takes two launches: one for the statistics of its chunks, and one for the results.
enum class Phase : std::uint8_t { all, measuring, writing };

Kernel softmax_kernel(const Params& p);
Kernel rms_norm_kernel(const Params& p);
/// (weight, shifted): the weight as the flat form takes it. Row s starts at its element s, so that each loads whole
/// words.
Kernel shift_kernel(const Params& p);

}  // namespace kiln::ops

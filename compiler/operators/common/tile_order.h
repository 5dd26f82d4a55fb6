// The order of tiles for kernels that number their own.
#pragma once

#include <kiln/language.h>

#include <array>

namespace kiln::ops {

/// The row and column of tile `number` among `down` by `across`. Bands of `band` rows are walked column by column, so
/// that tiles which run at the same time load the same operands.
inline std::array<Value, 2> tile_in_bands(Value number, Value down, Value across, int band) {
  Value first = number / across / band * band, inside = number - first * across;
  Value height = min(down - first, band);
  Value row = max(first + inside % height, 0), column = max(inside / height, 0);  // shows that neither is negative
  return {row, column};
}

}  // namespace kiln::ops

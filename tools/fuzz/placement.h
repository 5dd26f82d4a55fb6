// Where a tensor lies in its allocation, in elements.
#pragma once

#include <kiln/arithmetic.h>

#include <algorithm>

#include "tools/fuzz/program.h"

namespace kiln::fuzz {

struct Placement {
  using Layout = Argument::Layout;

  explicit Placement(const Argument& argument) : strides(argument.extents.size()) {
    const int bits = bit_width(argument.type), byte = bits == 4 ? 2 : 1, rank = static_cast<int>(strides.size());
    const bool padded = argument.layout == Layout::padded || argument.layout == Layout::transposed;
    const int unit = padded ? 128 / bits : byte;
    size = argument.layout == Layout::stepped && bits != 4 ? 2 : 1;
    for (int order = 0; order < rank; ++order) {
      const bool swapped = argument.layout == Layout::transposed && rank > 1 && order < 2;
      const int axis = rank - 1 - (swapped ? 1 - order : order);
      strides[axis] = size;
      size = ceil_div(size * std::max(argument.extents[axis], 1), unit) * unit;
    }
    offset = argument.layout == Layout::offset ? 3 * byte : 0;
    size += offset + 32;
  }

  std::vector<std::int64_t> strides;
  std::int64_t offset = 0, size = 0;
};

}  // namespace kiln::fuzz

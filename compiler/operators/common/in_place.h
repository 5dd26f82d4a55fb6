// For operators whose output may be their input.
#pragma once

#include <kiln/view.h>

namespace kiln::ops {

/// Whether two views of one shape name the same distinct elements in one order. A kernel then takes one `inout` for
/// both.
inline bool is_in_place(const TensorView& in, const TensorView& out) {
  if (in.data() != out.data() || in.dtype() != out.dtype() || in.memory() != out.memory()) return false;
  for (int axis = 0; axis < in.rank(); ++axis) {
    if (in.extent(axis) > 1 && (in.stride(axis) != out.stride(axis) || in.stride(axis) == 0)) return false;
  }
  return in.size() > 0;
}

}  // namespace kiln::ops

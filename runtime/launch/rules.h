// The rules of a launch, as the runtime sees them.
#pragma once

#include <kiln/view.h>

#include <cstdint>

#include "runtime/launch/expr.h"

namespace kiln::runtime {

#include "runtime/launch/rules.inc"
#include "runtime/launch/splitting.inc"

static_assert(KILN_MAX_RANK == Sizes::max_rank);
static_assert(kiln_op_add == static_cast<int>(Expr::Op::add) &&
              kiln_op_not_equal == static_cast<int>(Expr::Op::not_equal));

/// Writes `view` in the form that the rules take.
inline void store_tensor(const TensorView& view, std::int64_t* t) {
  const int rank = view.rank();
  t[0] = reinterpret_cast<std::intptr_t>(view.data());
  for (int axis = 0; axis < rank; ++axis) {
    t[1 + axis] = view.extents()[axis];
    t[1 + rank + axis] = view.strides()[axis];
  }
}

inline void* as_pointer(std::uint64_t address) { return reinterpret_cast<void*>(address); }

}  // namespace kiln::runtime

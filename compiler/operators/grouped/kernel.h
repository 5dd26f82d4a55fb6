// The kernel of the grouped products.
#pragma once

#include <kiln/kernel.h>

namespace kiln::ops {

/// The axis that the groups divide among themselves.
enum class GroupAxis { m, n, k, none };

constexpr GroupAxis group_axis(int a_rank, int b_rank) {
  if (a_rank == 2) return b_rank == 2 ? GroupAxis::k : GroupAxis::m;
  return b_rank == 2 ? GroupAxis::n : GroupAxis::none;
}

/// Takes `a`, `b`, then `sa` and `sb` if it is `scaled`, `offs` unless both ranks are 3, and `out`.
Kernel grouped_kernel(const Params& p);

}  // namespace kiln::ops

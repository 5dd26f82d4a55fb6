// Compiles at start-up all that an operator needs for a range of sizes.
#pragma once

#include <kiln/ops/options.h>

#include <functional>

namespace kiln::ops {

/// Calls `call(size, options)` for each size from `first` to `last`, on several threads at once. It must hand those
/// options to one operator, which then compiles and loads its kernels and runs nothing. They are `base` but for the
/// action and the plan. Gives the largest `workspace_bytes`, and throws what a call throws.
std::size_t prepare(std::int64_t first, std::int64_t last,
                    const std::function<void(std::int64_t size, const CallOptions& options)>& call,
                    const CallOptions& base = {});

}  // namespace kiln::ops

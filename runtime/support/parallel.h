// Spreads independent jobs over threads.
#pragma once

#include <cstddef>
#include <functional>

namespace kiln::runtime {

/// Calls `job` for each index below `count`, on up to `threads` threads (0 means one for each core), this one among
/// them. After an exception no more jobs start, and that of the lowest index is rethrown.
void for_each_in_parallel(std::size_t count, int threads, const std::function<void(std::size_t)>& job);

}  // namespace kiln::runtime

// Times work on the GPU.
#pragma once

#include <functional>

#include "runtime/cuda/driver.h"

namespace kiln::runtime::cuda {

/// The microseconds that what `queue` puts on a stream takes, in the current context. It is replayed many times from a
/// CUDA graph, so the host's speed does not count.
double time_on_gpu(const std::function<void(Stream)>& queue);

}  // namespace kiln::runtime::cuda

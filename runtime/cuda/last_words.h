// Host memory in which a kernel that cannot print says why it stops. Unlike the GPU's own, it outlives the context.
#pragma once

#include <string>

#include "runtime/cuda/driver.h"

namespace kiln::runtime::cuda {

/// Gives the current context access to that memory, and returns its address there.
Address map_last_words();

/// What a kernel has left since the last call, if anything. What nobody takes is printed as the process exits.
std::string take_last_words();

}  // namespace kiln::runtime::cuda

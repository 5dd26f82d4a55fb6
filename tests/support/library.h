// An ahead-of-time library of one kernel.
#pragma once

#include "compiler/jit/library.h"

namespace kiln::jit {

inline Library build_library(const Kernel& kernel, const LibraryOptions& options) {
  LibraryBuilder builder(options);
  builder.add([&](const Params&) { return kernel; });
  return builder.finish();
}

}  // namespace kiln::jit

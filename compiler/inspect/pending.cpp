// A stand-in that gives way to the real definition.
#include <kiln/error.h>

#include "compiler/jit/library.h"

[[gnu::weak]] kiln::jit::Library kiln::jit::build_library(const Kernel&, const LibraryOptions&) {
  throw InternalError("ahead-of-time libraries are not built");
}

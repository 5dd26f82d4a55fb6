// Sums of indices that the compiler forms itself, and so must keep from overflowing.
#pragma once

#include "compiler/support/builder.h"

namespace kiln::compiler {

/// `start + index` along `axis` of the tensor `root`. A sum that lies outside the tensor may come out as another that
/// does, so that neither it nor the window that starts there overflows.
Int shifted_index(mlir::Value root, int axis, Int start, Int index);

}  // namespace kiln::compiler

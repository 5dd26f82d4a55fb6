// What the recording of loops and branches offers to the forms that have bodies of their own.
#pragma once

#include "compiler/frontend/trace.h"

namespace kiln::frontend {

/// Traces `body` in a new scope, and hands that over closed.
std::unique_ptr<Scope> trace_body(Trace& trace, Scope::Kind kind, llvm::function_ref<void()> body);
/// Records a parallel loop over the shape of a tile.
void for_each_element(llvm::ArrayRef<std::int64_t> shape, Here where,
                      llvm::function_ref<void(const std::vector<Value>&)> body);

}  // namespace kiln::frontend

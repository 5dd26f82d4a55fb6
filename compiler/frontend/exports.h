// Lists and calls the KILN_EXPORTs of a loaded file. This header needs no MLIR.
#pragma once

#include <kiln/kernel.h>

#include <string>
#include <string_view>
#include <vector>

namespace kiln::compiler {

/// The names exported by `library`, a handle from `dlopen`, in the order of its source.
std::vector<std::string> export_names(void* library);

/// Calls the export `name`, or the only one if `name` is empty. Throws `Error`, with a suggestion, for an unknown name
/// or a parameter that is never read. The kernel does not need the library afterwards.
Kernel call_export(void* library, std::string_view name, const Params& params);

}  // namespace kiln::compiler

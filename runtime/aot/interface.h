// The C functions of an ahead-of-time library.
#pragma once

#include <string>

#include "runtime/aot/library.h"

namespace kiln::runtime::aot {

/// The three functions' heads. The header uses the author's names. The source numbers them `dim0`, `arg0` and
/// `strides0`, which cannot clash with its own.
struct Prototypes {
  std::string launch, workspace_bytes, error_text;
};
Prototypes prototypes(const Export& exported, bool authors_names);

/// Whether `NAME_workspace_bytes` takes this argument: any integer or boolean scalar may shape a workspace.
bool shapes_workspace(const Argument& argument);

}  // namespace kiln::runtime::aot

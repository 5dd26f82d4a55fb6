// The C functions of an ahead-of-time library, and the header that documents them.
#pragma once

#include <string>
#include <vector>

#include "runtime/launch/signature.h"

namespace kiln::runtime::aot {

/// The three functions' heads. The header uses the author's names. The source numbers them `dim0`, `arg0` and
/// `strides0`, which cannot clash with its own.
struct Prototypes {
  std::string launch, workspace_bytes, error_text;
};
Prototypes prototypes(const std::string& name, const Signature& signature, bool authors_names);

/// The text of NAME.h. `contents` are sentences on what the library holds.
std::string header_text(const std::string& name, const Signature& signature, const std::vector<std::string>& contents);

/// Whether `NAME_workspace_bytes` takes this argument: any integer or boolean scalar may shape a workspace.
bool shapes_workspace(const Argument& argument);

}  // namespace kiln::runtime::aot

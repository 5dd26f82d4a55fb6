// The compiler's one entry: from a traced kernel to CUDA source and its launch description.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/launch/program.h"

namespace kiln::compiler {

struct PipelineOptions {
  std::string arch;
  runtime::Variant variant;  // without tensors: every tensor is row-major with whole, 16-byte-aligned rows
  bool precise = false;
  bool line_info = false;  // print `#line` directives that point at the author's file
  /// If set, receives the IR after each pass.
  std::function<void(std::string_view pass, std::string_view ir)> after_pass;
  /// Of its `splits` only a merge in a cluster is fixed here; the variant and each call decide the rest.
  Schedule schedule;
};

/// Compiles `mlir`, the text of one `tile.kernel`. Throws `Error` for a program that is refused or an unknown `arch`.
/// Safe to call from many threads.
runtime::Program build_program(std::string_view mlir, const PipelineOptions& options);

}  // namespace kiln::compiler

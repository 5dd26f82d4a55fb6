// What stands behind a `Compiled`: the passes' output and, once asked for, NVRTC's.
#pragma once

#include <kiln/compile.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "runtime/cuda/nvrtc.h"
#include "runtime/launch/program.h"
#include "runtime/support/fork_gate.h"

namespace kiln::jit {

class Compilation {
 public:
  Compilation(runtime::Program program, const CompileOptions& options);

  const runtime::Program& program() const { return program_; }
  /// Runs NVRTC at the first call, unless its output is on disk.
  const runtime::Binary& binary() const;

 private:
  runtime::Program program_;
  bool line_info_, cache_;
  mutable runtime::Mutex mutex_;
  mutable std::optional<runtime::Binary> binary_;
};

/// Runs the passes on `mlir`, unless their output is in memory or on disk. `options.operands` is not read.
std::shared_ptr<const Compilation> compile_variant(std::string_view mlir, std::string_view arch,
                                                   const runtime::Variant& variant, const CompileOptions& options);

/// Forgets what this process has compiled. Whatever is in use stays alive.
void clear_memory_cache();

/// The schedule of `options` for `arch`, which may lack clusters. Throws `Error` for one that is impossible.
Schedule schedule_for(std::string_view arch, const CompileOptions& options);
/// The one variant that `options` describe.
runtime::Variant fixed_variant(const runtime::Signature& signature, const CompileOptions& options);

}  // namespace kiln::jit

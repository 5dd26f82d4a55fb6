// Compiling a kernel in order to look at it. None of this needs a GPU or a driver.
#pragma once

#include <kiln/schedule.h>
#include <kiln/view.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

class Kernel;
namespace jit {
class Compilation;
}

struct CompileOptions {
  /// Forbids fused multiply-adds and the fast `exp2`, `rsqrt` and division, and splits that nobody asked for.
  bool precise = false;
  /// Lets profilers and debuggers point at the author's file.
  bool line_info = false;
  /// For `compile` and `Device::compile_fixed`. A tensor not named here is row-major with whole, 16-byte-aligned rows.
  std::vector<OperandFacts> operands;
  /// If set, receives the IR after each pass. The passes then run even if their result is in the cache.
  std::function<void(std::string_view pass, std::string_view ir)> after_pass;
  /// Whether to read and write the caches, in memory and on disk.
  bool cache = true;
  /// For `compile` and `Device::compile_fixed`: the variant for sizes at which an `i32` index could overflow.
  bool wide_indices = false;
  /// `compile` and `Device::compile_fixed` give one variant, so they split blocks only if this says so.
  Schedule schedule;
};

/// What one block of a compiled kernel takes.
struct Resources {
  int threads = 0;
  int shared_bytes = 0;
  int registers = 0;  // of each thread
  int spill_store_bytes = 0, spill_load_bytes = 0, stack_bytes = 0;
};

/// One kernel, compiled for one architecture and one set of operand facts. Copies share it, and threads may too.
/// NVRTC runs when its output is first asked for, so `source()` works without it.
class Compiled {
 public:
  explicit Compiled(std::shared_ptr<const jit::Compilation> compilation) : compilation_(std::move(compilation)) {}

  const std::string& name() const;
  const std::string& arch() const;
  /// The name of the `__global__` function.
  const std::string& entry() const;
  /// Self-contained CUDA C++.
  const std::string& source() const;
  const std::string& ptx() const;
  /// The bytes of an ELF file.
  const std::string& cubin() const;
  /// What NVRTC and ptxas said.
  const std::string& log() const;
  Resources resources() const;
  /// The instructions chosen, registers, the shared-memory map, the schedule and every remark, as text.
  std::string report() const;

  /// For Kiln's own tools.
  const jit::Compilation& compilation() const { return *compilation_; }

 private:
  std::shared_ptr<const jit::Compilation> compilation_;
};

/// Compiles for `arch`, such as "sm_80". Throws `Error` for a program that is refused. Safe to call from many threads.
Compiled compile(const Kernel& kernel, std::string_view arch, const CompileOptions& options = {});

}  // namespace kiln

// Ahead-of-time libraries: kernels and operators as one C header and one C file that need only the CUDA driver.
#pragma once

#include <kiln/compile.h>
#include <kiln/tune.h>

#include <functional>
#include <string>
#include <vector>

#include "runtime/aot/library.h"

namespace kiln::jit {

struct LibraryOptions {
  /// The stem of both files. With one export it is also that of the C functions, such as NAME_launch, and by default
  /// the kernel's or the operator's name.
  std::string name;
  std::vector<std::string> archs;
  /// Each target gets a fast variant for `compile.operands`, and others for any strides and alignment.
  CompileOptions compile;
  bool shares_launcher = false;
  /// Those for the library's kernels and targets are built in. The records of one target must be from one GPU.
  std::vector<TuningRecord> records;
};

struct Library {
  std::string name;
  std::string header;  // NAME.h
  std::string source;  // NAME.c
};

/// Gathers exports, and then compiles all their kernels in parallel. It gives the same text from run to run, and throws
/// `Error`.
class LibraryBuilder {
 public:
  struct Target {
    std::string arch;
    bool cubin = true;  // or only PTX, for later GPUs
  };

  explicit LibraryBuilder(LibraryOptions options);

  /// `make(params)`, or with records also `make` of each one's parameters that does not contradict `params`.
  void add(const std::function<Kernel(const Params&)>& make, const Params& params = {});
  /// Compiles these variants for each of `targets`, and gives the kernel's number.
  int add_kernel(const Kernel& kernel, const CompileOptions& options, const Schedule& schedule,
                 const std::vector<Target>& targets, const std::vector<runtime::Variant>& variants);
  void add_export(runtime::aot::Export exported);
  Library finish();

  /// The newest first.
  const std::vector<Target>& targets() const { return targets_; }
  /// Of that kernel or operator, for a target.
  std::vector<TuningRecord> records_for(const std::string& name, TuningRecord::Owner owner, const Target& target) const;

 private:
  struct Job {
    int kernel, place;
    std::string mlir;
    CompileOptions options;
    Target target;
    runtime::Variant variant;
  };

  int add_ladder(const Kernel& kernel, const std::vector<Target>& targets);

  LibraryOptions options_;
  std::vector<Target> targets_;
  std::vector<Job> jobs_;
  runtime::aot::Library library_;
};

}  // namespace kiln::jit

// What stands behind a `Function`: it checks a call, finds or compiles the variant, and runs it.
#pragma once

#include <kiln/compile.h>
#include <kiln/kernel.h>

#include <memory>
#include <mutex>
#include <optional>

#include "compiler/jit/backend.h"
#include "compiler/jit/compilation.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/emulator/emulator.h"
#include "runtime/launch/plan.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::jit {

/// One compiled variant, ready to run on one device.
class Runner {
 public:
  /// `binder` must outlive it.
  Runner(const Backend& backend, const runtime::Binder& binder, std::shared_ptr<const Compilation> compilation);

  const runtime::Variant& variant() const { return compilation_->program().variant; }
  void prepare(const Visit& visit);
  void run(const Visit& visit, runtime::Frame& frame, const LaunchOptions& options);

 private:
  void emulate(runtime::Frame& frame, const LaunchOptions& options) const;

  const Backend& backend_;
  std::shared_ptr<const Compilation> compilation_;
  runtime::Plan plan_;
  std::unique_ptr<runtime::cuda::GpuKernel> gpu_;
  std::unique_ptr<runtime::EmulatedKernel> emulated_;
};

class Dispatcher {
 public:
  /// A fixed one serves only the variant of `options.operands`.
  Dispatcher(const Backend& backend, Kernel kernel, CompileOptions options, bool fixed);

  void launch(Args arguments, const LaunchOptions& options);
  void prepare(Args arguments);
  /// Checks a call and gives the size of its workspace.
  std::size_t check(Args arguments) const;
  Compiled compiled(Args arguments) const;
  /// Whether a call needs wide indices.
  bool is_wide(Args arguments) const;
  /// A call's dims and arguments, and the variant that it needs. Nothing if it would launch nothing.
  std::optional<std::pair<runtime::Call, runtime::Variant>> bound(Args arguments) const;

  const Kernel& kernel() const { return kernel_; }
  const CompileOptions& options() const { return options_; }
  const Schedule& schedule() const { return binder_.schedule(); }
  const runtime::Signature& signature() const { return binder_.signature(); }
  int variant_count() const { return runners_.size(); }

 private:
  void bind(Args arguments, const Visit& visit, runtime::Frame& frame) const;
  runtime::Variant variant_for(const runtime::Frame& frame) const;
  Runner& runner_for(const runtime::Frame& frame);
  void interpret(runtime::Frame& frame, const LaunchOptions& options) const;

  const Backend& backend_;
  Kernel kernel_;
  CompileOptions options_;
  runtime::Binder binder_;
  std::optional<runtime::Variant> fixed_;
  runtime::Mutex mutex_;  // held while a variant is added
  runtime::GrowingList<Runner> runners_;
};

}  // namespace kiln::jit

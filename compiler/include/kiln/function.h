// A kernel that is ready to be called on one device.
#pragma once

#include <kiln/compile.h>
#include <kiln/view.h>

#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

namespace kiln {

namespace jit {
class Dispatcher;
}

/// Made by `Device::compile`. A call checks its arguments, throwing an `Error` that names a wrong one before anything
/// is written, and compiles a variant if their strides and alignment are new. On a GPU it then queues the kernel in the
/// caller's current CUDA context and returns: only loading a new variant may wait, and CUDA graphs capture it. The
/// emulator and the reference finish before they return. Copies share their variants, and many threads may call at
/// once.
class Function {
 public:
  explicit Function(std::shared_ptr<jit::Dispatcher> dispatcher) : dispatcher_(std::move(dispatcher)) {}

  /// Tensors and scalars in the order declared, on the default stream.
  template <std::convertible_to<Arg>... Arguments>
  void operator()(const Arguments&... arguments) const {
    launch({Arg(arguments)...});
  }
  void launch(Args arguments, const LaunchOptions& options = {}) const;

  /// The scratch memory that a launch with these arguments needs.
  std::size_t workspace_bytes(Args arguments) const;
  /// Why a launch would refuse these arguments, or nothing if it would not. Compiles nothing.
  std::string why_not(Args arguments) const;
  /// Does all that a launch would, short of running: checks, compiles and loads.
  void prepare(Args arguments) const;
  /// The variant that serves these arguments.
  Compiled compiled(Args arguments) const;

  const std::string& name() const;
  /// How many variants calls have needed so far.
  int variant_count() const;

  /// For Kiln's own tools.
  jit::Dispatcher& dispatcher() const { return *dispatcher_; }

 private:
  std::shared_ptr<jit::Dispatcher> dispatcher_;
};

}  // namespace kiln

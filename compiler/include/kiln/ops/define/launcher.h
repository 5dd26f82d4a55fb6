// One call of an operator, from its choices to its launches. An operator reads:
//
//     check.rank("x", x, {2});
//     Launcher::run("scale", options.call, out, [&](Launcher& launcher) {
//       const Settings tiles = launcher.choose({{"chunk", chunk_for(launcher.machine(), x)}}, {x, out});
//       launcher.launch(scale_kernel, Settings{{"type", x.dtype()}} + tiles, {x, out, options.factor});
//     });
#pragma once

#include <kiln/kernel.h>
#include <kiln/ops/define/checks.h>
#include <kiln/ops/define/hooks.h>
#include <kiln/ops/define/settings.h>
#include <kiln/ops/options.h>
#include <kiln/tune.h>

#include <string_view>
#include <vector>

namespace kiln::ops {

/// What heuristics know of a device.
struct Machine {
  int version = 0;  // 75 for sm_75
  bool has_wgmma = false;
  int sms = 0;
  int shared_per_block = 0, shared_per_sm = 0;  // bytes

  static Machine of(const Device& device);
  bool operator==(const Machine&) const = default;
};

/// An operator's kernel. It must read every parameter that it is given.
struct KernelMaker {
  KernelMaker(Kernel (*plain)(const Params&)) : plain(plain) {}
  KernelMaker(Kernel (*hooked)(const Params&, const Hooks&)) : hooked(hooked) {}
  bool operator==(const KernelMaker&) const = default;

  Kernel (*plain)(const Params&) = nullptr;
  Kernel (*hooked)(const Params&, const Hooks&) = nullptr;
};

class Launcher {
 public:
  /// `name` is the operator's. The place of `out` gives the device, unless the options name one.
  /// If `body` fails with the choices of a tuning record, it runs again without them.
  template <class Body>
  static void run(std::string_view name, const CallOptions& options, const TensorView& out, const Body& body) {
    Launcher first(name, options, out, /*tuned=*/true);
    try {
      body(first);
    } catch (const Error& error) {
      if (!first.record_) throw;
      Launcher second(name, options, out, /*tuned=*/false);
      body(second);
      first.set_record_aside(error);
    }
  }

  const Device& device() const { return device_; }
  const Machine& machine() const { return machine_; }
  /// Any work on the device's memory besides `launch` must ask this first. It is false for a call that does not run.
  bool may_touch_memory() const;

  /// The heuristic's `choices`, overridden by the caller's, the catalogue's or a tuning record's. Call it once, with
  /// every choice. `key` holds the tensors, and as integers the options, that tell tuning records apart.
  Settings choose(Settings choices, Args key);
  /// Keeps tuning records out of `choose`, for a call whose bits must not depend on its sizes.
  void ignore_records() { tuned_ = false; }

  /// Launches `make(settings)`, or goes as far as the call's action says. The hooks' tensors follow `arguments`.
  void launch(KernelMaker make, const Settings& settings, Args arguments, const Hooks& hooks = {});
  /// Throws what that would.
  void check(KernelMaker make, const Settings& settings, Args arguments, const Hooks& hooks = {}) const;

  /// Uninitialised, row-major memory for results between two launches, from the caller's workspace if there is one.
  TensorView temporary(DType type, const Sizes& extents);

 private:
  Launcher(std::string_view name, const CallOptions& options, const TensorView& out, bool tuned);
  bool runs() const { return options_.action == Action::run; }
  void set_record_aside(const Error& error) const;
  void note_workspace(std::size_t bytes) const;

  std::string_view name_;
  const CallOptions& options_;
  Device device_;
  Machine machine_;
  bool tuned_;
  std::optional<TuningRecord> record_;  // that made the choices
  std::size_t temporary_bytes_ = 0;
  std::vector<Array> temporaries_;
};

}  // namespace kiln::ops

// One call of an operator, from its choices to its launches. An operator reads:
//
//     check.rank("x", x, {2});
//     Launcher::run("scale", options.call, out, [&](Launcher& launcher) {
//       const Settings tiles = launcher.choose({{"chunk", chunk_for(launcher.machine(), x)}}, {x, out});
//       launcher.launch(scale_kernel, Settings{{"type", x.dtype()}} + tiles, {x, out, options.factor});
//     });
#pragma once

#include <kiln/ops/options.h>

#include <string_view>
#include <vector>

#include "compiler/jit/tuner.h"
#include "compiler/operators/common/checks.h"
#include "compiler/operators/common/cost_model.h"
#include "compiler/operators/common/memo.h"
#include "compiler/operators/common/settings.h"

namespace kiln::ops {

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
      jit::set_aside(*first.record_, error);
    }
  }

  const Device& device() const { return device_; }
  const Machine& machine() const { return machine_; }
  /// False for a call that must touch no memory. `launch` and `temporary` know; other work on the device must ask.
  bool runs() const { return options_.action == Action::run; }

  /// The heuristic's `choices`, overridden by the caller's, the catalogue's or a tuning record's. Call it once, with
  /// every choice. `key` holds the tensors, and as integers the options, that tell tuning records apart.
  Settings choose(Settings choices, Args key);

  /// Launches `make(settings)`, or goes as far as the call's action says.
  void launch(KernelMaker make, const Settings& settings, Args arguments);

  /// Uninitialised, row-major memory for results between two launches, from the caller's workspace if there is one.
  TensorView temporary(DType type, const Sizes& extents);

 private:
  Launcher(std::string_view name, const CallOptions& options, const TensorView& out, bool tuned);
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

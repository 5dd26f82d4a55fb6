// What every operator's call can be told, and what it can tell back.
#pragma once

#include <kiln/compile.h>
#include <kiln/device.h>
#include <kiln/params.h>
#include <kiln/view.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace kiln::ops {

class Configuration;

/// How far a call goes. Each checks the arguments, and only `run` touches their memory.
enum class Action : std::uint8_t {
  run,
  prepare,  // compiles and loads what `run` would need
  inspect,  // runs the compiler's passes, for `Plan::kernels`
  check,    // compiles nothing
};

/// What a call does, or would do.
struct Plan {
  struct Temporary {
    const void* data;
    std::size_t bytes;
  };
  struct Launch {
    Function function;
    std::vector<Arg> arguments;
  };

  /// Every choice that `CallOptions::params` can override, as it was made.
  Params params;
  /// What a tuning record for this call is stored under.
  std::string shape;
  /// The scratch memory that the call needs.
  std::size_t workspace_bytes = 0;
  /// In the order of their launches. Only `Action::inspect` gives them.
  std::vector<Compiled> kernels;
  /// What a check of `pack_weights` by name, without `out`, says of the result.
  std::string format;
  std::int64_t packed_bytes = 0;
  /// All that the call does, unless it `needs_host` to read the device's memory too. The temporaries of a call that
  /// does not run are at addresses where there is no memory.
  std::vector<Temporary> temporaries;
  std::vector<Launch> launches;
  bool needs_host = false;
  /// Whether a tuning record may make its choices.
  bool takes_records = false;
};

/// A number, or an `f32` tensor of one element on the device.
using Factor = std::variant<double, TensorView>;

/// The last member, `call`, of each operator's options: `{.alpha = 2, .call = {.stream = stream}}`.
struct CallOptions {
  Stream stream = nullptr;
  /// Scratch memory of at least `Plan::workspace_bytes`, under the rules of `LaunchOptions`. If null, Kiln allocates.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  /// By default the GPU that holds the output, or the emulator for host memory.
  std::optional<Device> device;
  /// Overrides some or all of the operator's choices, such as `Params{{"block_n", 128}}`. Tuning records are then
  /// ignored.
  std::optional<Params> params;
  /// Runs this entry of the catalogue, or refuses.
  const Configuration* configuration = nullptr;
  Action action = Action::run;
  /// If set, is filled in.
  Plan* plan = nullptr;
};

}  // namespace kiln::ops

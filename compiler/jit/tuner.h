// The autotuner over any work: one kernel, or an operator's launches.
#pragma once

#include <kiln/tune.h>

#include <functional>
#include <string>
#include <vector>

namespace kiln::jit {

/// A tensor that a candidate writes.
struct Written {
  TensorView view;
  bool only_written = false;  // so it may be poisoned beforehand
};

/// A candidate that is compiled and loaded.
struct Contender {
  std::function<void(Stream)> launch;
  std::vector<Written> written;
  /// For its record.
  std::string kernel, shape;
  Params params;
};

/// Does what `kiln::tune` promises. `build` is called on many threads, and throws `Error` to refuse a candidate.
TuneResult tune(const Device& device, const std::function<Contender(const Params&)>& build,
                const std::vector<Params>& candidates, const TuneOptions& options);

}  // namespace kiln::jit

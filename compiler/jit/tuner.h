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
  TuningRecord::Owner owner;
};

/// Does what `kiln::tune` promises. `build` is called on many threads, and throws `Error` to refuse a candidate.
TuneResult tune(const Device& device, const std::function<Contender(const Params&)>& build,
                const std::vector<Params>& candidates, const TuneOptions& options);

/// The latest record in the default file that `owner` may use for a call. Throws `Error` if the file cannot be used,
/// but for an operator it says so on standard error, once, and finds nothing.
std::optional<TuningRecord> find_record(TuningRecord::Owner owner, const Device& device, std::string_view name,
                                        Args arguments);

/// Says on standard error that a record is of no use, and stops this process from finding it.
void set_aside(const TuningRecord& record, const Error& why);

}  // namespace kiln::jit

// The autotuner, and the records that keep its winners.
#pragma once

#include <kiln/device.h>
#include <kiln/kernel.h>
#include <kiln/params.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// The best parameters found for one kernel, shape, GPU and target.
struct TuningRecord {
  /// Whose it is, since a kernel may have the name of an operator.
  enum class Owner : std::uint8_t { either, kernel, op };

  std::string kernel, shape, gpu, arch;
  Params params;
  double microseconds = 0;
  Owner owner = Owner::either;
};

/// Names the types, extents and orientation of tensors, and the values of integers, such as "f16[64x32] f16[32x8:0]".
/// The number after a colon is the axis of stride 1, where that is not the last.
std::string shape_key(Args arguments);

/// `KILN_TUNING_FILE`, else kiln/tuning.json under `XDG_DATA_HOME` or ~/.local/share.
std::filesystem::path default_tuning_file();
/// A file that is empty or does not exist has no records. Throws `Error` for one that is damaged or of a later version.
std::vector<TuningRecord> read_tuning_records(const std::filesystem::path& file);
/// Adds a record, or replaces that for the same kernel, shape, GPU, target and owner. Processes may share the file.
/// Throws `Error`, leaving the file as it was, if it cannot be read or written.
void store_tuning_record(const std::filesystem::path& file, const TuningRecord& record);
/// The winner recorded in the default file. That is read once, and again after this process stores a record, so asking
/// before each launch is cheap.
std::optional<Params> tuned_params(const Device& device, std::string_view kernel, Args arguments);

struct Trial {
  enum class Outcome : std::uint8_t {
    pending,
    refused,  // it does not compile for the target, or refuses the arguments
    wrong,    // it failed while running, or its result is wrong
    timed,
  };

  Params params;
  Outcome outcome = Outcome::pending;
  double microseconds = 0;
  std::string reason;  // if refused or wrong
};

struct TuneProgress {
  enum class Stage : std::uint8_t { compiling, checking, timing };

  Stage stage;
  int done, total;  // of this stage
  const Trial& trial;
};

struct TuneOptions {
  CompileOptions compile;
  /// Threads that compile. 0 means one for each core.
  int jobs = 0;
  /// Looks at the arguments after one launch of a candidate, and says what is wrong, or nothing. If it is not set, the
  /// candidates are compared with each other, and those outside the majority that agrees are wrong.
  std::function<std::string()> check;
  /// For that comparison: the most that two floats may differ, over the tensor's largest magnitude. A negative value
  /// means one that suits the type. Integers must be equal.
  double tolerance = -1;
  /// Called after each step, by one thread at a time.
  std::function<void(const TuneProgress&)> progress;
  /// Whether to store the winner, and where if not in the default file.
  bool store = true;
  std::filesystem::path records;
  /// What to store it under, if not the kernel's name and the arguments' `shape_key`.
  std::string kernel, shape;
};

struct TuneResult {
  TuningRecord best;
  std::vector<Trial> trials;  // in the order of the candidates
};

/// Compiles `make(candidate)` for each candidate in parallel, checks and times those that fit, and stores the fastest.
/// The arguments end as one launch of the winner leaves them. Times on the CPU say nothing about a GPU. Throws `Error`
/// and stores nothing if no candidate works, or if there is no `check` and no majority agrees.
TuneResult tune(const Device& device, const std::function<Kernel(const Params&)>& make,
                const std::vector<Params>& candidates, Args arguments, const TuneOptions& options = {});

}  // namespace kiln

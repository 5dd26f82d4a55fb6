// `kilnc tune`: the autotuner on every combination of the `-D` values.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/tune.h>
#include <unistd.h>

#include <algorithm>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/kernel_file.h"
#include "tools/kilnc/arguments.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

constexpr std::size_t max_candidates = 10000;

std::vector<Params> combinations(const Request& request) {
  std::vector<Params> all(1);
  for (const auto& [name, values] : request.choices) {
    if (all.size() * values.size() > max_candidates) {
      throw UsageError(fmt::format("these values make more than {} combinations", max_candidates));
    }
    for (const Params& partial : std::exchange(all, {})) {
      for (const std::string& value : values) all.emplace_back(partial).set(name, value);
    }
  }
  return all;
}

/// The arguments are made for this one. If none can be traced, the last one's error is the answer.
Kernel first_traced(const std::function<Kernel(const Params&)>& make, const std::vector<Params>& candidates) {
  for (std::size_t index = 0;; ++index) {
    try {
      return make(candidates[index]);
    } catch (const Error&) {
      if (index + 1 == candidates.size()) throw;
    }
  }
}

std::string as_options(const Params& params) {
  std::vector<std::string> options;
  for (const Param& param : params.given()) options.push_back(fmt::format("-D {}={}", param.name, param.text));
  return options.empty() ? "the defaults" : fmt::to_string(fmt::join(options, " "));
}

/// A counter on a terminal; in a log, a line at the end of each stage.
void show_progress(const TuneProgress& progress) {
  constexpr const char* stages[] = {"compiled", "checked", "timed"};
  const bool terminal = isatty(STDERR_FILENO), last = progress.done == progress.total;
  if (!terminal && !last) return;
  fmt::print(stderr, "{}{} {} of {}{}", terminal ? "\r" : "", stages[static_cast<int>(progress.stage)], progress.done,
             progress.total, last ? "\n" : "");
}

/// The fastest first, then those that failed with the first line of why.
std::string ranking(const std::vector<Trial>& trials) {
  std::multimap<double, std::string> timed;
  std::string failed, text;
  for (const Trial& trial : trials) {
    if (trial.outcome == Trial::Outcome::timed) {
      timed.emplace(trial.microseconds, as_options(trial.params));
    } else {
      failed += fmt::format("{:>13}  {}: {}\n", trial.outcome == Trial::Outcome::wrong ? "wrong" : "refused",
                            as_options(trial.params), trial.reason.substr(0, trial.reason.find('\n')));
    }
  }
  for (const auto& [microseconds, options] : timed) text += fmt::format("{:10.1f} us  {}\n", microseconds, options);
  return text + failed;
}

}  // namespace

void tune(const Request& request, const jit::KernelFile& file) {
  const std::vector<Params> candidates = combinations(request);
  const auto make = [&](const Params& params) { return file.kernel(request.kernel, params); };
  const Kernel sample = first_traced(make, candidates);
  const Device device = choose_device(request);
  const Arguments arguments(compiler::signature_of(sample), request.bindings, device, Arguments::Outputs::dropped);
  if (device.kind() != Device::Kind::gpu) fmt::print(stderr, "kilnc: times on the CPU say nothing about a GPU\n");

  const std::filesystem::path records = request.records.empty() ? default_tuning_file() : request.records;
  if (std::filesystem::exists(records)) claim(records, "the record");
  const TuneResult result = kiln::tune(
      device, make, candidates, arguments.list(),
      {.compile = request.compile, .tolerance = request.tolerance, .progress = show_progress, .records = records});
  write_standard_output(fmt::format("{}best: {}\nrecorded in {}\n", ranking(result.trials),
                                    as_options(result.best.params), records.string()));
}

}  // namespace kiln::kilnc

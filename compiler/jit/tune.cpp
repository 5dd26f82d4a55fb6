// The autotuner's three stages: compile, check, time.
#include <fmt/format.h>
#include <kiln/tune.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <mutex>

#include "compiler/jit/dispatcher.h"
#include "compiler/jit/tuner.h"
#include "runtime/cuda/timer.h"
#include "runtime/support/parallel.h"

namespace kiln {
namespace {

using Build = std::function<jit::Contender(const Params&)>;
using Bytes = std::vector<std::byte>;
using Outcome = Trial::Outcome;
using Stage = TuneProgress::Stage;

double default_tolerance(DType type) {
  switch (bit_width(type)) {
    case 64: return 1e-9;
    case 32: return 2e-3;
    case 16: return 2e-2;
    case 8: return 0.25;
    default: return 0.5;
  }
}

// NaNs agree with each other, so elements that no candidate writes do not count.
bool agree(DType type, const Bytes& one, const Bytes& other, double tolerance) {
  if (one == other) return true;
  if (!is_float(type)) return false;
  double largest = 0, difference = 0;
  constexpr std::size_t chunk = 1 << 16;
  for (std::size_t at = 0; at < one.size(); at += chunk) {
    const auto count = static_cast<std::int64_t>(std::min(chunk, one.size() - at) * 8 / bit_width(type));
    const auto values = [&](const Bytes& bytes) {
      return Device::reference().read_values(TensorView(bytes.data() + at, type, {count}, Memory::host));
    };
    const std::vector<double> xs = values(one), ys = values(other);
    for (std::int64_t i = 0; i < count; ++i) {
      const double x = xs[i], y = ys[i];
      if (std::isfinite(x) && std::isfinite(y)) {
        largest = std::max(largest, std::abs(x));
        difference = std::max(difference, std::abs(x - y));
      } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
        return false;
      }
    }
  }
  return difference <= largest * (tolerance < 0 ? default_tolerance(type) : tolerance);
}

// The tensors that a kernel writes, and what they held at first.
class Outputs {
 public:
  Outputs(const Device& device, const std::vector<jit::Written>& written) : device_(device) {
    for (const auto& [view, only_written] : written) tensors_.push_back({view, only_written, device.read(view)});
  }

  /// Poison keeps one candidate from passing on another's result.
  void reset(bool poison) const {
    for (const auto& [view, only_written, initial] : tensors_) {
      device_.write(view, poison && only_written ? Bytes(initial.size(), std::byte{0xFF}) : initial);
    }
  }

  std::vector<Bytes> read() const {
    std::vector<Bytes> results;
    results.reserve(tensors_.size());
    for (const Saved& tensor : tensors_) results.push_back(device_.read(tensor.view));
    return results;
  }

  bool match(const std::vector<Bytes>& one, const std::vector<Bytes>& other, double tolerance) const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (!agree(tensors_[i].view.dtype(), one[i], other[i], tolerance)) return false;
    }
    return true;
  }

 private:
  struct Saved {
    TensorView view;
    bool only_written;
    Bytes initial;
  };

  Device device_;
  std::vector<Saved> tensors_;
};

// Candidates whose results agree.
struct Group {
  std::vector<Bytes> results;
  std::vector<std::size_t> members;
};

class Tuner {
 public:
  Tuner(const Device& device, const std::vector<Params>& candidates, const TuneOptions& options)
      : device_(device), options_(options), contenders_(candidates.size()) {
    for (const Params& candidate : candidates) trials_.push_back({candidate});
  }

  TuneResult run(const Build& build) {
    compile_all(build);
    const Outputs outputs(device_, contenders_[survivors().front()].written);
    try {
      check_all(outputs);
      time_all(outputs);
    } catch (...) {
      outputs.reset(false);
      throw;
    }
    const std::size_t best = std::ranges::min(survivors(), {}, [&](std::size_t i) { return trials_[i].microseconds; });
    outputs.reset(false);
    const jit::Contender& winner = contenders_[best];
    winner.launch(nullptr);
    device_.synchronize();
    return {{options_.kernel.empty() ? winner.kernel : options_.kernel,
             options_.shape.empty() ? winner.shape : options_.shape, device_.name(), device_.arch(), winner.params,
             trials_[best].microseconds, options_.kernel.empty() ? winner.owner : TuningRecord::Owner::either},
            trials_};
  }

 private:
  // Throws if there are none.
  std::vector<std::size_t> survivors() const {
    std::vector<std::size_t> alive;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (trials_[i].outcome == Outcome::pending || trials_[i].outcome == Outcome::timed) alive.push_back(i);
    }
    if (!alive.empty()) return alive;
    throw Error({}, fmt::format("none of the {} candidates works on the {}", trials_.size(), device_.description()), {},
                {"the first failed with: " + trials_.front().reason});
  }

  void drop(std::size_t index, Outcome outcome, const std::string& reason) {
    trials_[index].outcome = outcome;
    trials_[index].reason = reason;
  }

  void report(Stage stage, int done, std::size_t total, std::size_t index) const {
    if (options_.progress) options_.progress({stage, done, static_cast<int>(total), trials_[index]});
  }

  void compile_one(const Build& build, std::size_t index) {
    try {
      contenders_[index] = build(trials_[index].params);
    } catch (const Error& error) {
      drop(index, Outcome::refused, error.what());
    }
  }

  void compile_all(const Build& build) {
    const jit::Visit visit(device_.backend());
    std::mutex mutex;
    int done = 0;
    runtime::for_each_in_parallel(trials_.size(), options_.jobs, [&](std::size_t index) {
      if (visit.context() != nullptr) runtime::cuda::driver().set_context(visit.context()->handle());
      compile_one(build, index);
      const std::scoped_lock lock(mutex);
      report(Stage::compiling, ++done, trials_.size(), index);
    });
  }

  // Launches a candidate once, and says what is wrong as far as the device and the caller can tell.
  std::string try_once(std::size_t index, const Outputs& outputs) const {
    outputs.reset(true);
    try {
      contenders_[index].launch(nullptr);
      device_.synchronize();
    } catch (const Error& error) {
      return error.what();
    }
    return options_.check ? options_.check() : "";
  }

  Error no_majority(const std::vector<Group>& groups) const {
    constexpr std::size_t most_notes = 8;
    std::vector<std::string> notes;
    for (const Group& group : std::span(groups).first(std::min(groups.size(), most_notes))) {
      std::string given;
      for (const Param& param : trials_[group.members.front()].params.given())
        given += fmt::format(" {}={}", param.name, param.text);
      notes.push_back(fmt::format("one result comes from {} of them, the first with{}", group.members.size(),
                                  given.empty() ? " the defaults" : given));
    }
    return {
        {},
        fmt::format("no majority of the {} candidates agrees on the result, so nothing is stored", survivors().size()),
        "mend or leave out those that are wrong; if they only round differently, raise the tolerance",
        notes};
  }

  void check_all(const Outputs& outputs) {
    std::vector<Group> groups;
    const std::vector<std::size_t> alive = survivors();
    int done = 0;
    for (const std::size_t index : alive) {
      if (const std::string fault = try_once(index, outputs); !fault.empty()) {
        drop(index, Outcome::wrong, fault);
      } else if (!options_.check) {
        std::vector<Bytes> results = outputs.read();
        const auto found = std::ranges::find_if(
            groups, [&](const Group& group) { return outputs.match(group.results, results, options_.tolerance); });
        (found != groups.end() ? *found : groups.emplace_back(Group{std::move(results), {}})).members.push_back(index);
      }
      report(Stage::checking, ++done, alive.size(), index);
    }
    const auto largest = std::ranges::max_element(groups, {}, [](const Group& group) { return group.members.size(); });
    if (!groups.empty() && 2 * largest->members.size() <= survivors().size()) throw no_majority(groups);
    for (const Group& group : groups) {
      if (&group == &*largest) continue;
      for (const std::size_t index : group.members) {
        drop(index, Outcome::wrong,
             fmt::format("its result differs from that of {} of the candidates", largest->members.size()));
      }
    }
  }

  double time_one(std::size_t index) const {
    const jit::Visit visit(device_.backend());
    if (visit.context() != nullptr) {
      return runtime::cuda::time_on_gpu(contenders_[index].launch);
    }
    const auto start = std::chrono::steady_clock::now();
    contenders_[index].launch(nullptr);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

  void time_all(const Outputs& outputs) {
    const std::vector<std::size_t> alive = survivors();
    int done = 0;
    for (const std::size_t index : alive) {
      outputs.reset(false);
      trials_[index].microseconds = time_one(index);
      trials_[index].outcome = Outcome::timed;
      report(Stage::timing, ++done, alive.size(), index);
    }
  }

  Device device_;
  const TuneOptions& options_;
  std::vector<Trial> trials_;
  std::vector<jit::Contender> contenders_;
};

}  // namespace

TuneResult jit::tune(const Device& device, const Build& build, const std::vector<Params>& candidates,
                     const TuneOptions& options) {
  if (candidates.empty()) throw Error({}, "there are no candidates to tune");
  const std::filesystem::path file = options.records.empty() ? default_tuning_file() : options.records;
  if (options.store) read_tuning_records(file);  // a damaged file is refused before the work, not after it
  device.synchronize();
  TuneResult result = Tuner(device, candidates, options).run(build);
  if (options.store) store_tuning_record(file, result.best);
  return result;
}

TuneResult tune(const Device& device, const std::function<Kernel(const Params&)>& make,
                const std::vector<Params>& candidates, Args arguments, const TuneOptions& options) {
  const auto build = [&](const Params& candidate) {
    const Params params = candidate;  // NOLINT(performance-unnecessary-copy-initialization): a copy is unread
    const Function function = device.compile(make(params), options.compile);
    params.check_all_read();
    function.prepare(arguments);
    const auto launch = [function, arguments](Stream stream) { function.launch(arguments, {.stream = stream}); };
    jit::Contender contender = {
        launch, {}, function.name(), shape_key(arguments), candidate, TuningRecord::Owner::kernel};
    const Arg* given = arguments.data();
    for (const runtime::Argument& argument : function.dispatcher().signature().arguments) {
      if (runtime::is_workspace(argument)) continue;
      const TensorView& view = (given++)->view();
      if (runtime::is_written(argument))
        contender.written.push_back({view, argument.kind == runtime::Argument::Kind::output});
    }
    return contender;
  };
  return jit::tune(device, build, candidates, options);
}

}  // namespace kiln

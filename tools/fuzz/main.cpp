// kiln-fuzz: compares each target with the reference interpreter on generated programs. See docs/fuzzing.md.
#include <fmt/format.h>
#include <poll.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <chrono>

#include "runtime/support/system.h"
#include "tools/fuzz/isolate.h"
#include "tools/fuzz/shrink.h"
#include "tools/fuzz/trial.h"

namespace kiln::fuzz {
namespace {

struct Options {
  std::uint64_t first = 0, count = 100;
  std::vector<std::string> archs{"sm_75", "sm_80", "sm_90a"};
  std::string device = "emulator";
  unsigned jobs = 1, seconds = 300, progress = 10;
  int trials = 150, sm_count = 0;
  bool rotate = false, habits = false, stored = false, show = false;
};

// An outcome's first line without its place and numbers, which is what stays while a program shrinks.
std::string kind_of(const std::string& outcome) {
  std::string line = outcome.substr(0, outcome.find('\n'));
  if (const std::size_t start = line.find("error: "); start != std::string::npos) line.erase(0, start);
  std::erase_if(line, [](char letter) { return std::isalpha(static_cast<unsigned char>(letter)) == 0; });
  return line.substr(0, 40);
}

std::string commented(const std::string& text) {
  std::string result = "// ";
  for (const char letter : text) result += letter == '\n' ? std::string("\n// ") : std::string(1, letter);
  return result + "\n";
}

std::string try_stored(const Program& program, std::uint64_t seed, const std::string& arch, const Options& options) {
  const runtime::TemporaryFolder folder;
  const std::filesystem::path last = folder.path() / "last.mlir";
  auto keep = [&](const std::string& text) { runtime::replace_file(last, text); };
  const std::string outcome =
      Child([&] { return damage_stored_form(program, seed, arch, keep); }, options.seconds).outcome();
  return outcome.empty()
             ? ""
             : commented(fmt::format("seed {}, {}: {}", seed, arch, outcome)) + runtime::read_file(last).value_or("");
}

std::string try_program(const Program& program, const Choices& choices, std::uint64_t seed, const std::string& arch,
                        const Options& options) {
  // Each way of completing asynchronous operations takes its turn.
  const DeviceOptions setup{
      .arch = arch, .completion = static_cast<DeviceOptions::Completion>(seed / 3 % 3), .seed = seed};
  auto outcome_of = [&](const Program& some) {
    return Child([&] { return compare_with_reference(some, Device::named(options.device, setup)); }, options.seconds)
        .outcome();
  };
  std::string outcome = outcome_of(program);
  if (outcome.empty() || outcome == too_large) return outcome;
  const Program smallest = shrink(program, choices, options.sm_count, options.trials, [&](const Program& some) {
    const std::string other = outcome_of(some);
    const bool same = kind_of(other) == kind_of(outcome);
    if (same) outcome = other;
    return same;
  });
  return commented(fmt::format("seed {}, {} on the {}: {}", seed, arch, options.device, outcome)) +
         describe_arguments(smallest) + smallest.source;
}

// Gives the report of a failure, `too_large` if no target ran it, or nothing.
std::string try_seed(std::uint64_t seed, const Options& options) {
  Choices choices(seed, options.habits);
  const Program program = generate(choices, options.sm_count);
  bool ran = false;
  for (const std::string& arch :
       options.rotate ? std::vector{options.archs[seed % options.archs.size()]} : options.archs) {
    std::string outcome =
        options.stored ? try_stored(program, seed, arch, options) : try_program(program, choices, seed, arch, options);
    if (!outcome.empty() && outcome != too_large) return outcome;
    ran |= outcome.empty();
  }
  return std::string(ran ? "" : too_large);
}

int campaign(const Options& options) {
  std::vector<std::pair<std::uint64_t, Child>> running;
  std::uint64_t started = 0, failed = 0, skipped = 0;
  auto reported = std::chrono::steady_clock::now();
  while (started < options.count || !running.empty()) {
    if (started < options.count && running.size() < options.jobs) {
      const std::uint64_t seed = options.first + started++;
      running.emplace_back(seed, Child([&] { return try_seed(seed, options); }));
      continue;
    }
    std::vector<pollfd> waits;
    for (const auto& [seed, child] : running) waits.push_back({child.descriptor(), POLLIN, 0});
    if (poll(waits.data(), waits.size(), -1) <= 0) continue;
    const auto done = running.begin() + (std::ranges::find_if(waits, &pollfd::revents) - waits.begin());
    if (const std::string outcome = done->second.outcome(); outcome == too_large) {
      ++skipped;
    } else if (!outcome.empty()) {
      ++failed;
      fmt::print("{}\n",
                 outcome.starts_with("//") ? outcome : commented(fmt::format("seed {}: {}", done->first, outcome)));
    }
    running.erase(done);
    if (const auto now = std::chrono::steady_clock::now(); now - reported >= std::chrono::seconds(options.progress)) {
      fmt::print(stderr, "{} of {} seeds done, {} failed\n", started - running.size(), options.count, failed);
      reported = now;
    }
  }
  fmt::print("// {} passed, {} failed, {} too large for shared memory\n", options.count - failed - skipped, failed,
             skipped);
  return failed > 0 || skipped == options.count ? 1 : 0;
}

int run(Options options) {
  // In a child, as this process must never hold a CUDA context.
  const std::string count = Child([&] { return std::to_string(Device::named(options.device).sm_count()); }).outcome();
  if (count.find_first_not_of("0123456789") != std::string::npos) {
    constexpr int skipped = 77;
    fmt::print(stderr, "{}\n", count);
    return options.device == "gpu" ? skipped : 1;
  }
  options.sm_count = std::stoi(count);
  if (!options.show) return campaign(options);
  Choices choices(options.first, options.habits);
  const Program program = generate(choices, options.sm_count);
  fmt::print("{}", options.stored ? program.kernel.mlir() : describe_arguments(program) + program.source);
  return 0;
}

}  // namespace
}  // namespace kiln::fuzz

int main(int argc, char** argv) {
  kiln::fuzz::Options options;
  CLI::App app(
      "Compares each target with the reference interpreter on generated programs, and prints those that fail, made "
      "small.");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.first, "The first seed");
  app.add_option("--count", options.count, "How many seeds")->check(CLI::PositiveNumber);
  app.add_option("--arch", options.archs, "The targets")->delimiter(',');
  app.add_flag("--rotate", options.rotate, "Give each seed one of the targets, in turn");
  app.add_flag("--habits", options.habits, "Let each program repeat some choices, so that rare forms meet");
  app.add_option("--device", options.device, "Where the targets run")
      ->check(CLI::IsMember({"emulator", "gpu", "reference"}));
  app.add_option("--jobs", options.jobs, "Seeds in flight at once")->check(CLI::PositiveNumber);
  app.add_option("--shrink", options.trials, "The most runs to spend on making a failure small");
  app.add_option("--timeout", options.seconds, "Seconds after which a run counts as hung");
  app.add_option("--progress", options.progress, "Seconds between the counts on standard error");
  app.add_flag("--stored", options.stored, "Load and compile damaged .mlir text instead");
  app.add_flag("--show", options.show, "Print the first seed's program, or with --stored its .mlir, and stop");
  try {
    app.parse(argc, argv);
    return kiln::fuzz::run(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

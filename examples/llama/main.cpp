// Continues prompts of token ids with a Llama's greedy tokens. README.md is the manual.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <random>

#include "model.h"
#include "require.h"

namespace llama {
namespace {

constexpr std::string_view usage =
    "usage: example_llama FOLDER --prompt ID,ID,... [--prompt ...] --count N [--repeat N] [--random-weights]";

struct Options {
  std::string folder;
  std::vector<Tokens> prompts;
  int count = 0, repeat = 1;
  bool random_weights = false, help = false;
};

int number(std::string_view flag, std::string_view text, int least) {
  constexpr int most = 1 << 20;
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && value >= least && value <= most,
          "{} takes whole numbers from {} to {}, not '{}'", flag, least, most, text);
  return value;
}

Options parse(const std::vector<std::string_view>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const auto value = [&] {
      require(++i < words.size(), "{} needs a value", word);
      return words[i];
    };
    if (word == "--prompt") {
      Tokens& prompt = options.prompts.emplace_back();
      const std::string_view list = value();
      for (std::size_t at = 0, end = 0; at <= list.size(); at = end + 1) {
        end = std::min(list.find(',', at), list.size());
        prompt.push_back(number(word, list.substr(at, end - at), 0));
      }
    } else if (word == "--count" || word == "--repeat") {
      (word == "--count" ? options.count : options.repeat) = number(word, value(), 1);
    } else if (word == "--random-weights" || word == "--help") {
      (word == "--help" ? options.help : options.random_weights) = true;
    } else {
      require(!word.starts_with('-') && options.folder.empty(), "unexpected argument '{}'\n{}", word, usage);
      options.folder = word;
    }
  }
  require(options.help || (!options.folder.empty() && !options.prompts.empty() && options.count > 0),
          "a folder, --prompt and --count are needed\n{}", usage);
  require(options.prompts.size() <= most_rows, "a batch has at most {} prompts", most_rows);
  return options;
}

// For timing: ones in the norms, and elsewhere a long cycle of random numbers from 2^-7 to 2^-5, of either sign.
Source random_source(bool is_f16) {
  std::vector<Half> cycle(1'000'003);
  std::ranges::generate(cycle, [&, random = std::mt19937(std::random_device()())]() mutable {
    return static_cast<Half>(is_f16 ? (random() & 0x87ff) | 0x2000 : (random() & 0x80ff) | 0x3c00);
  });
  return [=](const std::string& /*name*/, const std::vector<std::int64_t>& shape) {
    if (shape.size() == 1) return std::vector<Half>(shape[0], is_f16 ? 0x3c00 : 0x3f80);
    std::vector<Half> all;
    all.reserve(shape[0] * shape[1]);
    for (std::int64_t left = shape[0] * shape[1]; left > 0; left -= std::ssize(cycle))
      all.insert(all.end(), cycle.begin(), cycle.begin() + std::min<std::int64_t>(left, std::ssize(cycle)));
    return all;
  };
}

Source file_source(const std::string& folder, bool is_f16) {
  return [checkpoint = Checkpoint(folder), is_f16](const std::string& name, const std::vector<std::int64_t>& shape) {
    return checkpoint.read(name, shape, is_f16);
  };
}

void run(const Options& options) {
  const Config config = Config::read(options.folder);
  for (const Tokens& prompt : options.prompts) {
    const int token = std::ranges::max(prompt);
    require(token < config.vocabulary, "the token {} is outside the vocabulary of {}", token, config.vocabulary);
  }
  const Source source =
      options.random_weights ? random_source(config.is_f16) : file_source(options.folder, config.is_f16);
  Launches launches(config);
  const Weights weights(launches, source);
  Batch batch(launches, weights, options.prompts, options.count);
  const int steps = options.count - 1;
  const std::function<void()> decode = launches.machine.record([&] { batch.decode(); });

  const auto milliseconds = [&](const std::function<void()>& work, int times) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < times; ++i) work();
    launches.machine.wait();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  for (int i = 0; i < options.repeat; ++i) {
    const double prefill = milliseconds([&] { batch.prefill(); }, 1), decoding = milliseconds(decode, steps);
    fmt::print("prefill in {:.3f} ms, {} steps in {:.3f} ms\n", prefill, steps, decoding);
  }
  for (int i = 0; i < std::ssize(options.prompts); ++i) fmt::print("{}\n", fmt::join(batch.generated(i), ","));
}

}  // namespace
}  // namespace llama

int main(int count, char** words) try {
  const llama::Options options = llama::parse({words + 1, words + count});
  options.help ? fmt::print("{}\n", llama::usage) : llama::run(options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "example_llama: %s\n", error.what());
  return 1;
}

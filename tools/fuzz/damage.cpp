// Damages stored kernels, mostly in ways that still parse, so that the verifiers and checks are reached.
#include <algorithm>
#include <cctype>

#include "tools/fuzz/trial.h"

namespace kiln::fuzz {
namespace {

using Words = std::vector<std::string>;

// Names and numbers are whole words, and every other letter is one of its own.
Words split(const std::string& text) {
  auto joins = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
  };
  Words words;
  for (const char letter : text) {
    if (words.empty() || !joins(letter) || !(joins(words.back().back()) || words.back() == "%")) words.emplace_back();
    words.back() += letter;
  }
  return words;
}

std::string without_locations(std::string text) {
  for (std::size_t start = 0; (start = text.find(" loc(", start)) != std::string::npos;)
    text.erase(start, text.find(')', start) + 1 - start);
  return text;
}

bool is_alike(const std::string& a, const std::string& b) {
  auto kind = [](const std::string& word) {
    return std::isdigit(static_cast<unsigned char>(word[0])) != 0
               ? "0"
               : word.substr(0, word.find('.') == std::string::npos ? 1 : word.find('.'));
  };
  return a != b && kind(a) == kind(b);
}

void damage(Words& words, Choices& choices) {
  auto anywhere = [&] { return choices.below(static_cast<int>(words.size())); };
  auto place_of = [&](const auto& fits) {
    int place = anywhere();
    for (int tries = 0; tries < 200 && (words[place].empty() || !fits(words[place])); ++tries) place = anywhere();
    return place;
  };
  auto line_start = [&] { return words.begin() + place_of([](const std::string& word) { return word == "\n"; }); };
  switch (choices.below(8)) {
    case 0: words[anywhere()] = std::string(1, static_cast<char>(choices.below(256))); return;
    case 1: words.resize(anywhere() + 1); return;
    case 2: {
      const auto first = line_start();
      const Words line(first, std::find(first + 1, words.end(), "\n"));
      if (choices.chance(70)) words.erase(first, first + std::ssize(line));
      if (!words.empty() && choices.chance(60)) words.insert(line_start(), line.begin(), line.end());
      return;
    }
    case 3: {
      const int place =
          place_of([](const std::string& word) { return std::isdigit(static_cast<unsigned char>(word[0])) != 0; });
      words[place] = choices.pick(
          {"0", "1", "-1", "3", "33", "1024", "1048576", "2147483647", "-2147483648", "9223372036854775807"});
      return;
    }
    case 4: {
      // One word changes wherever it stands, which keeps types consistent.
      const std::string from =
          words[place_of([](const std::string& word) { return word.size() > 1 && word[0] != '%'; })];
      const std::string to = words[place_of([&](const std::string& word) { return is_alike(word, from); })];
      std::ranges::replace(words, from, to);
      return;
    }
    default: {
      const int place = place_of([](const std::string& word) { return word.size() > 1; });
      words[place] = words[place_of([&](const std::string& word) { return is_alike(word, words[place]); })];
    }
  }
}

}  // namespace

std::string damage_stored_form(const Program& program, std::uint64_t seed, const std::string& arch,
                               const std::function<void(const std::string&)>& before) {
  constexpr int rounds = 40;
  Choices choices(seed);
  const Words whole = split(without_locations(program.kernel.mlir()));
  Kernel::from_mlir(program.kernel.mlir());  // which must not be refused
  for (int round = 0; round < rounds; ++round) {
    Words words = whole;
    do {
      damage(words, choices);
    } while (!words.empty() && choices.chance(25));
    std::string text;
    for (const std::string& word : words) text += word;
    before(text);
    try {
      compile(Kernel::from_mlir(text), arch, {.cache = false}).source();
    } catch (const InternalError& error) {
      return error.what();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
    }
  }
  return {};
}

}  // namespace kiln::fuzz

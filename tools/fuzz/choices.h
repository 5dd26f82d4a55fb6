// The decisions that make one program. The generator treats 0 as the simplest answer to each, so a program shrinks by
// dropping and lowering its choices.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace kiln::fuzz {

class Choices {
 public:
  /// Random ones.
  explicit Choices(std::uint64_t seed) : random_(seed) {}
  /// These, and then zeros.
  explicit Choices(std::vector<int> values) : values_(std::move(values)) {}

  int below(int count) {
    return draw(count, [&](std::uint64_t bits) { return bits % count; });
  }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool chance(int percent) {
    return draw(2, [&](std::uint64_t bits) { return std::cmp_less(bits % 100, percent); }) != 0;
  }

  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(static_cast<int>(options.size()))];
  }
  template <class T>
  T pick(const std::vector<T>& options) {
    return options[below(static_cast<int>(options.size()))];
  }

  /// Runs `part`, whose choices can be dropped together, with a chance of `percent`. Gives whether it did.
  template <class Part>
  bool maybe(int percent, const Part& part) {
    const std::size_t first = next_;
    if (!chance(percent)) return false;
    part();
    parts_.emplace_back(first, next_);
    return true;
  }

  /// Gives the same answers again.
  void rewind() {
    next_ = 0;
    parts_.clear();
  }
  std::vector<int> made() const { return {values_.begin(), values_.begin() + static_cast<std::ptrdiff_t>(next_)}; }
  const std::vector<std::pair<std::size_t, std::size_t>>& parts() const { return parts_; }

 private:
  template <class FromBits>
  int draw(int count, const FromBits& from_bits) {
    if (next_ == values_.size()) values_.push_back(random_ ? static_cast<int>(from_bits((*random_)())) : 0);
    return values_[next_++] %= count;
  }

  std::optional<std::mt19937_64> random_;
  std::vector<int> values_;
  std::size_t next_ = 0;
  std::vector<std::pair<std::size_t, std::size_t>> parts_;
};

}  // namespace kiln::fuzz

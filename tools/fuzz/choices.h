// The decisions that make one program. The generator treats 0 as the simplest answer to each, so a program shrinks by
// dropping and lowering its choices.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <random>
#include <source_location>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace kiln::fuzz {

class Choices {
 public:
  using Site = std::source_location;

  /// Random ones. With `habits`, a third of the sites that ask mostly get one answer each, so that rare forms meet.
  explicit Choices(std::uint64_t seed, bool habits = false) : random_(seed), has_habits_(habits) {}
  /// These, and then zeros.
  explicit Choices(std::vector<int> values) : values_(std::move(values)) {}

  int below(int count, Site site = Site::current()) {
    return draw(count, [&](std::uint64_t bits) { return habit(site).value_or(bits) % count; });
  }
  int between(int least, int most, Site site = Site::current()) { return least + below(most - least + 1, site); }
  bool chance(int percent, Site site = Site::current()) {
    return draw(2, [&](std::uint64_t bits) {
             const auto usual = percent > 0 && percent < 100 ? habit(site) : std::nullopt;
             return usual ? *usual % 2 == 1 : std::cmp_less(bits % 100, percent);
           }) != 0;
  }

  template <class T>
  T pick(std::initializer_list<T> options, Site site = Site::current()) {
    return options.begin()[below(static_cast<int>(options.size()), site)];
  }
  template <class T>
  T pick(const std::vector<T>& options, Site site = Site::current()) {
    return options[below(static_cast<int>(options.size()), site)];
  }

  /// Runs `part`, whose choices can be dropped together, with a chance of `percent`. Gives whether it did.
  template <class Part>
  bool maybe(int percent, const Part& part, Site site = Site::current()) {
    const std::size_t first = next_;
    if (!chance(percent, site)) return false;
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
  struct Habit {
    std::uint64_t bits;
    int uses_left;  // few, since a site may decide whether the generator recurses
  };

  // The bits of the site's usual answer, if it has one and gives it this time.
  std::optional<std::uint64_t> habit(Site site) {
    if (!has_habits_ || !random_) return std::nullopt;
    std::mt19937_64& random = *random_;
    const auto [known, is_new] = habits_.try_emplace({site.file_name(), site.line(), site.column()});
    Habit& own = known->second;
    if (is_new) own = {random(), random() % 3 == 0 ? 10 : 0};
    if (own.uses_left == 0 || random() % 4 == 0) return std::nullopt;
    --own.uses_left;
    return own.bits;
  }

  template <class FromBits>
  int draw(int count, const FromBits& from_bits) {
    if (next_ == values_.size()) values_.push_back(random_ ? static_cast<int>(from_bits((*random_)())) : 0);
    return values_[next_++] %= count;
  }

  std::optional<std::mt19937_64> random_;
  bool has_habits_ = false;
  std::map<std::tuple<std::string_view, unsigned, unsigned>, Habit> habits_;
  std::vector<int> values_;
  std::size_t next_ = 0;
  std::vector<std::pair<std::size_t, std::size_t>> parts_;
};

}  // namespace kiln::fuzz

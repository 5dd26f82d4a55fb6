// The 2:4 conversions as plain loops. They work on decoded numbers, and share only their checks with the kernels.
#include <fmt/format.h>
#include <kiln/ops/sparse.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <tuple>
#include <vector>

#include "sparse/format.h"

namespace kiln::ops::host {
namespace {

// A row-major copy of a matrix, which keeps every bit.
class Elements {
 public:
  static Elements of(const Checks& check, std::string_view name, const TensorView& view) {
    Elements made = zeros_for(check, name, view, /*written=*/false);
    made.bytes_ = Device::reference().read(view);
    return made;
  }
  static Elements zeros_for(const Checks& check, std::string_view name, const TensorView& view, bool written = true) {
    if (view.memory() != Memory::host) check.refuse(name, "must be in host memory");
    if (written && view.read_only()) check.refuse(name, "is written, but its view is read-only");
    return Elements(view);
  }

  std::uint64_t code(std::int64_t at) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes_[at * width_], width_);
    return bits;
  }
  double value(std::int64_t at) const { return decode_value(view_.dtype(), code(at)); }
  void set(std::int64_t at, std::uint64_t code) { std::memcpy(&bytes_[at * width_], &code, width_); }

  // Rows are whole words, and words are little-endian, so nibbles are simply in the order of their groups.
  int nibble(std::int64_t at) const { return std::to_integer<int>(bytes_[at / 2] >> (at % 2 * 4)) & 15; }
  void add_nibble(std::int64_t at, int nibble) { bytes_[at / 2] |= static_cast<std::byte>(nibble << (at % 2 * 4)); }

  void write_back() const { Device::reference().write(view_, bytes_); }

 private:
  explicit Elements(const TensorView& view)
      : view_(view), width_(bit_width(view.dtype()) / 8), bytes_(view.size() * width_) {}

  TensorView view_;
  int width_;
  std::vector<std::byte> bytes_;
};

// The positions that a nibble keeps, or none if it is not allowed.
std::vector<int> positions_of(int nibble, int group) {
  const int low = nibble % 4, high = nibble / 4;
  if (group == 4 && low < high) return {low, high};
  if (group == 2 && (nibble == 0x4 || nibble == 0xE)) return {low / 2};
  return {};
}

}  // namespace

void compress(const TensorView& a, const TensorView& values, const TensorView& meta) {
  constexpr Checks check("compress");
  check_compressed(check, "a", a, values, meta);
  const Elements dense = Elements::of(check, "a", a);
  Elements kept = Elements::zeros_for(check, "values", values), words = Elements::zeros_for(check, "meta", meta);
  const int group = group_size(a.dtype());
  std::vector<int> places;
  for (std::int64_t start = 0; start < a.size(); start += group) {
    places.clear();
    for (int place = 0; place < group; ++place) {
      if (dense.value(start + place) != 0) places.push_back(place);
    }
    if (std::ssize(places) > group / 2) refuse_crowded(check, a.dtype(), start / a.extent(1), start % a.extent(1));
    for (int place = group - 1; std::ssize(places) < group / 2; --place) {
      if (dense.value(start + place) == 0) places.push_back(place);
    }
    std::ranges::sort(places);
    for (int which = 0; which < group / 2; ++which) kept.set(start / 2 + which, dense.code(start + places[which]));
    words.add_nibble(start / group, group == 4 ? places[0] + 4 * places[1] : places[0] == 0 ? 0x4 : 0xE);
  }
  kept.write_back();
  words.write_back();
}

void decompress(const TensorView& values, const TensorView& meta, const TensorView& out) {
  constexpr Checks check("decompress");
  check_compressed(check, "out", out, values, meta);
  const Elements kept = Elements::of(check, "values", values), words = Elements::of(check, "meta", meta);
  Elements dense = Elements::zeros_for(check, "out", out);
  const int group = group_size(out.dtype());
  for (std::int64_t start = 0; start < out.size(); start += group) {
    const int nibble = words.nibble(start / group);
    const std::vector<int> places = positions_of(nibble, group);
    if (places.empty()) {
      check.refuse("meta", fmt::format("has the illegal nibble {:#x} for the group at row {}, column {}", nibble,
                                       start / out.extent(1), start % out.extent(1)));
    }
    for (int which = 0; which < group / 2; ++which) dense.set(start + places[which], kept.code(start / 2 + which));
  }
  dense.write_back();
}

void prune(const TensorView& a, const TensorView& out) {
  constexpr Checks check("prune");
  check_sparse_matrix(check, "a", a);
  check.same_type("out", out, "a", a);
  check.shape("out", out, a.extents(), "(M, K)");
  const Elements dense = Elements::of(check, "a", a);
  Elements pruned = Elements::zeros_for(check, "out", out);
  const std::int64_t group = group_size(a.dtype()), k = a.extent(1);
  const std::uint64_t sign = std::uint64_t{1} << (bit_width(a.dtype()) - 1);
  const auto size_of = [&](std::int64_t at) {
    const double value = dense.value(at);
    const auto payload = static_cast<double>(dense.code(at) & ~sign);
    return std::tuple(std::isnan(value), std::isnan(value) ? payload : std::abs(value), -at);
  };
  std::vector<std::int64_t> places;
  for (std::int64_t start = 0; start < a.size(); start += std::ssize(places)) {
    places.resize(std::min(group, k - start % k));
    std::iota(places.begin(), places.end(), start);
    std::ranges::sort(places, std::greater(), size_of);
    for (int which = 0; which < std::min<std::int64_t>(group / 2, std::ssize(places)); ++which) {
      pruned.set(places[which], dense.code(places[which]));
    }
  }
  pruned.write_back();
}

}  // namespace kiln::ops::host

// Layouts of fragments and of parallel loops.
//
// The register, lane and warp numbers are each read as a mixed-radix number. Every digit moves along one axis of the
// tile by its stride, or along none: then the threads that differ in it hold copies. A position is the sum of its
// digits' moves, so it splits into a part that depends on the register alone and a part that depends on the thread
// alone. Every question about a layout is decided on those two small tables, by enumeration.
//
// In a valid layout the digits of one axis, sorted by stride, count without gaps: each stride is the one before times
// its extent. The last may overshoot, and positions past the edge hold nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::layout {

inline constexpr int warp_size = 32;
inline constexpr int replica = -1;

struct Digit {
  int extent = 1;
  int axis = replica;
  int stride = 0;

  bool operator==(const Digit&) const = default;
};

/// Least significant first.
using Digits = std::vector<Digit>;
using Shape = std::span<const std::int64_t>;

/// How many values the digits count.
int count(const Digits& digits);
/// How far `number` moves along `axis`.
int position(const Digits& digits, int number, int axis);
/// Drops digits of extent 1 and joins neighbours that count on from each other.
Digits simplify(const Digits& digits);

struct Fragment {
  Digits reg, lane, warp;

  int registers() const { return count(reg); }
  int threads() const { return count(lane) * count(warp); }
  /// The digits of the thread's number.
  Digits thread() const;
  /// How many positions the layout has along `axis`: the extent, or more.
  int span(int axis) const;
  bool has_replicas() const;
  Fragment simplified() const { return {simplify(reg), simplify(lane), simplify(warp)}; }

  bool operator==(const Fragment&) const = default;
};

/// Why `layout` does not hold each element of `shape` exactly once, replicas aside; or nothing if it does.
std::optional<std::string> find_fault(const Fragment& layout, Shape shape);

}  // namespace kiln::layout

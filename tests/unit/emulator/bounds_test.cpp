// `Bounds` against a list of every element, for random shapes and strides.
#include "runtime/emulator/bounds.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace kiln::runtime::emulator {
namespace {

TEST(Bounds, HoldExactlyTheElements) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const int nibbles = 1 << random() % 3;
    std::vector<std::int64_t> extents, strides;
    std::set<std::int64_t> places;
    for (int i = 0; i < nibbles; ++i) places.insert(i);
    for (std::size_t axis = 0, rank = random() % 4; axis < rank; ++axis) {
      extents.push_back(static_cast<std::int64_t>(random() % 5));
      strides.push_back(static_cast<std::int64_t>(random() % 12) - 3);
      std::set<std::int64_t> more;
      for (const std::int64_t place : places) {
        for (std::int64_t i = 0; i < extents.back(); ++i) more.insert(place + i * strides.back() * nibbles);
      }
      places = more;
    }
    const Bounds bounds(extents, strides, 4 * nibbles);
    for (std::int64_t first = -120; first < 320; ++first) {
      bool inside = true;
      for (int size = 1; size <= 8; ++size) {
        inside = inside && places.contains(first + size - 1);
        ASSERT_EQ(bounds.contains(first, size), inside) << "round " << round << ": " << size << " from " << first;
      }
    }
  }
}

}  // namespace
}  // namespace kiln::runtime::emulator

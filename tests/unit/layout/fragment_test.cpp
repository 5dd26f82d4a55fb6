// Layouts of fragments and loops, against enumeration.
#include <map>
#include <random>

#include "dialects/layout/mapping.h"
#include "tests/unit/layout/placement.h"

namespace kiln::layout {
namespace {

using Extents = std::array<std::int64_t, 2>;

// Whether every element of `shape` has as many holders as the layout has copies.
bool covers_evenly(const Fragment& layout, const Extents& shape) {
  std::map<Place, int> holders;
  for (int thread = 0; thread < layout.threads(); ++thread) {
    for (int reg = 0; reg < layout.registers(); ++reg) ++holders[place_of(layout, thread, reg)];
  }
  int copies = 1;
  for (const Digit& digit : layout.thread()) copies *= digit.axis == replica ? digit.extent : 1;
  for (int at = 0; at < shape[0] * shape[1]; ++at) {
    if (holders[{static_cast<int>(at / shape[1]), static_cast<int>(at % shape[1])}] != copies) return false;
  }
  return true;
}

struct Sample {
  Extents shape;
  int threads;
  Fragment layout;
};

std::vector<Sample> samples() {
  std::mt19937 random(1);
  std::vector<Sample> all;
  for (int count = 0; count < 200; ++count) {
    const auto extent = [&]() -> std::int64_t { return random() % 2 == 0 ? 1 << random() % 7 : 1 + random() % 70; };
    const Extents shape{extent(), extent()};
    const int threads = warp_size * static_cast<int>(1 + random() % 8), axis = static_cast<int>(random() % 2);
    all.push_back({shape, threads, spread(shape, threads, axis, shape[axis] % 4 == 0 ? 4 : 1)});
  }
  return all;
}

Access identity(int first, int second) {
  return {IndexTable::identity(first, 2048), IndexTable::identity(second, 2048)};
}

TEST(Fragment, ASpreadLayoutHoldsEachElement) {
  for (const auto& [shape, threads, layout] : samples()) {
    EXPECT_EQ(layout.threads(), threads);
    EXPECT_EQ(find_fault(layout, shape), std::nullopt);
    EXPECT_TRUE(covers_evenly(layout, shape)) << shape[0] << "x" << shape[1] << " on " << threads;
  }
}

TEST(Fragment, NeighbouringLanesTakeNeighbouringRuns) {
  const Fragment layout = spread(Extents{16, 256}, 128, 1, 8);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int reg = 0; reg < 8; ++reg) EXPECT_EQ(place_of(layout, lane, reg), (Place{0, 8 * lane + reg}));
  }
}

TEST(Fragment, ADamagedLayoutPassesOnlyIfItStillCovers) {
  std::mt19937 random(2);
  int refused = 0;
  for (auto [shape, threads, layout] : samples()) {
    Digit& digit = layout.lane[random() % layout.lane.size()];
    digit = {digit.extent, static_cast<int>(random() % 2), 1 << random() % 6};
    if (find_fault(layout, shape)) {
      ++refused;
    } else {
      EXPECT_TRUE(covers_evenly(layout, shape));
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(Fragment, RewritingDigitsKeepsEveryPlace) {
  for (const auto& [shape, threads, layout] : samples()) {
    const Fragment primes{factorize(layout.reg), factorize(layout.lane), factorize(layout.warp)};
    EXPECT_EQ(primes.simplified(), layout);
    for (int thread = 0; thread < threads; thread += 7) {
      const int reg = thread % layout.registers();
      EXPECT_EQ(place_of(primes, thread, reg), place_of(layout, thread, reg));
      EXPECT_EQ(position(layout.thread(), thread, 1) + position(layout.reg, reg, 1), place_of(layout, thread, reg)[1]);
    }
  }
}

// Checks that the register which `register_map` names holds what each iteration indexes.
void expect_local(const Fragment& loop, const Access& access, const Fragment& fragment) {
  const std::optional<NumberMap> map = register_map(loop, access, fragment);
  ASSERT_TRUE(map);
  for (int thread = 0; thread < loop.threads(); ++thread) {
    for (int reg = 0; reg < loop.registers(); ++reg) {
      const Place iteration = place_of(loop, thread, reg);
      Place wanted{};
      for (std::size_t axis = 0; axis < access.size(); ++axis) {
        wanted[axis] = access[axis].values[iteration[access[axis].loop_axis]];
      }
      ASSERT_EQ(place_of(fragment, thread, map->base + position(map->digits, reg, 0)), wanted);
    }
  }
}

TEST(Mapping, TransposesAndBroadcastsStayInRegisters) {
  for (const auto& [shape, threads, loop] : samples()) {
    const Extents swapped{shape[1], shape[0]};
    const std::optional<Fragment> transposed = fragment_for(loop, identity(1, 0), swapped);
    ASSERT_TRUE(transposed);
    expect_local(loop, identity(1, 0), *transposed);
    const std::optional<Fragment> back = loop_for(*transposed, identity(1, 0), shape);
    ASSERT_TRUE(back);
    expect_local(*back, identity(1, 0), *transposed);
    expect_local(loop, {IndexTable::identity(0, 2048)}, without_axis(loop, 1));
  }
}

TEST(Mapping, AScaleForEachGroupOfColumns) {
  Access groups = identity(0, 1);
  for (int& column : groups[1].values) column /= 16;
  const Fragment loop = spread(Extents{32, 128}, 128, 1, 8);
  const std::optional<Fragment> scales = fragment_for(loop, groups, Extents{32, 8});
  ASSERT_TRUE(scales);
  expect_local(loop, groups, *scales);
}

TEST(Mapping, ALoopMaySkipBetweenPartners) {
  // Of each 16 columns of an accumulator, the loop reads the first 8, and their partners in the second 8.
  const Fragment sums{.reg = {{2, 1, 1}, {2, 0, 8}, {8, 1, 8}}, .lane = {{4, 1, 2}, {8, 0, 1}}, .warp = {{4, 0, 16}}};
  Access first = identity(0, 1), second = first;
  for (int& column : first[1].values) column += column / 8 * 8;
  for (int& column : second[1].values) column += column / 8 * 8 + 8;
  const std::optional<Fragment> loop = loop_for(sums, first, Extents{64, 32});
  ASSERT_TRUE(loop);
  EXPECT_TRUE(covers_evenly(*loop, {64, 32}));
  expect_local(*loop, first, sums);
  expect_local(*loop, second, sums);
}

TEST(Mapping, ElementsOfOtherThreadsHaveNoRegister) {
  const Fragment layout = spread(Extents{64, 64}, 128, 1, 4);
  EXPECT_FALSE(register_map(layout, identity(1, 0), layout));
  Access shifted = identity(0, 1);
  for (int& column : shifted[1].values) ++column;
  EXPECT_FALSE(register_map(layout, shifted, layout));
}

}  // namespace
}  // namespace kiln::layout

// Layouts of shared tiles, against the formulas by which TMA and wgmma address them.
#include "dialects/layout/shared.h"

#include <functional>
#include <set>

#include "tests/unit/layout/placement.h"

namespace kiln::layout {
namespace {

using Extents = std::array<std::int64_t, 2>;

int ways(const std::function<int(int)>& offset_of_lane, int bytes) {
  std::array<int, warp_size> offsets{};
  for (int lane = 0; lane < warp_size; ++lane) offsets[lane] = offset_of_lane(lane);
  return conflict_ways(offsets, bytes);
}

TEST(Shared, BankConflictsAreCounted) {
  EXPECT_EQ(ways([](int lane) { return 4 * lane; }, 4), 1);
  EXPECT_EQ(ways([](int) { return 64; }, 4), 1) << "a broadcast";
  EXPECT_EQ(ways([](int lane) { return 2 * lane; }, 2), 1) << "two lanes share each word";
  EXPECT_EQ(ways([](int lane) { return 8 * lane; }, 4), 2);
  EXPECT_EQ(ways([](int lane) { return 128 * lane; }, 4), 32);
  EXPECT_EQ(ways([](int lane) { return 132 * lane; }, 4), 1) << "padded rows";
  EXPECT_EQ(ways([](int lane) { return 16 * lane; }, 16), 1);
  EXPECT_EQ(ways([](int lane) { return 128 * lane; }, 16), 8);
}

TEST(Shared, ElementsLieWhereTheHardwareLooks) {
  constexpr int lines = 24;
  for (const int bits : {8, 16, 32}) {
    for (const auto& [row_bytes, width] : {Place{32, 32}, Place{96, 32}, Place{192, 64}, Place{256, 128}}) {
      for (const int unit_axis : {0, 1}) {
        Extents shape{lines, lines};
        shape[unit_axis] = row_bytes * 8 / bits;
        const Shared layout = Shared::choose(shape, bits, unit_axis);
        ASSERT_EQ(layout.swizzle_bytes(), width);
        EXPECT_EQ(layout.alignment(), 8 * width);
        for (int line = 0; line < lines; ++line) {
          for (int byte = 0; byte < row_bytes; byte += bits / 8) {
            const int plain = byte / width * lines * width + line * width + byte % width;
            Place at{line, line};
            at[unit_axis] = byte * 8 / bits;
            ASSERT_EQ(layout.offset(at), plain ^ ((plain >> 3) & (width - 16)));
          }
        }
      }
    }
  }
}

TEST(Shared, NoTwoElementsShareAPlace) {
  for (const Extents& shape : {Extents{1, 1}, Extents{3, 7}, Extents{9, 128}, Extents{17, 48}, Extents{64, 33}}) {
    for (const int unit_axis : {0, 1}) {
      const Shared layout = Shared::choose(shape, 16, unit_axis);
      std::set<int> offsets;
      for (int row = 0; row < shape[0]; ++row) {
        for (int column = 0; column < shape[1]; ++column) offsets.insert(layout.offset(Place{row, column}));
      }
      EXPECT_EQ(std::ssize(offsets), shape[0] * shape[1]);
      EXPECT_LE(*offsets.rbegin() + 2, layout.bytes());
    }
  }
}

// Where each lane of an ldmatrix.x4 points within a 16 x 16 block, as (line, place along the line).
const std::array<Place (*)(int), 4> operand_loads = {
    [](int lane) { return Place{lane & 15, 8 * (lane >> 4)}; },              // A, with K contiguous
    [](int lane) { return Place{(lane & 7) + 8 * (lane >> 4), lane & 8}; },  // A, with M contiguous
    [](int lane) { return Place{(lane & 7) + 8 * (lane >> 4), lane & 8}; },  // B, with K contiguous
    [](int lane) { return Place{lane & 15, 8 * (lane >> 4)}; },              // B, with N contiguous
};

int worst_operand_load(const Shared& layout) {
  const int unit = layout.unit_axis;
  int worst = 1;
  for (const auto& load : operand_loads) {
    for (int line = 0; line < layout.shape[1 - unit]; line += 16) {
      for (int column = 0; column < layout.shape[unit]; column += 16) {
        const auto offset = [&](int lane) {
          Place at{};
          at[1 - unit] = line + load(lane)[0];
          at[unit] = column + load(lane)[1];
          return layout.offset(at);
        };
        worst = std::max(worst, ways(offset, vector_bytes));
      }
    }
  }
  return worst;
}

TEST(Shared, OperandsLoadWithoutConflictsInAllTranspositions) {
  for (const std::int64_t rows : {16, 32, 48, 64, 128, 256}) {
    for (const std::int64_t columns : {16, 32, 64, 96, 128}) {
      for (const int unit_axis : {0, 1}) {
        EXPECT_EQ(worst_operand_load(Shared::choose(Extents{rows, columns}, 16, unit_axis)), 1);
      }
    }
  }
  EXPECT_EQ(worst_operand_load({{64, 64}, 16, 1, 128, /*swizzled=*/false}), 8);
}

}  // namespace
}  // namespace kiln::layout

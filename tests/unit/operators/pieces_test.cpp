// The boxes that describe a function of sizes.
#include "compiler/calls/pieces.h"

#include <gmock/gmock.h>

namespace kiln::ops {
namespace {

using ::testing::ElementsAre;
using Values = std::vector<std::int64_t>;

TEST(Pieces, HoldTheFactorsOfEachProductOfSizes) {
  const std::vector<Piece> pieces = fit_pieces({{1000}, {1 << 20}}, [](const Values& sizes) {
    const std::int64_t a = sizes[0], b = sizes[1];
    return Sample{{a > 70}, {static_cast<std::uint64_t>(b <= 333 ? 1 + 2 * a + 3 * b + 4 * a * b : -b)}};
  });
  ASSERT_EQ(pieces.size(), 4);
  EXPECT_THAT(pieces[0].box, ElementsAre(0, 70, 0, 333));
  EXPECT_THAT(pieces[0].sample.numbers, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(pieces[3].box, ElementsAre(71, 1000, 334, 1 << 20));
  EXPECT_THAT(pieces[3].sample.numbers, ElementsAre(0, 0, UINT64_MAX, 0));
}

TEST(Pieces, MissNoLoneValueThatIsTried) {
  const std::vector<Piece> pieces =
      fit_pieces({{1 << 20, 500}}, [](const Values& sizes) { return Sample{{sizes[0] == 377}}; });
  ASSERT_EQ(pieces.size(), 3);
  EXPECT_THAT(pieces[1].box, ElementsAre(377, 377));
}

TEST(Pieces, AFormThatRepeatsTakesABoxForEachRemainder) {
  const std::vector<Piece> pieces = fit_pieces({{.last = 1 << 20, .period = 4}}, [](const Values& sizes) {
    return Sample{{sizes[0] % 4 == 0}, {static_cast<std::uint64_t>(7 + 3 * sizes[0])}};
  });
  ASSERT_EQ(pieces.size(), 4);
  EXPECT_THAT(pieces[0].box, ElementsAre(0, 1 << 20));
  EXPECT_THAT(pieces[3].box, ElementsAre(3, (1 << 20) - 1));
  EXPECT_THAT(pieces[3].sample.numbers, ElementsAre(7 + 3 * 3, 3 * 4));
}

}  // namespace
}  // namespace kiln::ops

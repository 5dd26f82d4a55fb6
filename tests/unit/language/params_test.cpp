// Parameters: types, text, and those that nothing reads.
#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

Kernel tiled(const Params& p) {
  return kernel("tiled", [&] { grid({p.get("block_m", 1)}, p.get("threads", 32)); });
}
constexpr int first_read = __LINE__ - 2;

TEST(Params, ValuesAndTextMeanTheSame) {
  Params p{{"n", -3}, {"x", 0.1}, {"on", true}, {"type", bf16}};
  p.set("m", "12");
  p.set("on", "False");
  EXPECT_EQ(p.get("n", 0) + p.get("m", 0) + p.get("absent", 100), 109);
  EXPECT_EQ(p.get("x", 1.0), 0.1);
  EXPECT_EQ(p.get("m", 1.0), 12.0);
  EXPECT_FALSE(p.get("on", true));
  EXPECT_EQ(p.get("type", f32), bf16);
  EXPECT_NO_THROW(p.check_all_read());
  EXPECT_THROW(Params(p).check_all_read(), Error);
}

TEST(Params, TextOfAnotherTypeIsRefused) {
  const Params p{{"n", "12x"}, {"huge", "99999999999"}, {"type", "bf61"}};
  expect_error([&] { p.get("n", 0); }, "'n' must be an int, but is '12x'", __FILE__, __LINE__);
  expect_error([&] { p.get("huge", 0); }, "must be an int", __FILE__, __LINE__);
  expect_error([&] { p.get("n", 0.5); }, "must be a number", __FILE__, __LINE__);
  expect_error([&] { p.get("n", false); }, "give true or false", __FILE__, __LINE__);
  expect_error([&] { p.get("type", f32); }, "bf16", __FILE__, __LINE__);
}

TEST(Params, AnUnreadOneIsRefusedWithASuggestion) {
  expect_error([] { tiled({{"blok_m", 2}}); }, "did you mean 'block_m'?", __FILE__, first_read);
  EXPECT_NO_THROW(tiled({{"block_m", 2}}));
}

}  // namespace

// The time and memory of a compile grow in step with the program.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <kiln/kiln.h>
#include <malloc.h>

#include <ctime>

kiln::Kernel attention(const kiln::Params& p);

namespace kiln::test {
namespace {

// The statements of attention.cpp `count` times over. Each copy stands in a branch, which gives it names of its own.
// The tiles are small, so that all copies' rings fit.
std::string repeated_attention(int count) {
  const std::string text = attention({{"head_dim", 16}, {"block_n", 16}}).mlir();
  const std::size_t begin = text.find('\n', text.find("tile.grid")) + 1, end = text.rfind("\n}") + 1;
  std::string result = text.substr(0, begin) + "%always = arith.constant true\n";
  for (int copy = 0; copy < count; ++copy) result += "scf.if %always {\n" + text.substr(begin, end - begin) + "}\n";
  return result + text.substr(end);
}

// The least processor time of a few tries.
double milliseconds(const std::string& text, const std::string& arch) {
  std::clock_t least = std::numeric_limits<std::clock_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const std::clock_t start = std::clock();
    compile(Kernel::from_mlir(text), arch, {.cache = false});
    least = std::min(least, std::clock() - start);
  }
  return 1e3 * static_cast<double>(least) / CLOCKS_PER_SEC;
}

// The most that the heap has grown by after any pass.
double kibibytes(const std::string& text, const std::string& arch) {
  const auto in_use = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / 1024; };
  const double before = in_use();
  double most = 0;
  compile(Kernel::from_mlir(text), arch,
          {.after_pass = [&](std::string_view, std::string_view) { most = std::max(most, in_use() - before); }});
  return most;
}

class Scaling : public testing::TestWithParam<std::string> {
 protected:
  const std::string one = repeated_attention(1), ten = repeated_attention(10);
};

INSTANTIATE_TEST_SUITE_P(, Scaling, testing::Values("sm_75", "sm_80", "sm_90a"),
                         [](const auto& arch) { return arch.param; });

TEST_P(Scaling, TenTimesTheProgramTakesAboutTenTimesAsLong) {
  const auto gemms = [](const std::string& text) {
    int count = 0;
    const CompileOptions options{.after_pass = [&](std::string_view, std::string_view ir) {
      count = 0;
      for (auto at = ir.find("mma_m"); at != std::string_view::npos; at = ir.find("mma_m", at + 1)) ++count;
    }};
    compile(Kernel::from_mlir(text), GetParam(), options);
    return count;
  };
  ASSERT_GT(gemms(one), 0);
  ASSERT_EQ(gemms(ten), 10 * gemms(one));
  const double small = milliseconds(one, GetParam()), large = milliseconds(ten, GetParam());
  fmt::print("{:.1f} ms and {:.1f} ms\n", small, large);
  EXPECT_LT(large, 25 * small);
}

TEST_P(Scaling, TenTimesTheProgramTakesAboutTenTimesTheMemory) {
  const double small = kibibytes(one, GetParam()), large = kibibytes(ten, GetParam());
  if (small == 0) GTEST_SKIP() << "the heap is not the C library's";
  fmt::print("{:.0f} KiB and {:.0f} KiB\n", small, large);
  EXPECT_LT(large, 12 * small);
}

// An analysis that visits each loop twice for each loop around it would never end.
TEST_P(Scaling, LoopsOfGemmsNestToTheLimit) {
  const Kernel nested = kernel("nested", [] {
    const Value n = dim("N");
    const Tensor x = inout("X", f16, {n, n});
    grid({1}, 128);
    const Tile a = alloc_shared(f16, {64, 64}), c = fragment(f32, {64, 64});
    copy(x.at(0, 0), a);
    clear(c);
    const std::function<void(int)> nest = [&](int depth) {
      for (const Value k : serial(n)) {
        for (auto [i, j] : parallel(64, 64)) c(i, j) += k;
        if (depth > 1) nest(depth - 1);
        gemm(a, a, c);
      }
    };
    nest(63);
    copy(c, x.at(0, 0));
  });
  const std::clock_t start = std::clock();
  compile(nested, GetParam(), {.cache = false});
  EXPECT_LT(std::clock() - start, 20 * CLOCKS_PER_SEC);
}

}  // namespace
}  // namespace kiln::test

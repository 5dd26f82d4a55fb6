// Reshaped and retyped views of tiles.
#include <cmath>
#include <numeric>

#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;
using ::testing::HasSubstr;
using ::testing::Not;

namespace {

class Reshape : public InOneBlock {};
KILN_ON_EACH_DEVICE(Reshape);

TEST_P(Reshape, NamesTheSameElementsInRowMajorOrder) {
  Numbers x(6 * 10);
  std::iota(x.begin(), x.end(), 0);
  Numbers wanted = x;
  // The view's second row starts at the sixth of the slice's elements, which has three a row.
  for (const int at : {24, 32, 33, 34, 42}) wanted[at] = -1;
  for (const bool shared : {false, true}) {
    EXPECT_EQ(run(64, {i32, {6, 10}}, x, {i32, {4, 5, 3}},
                  [&](Tensor X, Tensor Y) {
                    const Tile whole = loaded(X, {6, 10}, shared);
                    fill(whole.slice(span(1, 5), span(2, 3)).reshape({3, 5}).slice(X(0, 1), all), -1);
                    copy(whole.reshape({60}).reshape({4, 5, 3}), start_of(Y));
                  }),
              wanted);
  }
}

TEST_P(Reshape, ServesReductionsAndAtomics) {
  EXPECT_EQ(run(32, {i32, {6}}, {1, 2, 3, 4, 5, 6}, {i32, {3}},
                [](Tensor X, Tensor Y) {
                  const Tile pairs = loaded(X, {6}, true).reshape({3, 2}), sums = fragment(i32, {3});
                  for (Value i : parallel(30)) atomic_add(pairs(i % 3, 1), i % 3);
                  reduce_sum(pairs, sums, 1);
                  copy(sums, Y.at(0));
                }),
            (Numbers{3, 17, 31}));
}

TEST_P(Reshape, ReadsWordsAsNarrowerElements) {
  for (const bool shared : {false, true}) {
    EXPECT_EQ(run(32, {u32, {2, 1}}, {0x76543210, 0xC0003C00}, {f32, {2, 8}},
                  [&](Tensor X, Tensor Y) {
                    const Tile words = loaded(X, {2, 1}, shared);
                    copy(words.bitcast(u4).slice(0, all), Y.at(0, 0));
                    copy(words.slice(1, all).bitcast(f16), Y.at(1, 0));
                    copy(words.bitcast(i8).slice(1, all), Y.at(1, 2));
                    Y(1, 7) = words.reshape({2}).bitcast(u64)(0) >> 28 & 0xFFFFF;
                  }),
              (Numbers{0, 1, 2, 3, 4, 5, 6, 7, 1, -2, 0, 0x3C, 0, -64, 0, 0x3C007}));
  }
}

TEST_P(Reshape, ThreadsWritePartsOfOneWord) {
  Numbers wanted(8, 0x76543210);
  wanted[1] = 0x763C0010;
  for (const bool shared : {false, true}) {
    EXPECT_EQ(run(64, {i32, {1}}, {8}, {u32, {8}},
                  [&](Tensor X, Tensor Y) {
                    const Tile words = shared ? alloc_shared(u32, {8}) : fragment(u32, {8});
                    for (Value i : parallel(64)) words.bitcast(u4)(i) = i % X(0);
                    words.bitcast(u8).slice(span(5, 2)).bitcast(f16)(0) = 1;
                    copy(words, Y.at(0));
                  }),
              wanted);
  }
}

// A box of 2 by 32 pixels is the 64 rows of a gemm.
Kernel box_product(bool also_sideways) {
  return kernel("box_product", [&] {
    Tensor X = input("X", f16, {2, 32, 128}), W = input("W", f16, {64, 128}), Y = output("Y", f32, {2, 32, 64});
    grid({1}, 128);
    const Tile box = alloc_shared(f16, {2, 32, 64}), w = alloc_shared(f16, {64, 64}), y = fragment(f32, {2, 32, 64});
    clear(y);
    for (Value k : pipelined(2, 2)) {
      copy(X.at(0, 0, k * 64), box);
      copy(W.at(0, k * 64), w);
      gemm(box.reshape({64, 64}), w, y.reshape({64, 64}), {.transpose_b = true});
      if (also_sideways) gemm(w.slice(span(0, 32), span(0, 32)), box.reshape({32, 128}), y.reshape({32, 128}));
    }
    copy(y, Y.at(0, 0, 0));
  });
}

TEST_P(Reshape, GivesAGemmItsOperands) {
  const Numbers x = numbers({64, 128}, 2), w = numbers({64, 128}, 2);
  for (const bool also_sideways : {false, true}) {
    Numbers wanted(64 * 64);
    for (int at = 0; at < 64 * 64; ++at) {
      for (int k = 0; k < 128; ++k) {
        wanted[at] += x[at / 64 * 128 + k] * w[at % 64 * 128 + k];
        const int in_box = k % 64 * 128 + at % 128;
        if (also_sideways && k % 64 < 32)
          wanted[at] += w[at / 128 * 128 + k] * x[in_box / 64 * 128 + k / 64 * 64 + in_box % 64];
      }
    }
    const Array y = device().array(f32, {2, 32, 64});
    device().compile(box_product(also_sideways))(device().array_of(f16, {2, 32, 128}, x),
                                                 device().array_of(f16, {64, 128}, w), y);
    EXPECT_EQ(mismatch(y, wanted), "");
  }
}

// Scales each group of 32 columns of a product by its greatest magnitude.
void scale_groups(const Tensor& in, const Tensor& out) {
  const Tile a = loaded(in, {64, 64}, true), c = fragment(f32, {64, 64}), peak = fragment(f32, {64, 2});
  clear(c);
  gemm(a, a, c);
  const Tile groups = c.reshape({64, 2, 32});
  reduce_max(groups, peak, 2, {.abs = true});
  for (auto [i, g, j] : parallel(64, 2, 32)) groups(i, g, j) *= peak(i, g);
  copy(c.reshape({8, 8, 64}), start_of(out));
}

TEST_P(Reshape, SplitsTheAxesOfAnAccumulator) {
  const Numbers a = numbers({64, 64}, 2);
  Numbers wanted(64 * 64);
  for (int at = 0; at < 64 * 64 * 64; ++at)
    wanted[at / 64] += a[at / 4096 * 64 + at % 64] * a[at % 64 * 64 + at / 64 % 64];
  for_each_line({128, 32}, 1, [&](const std::vector<int>& group) {
    double peak = 0;
    for (const int at : group) peak = std::max(peak, std::abs(wanted[at]));
    for (const int at : group) wanted[at] *= peak;
  });
  EXPECT_EQ(run(128, {f16, {64, 64}}, a, {f32, {8, 8, 64}}, scale_groups), wanted);
}

TEST(ReshapedFragments, StayInRegisters) {
  const Kernel rows = one_block(128, {f32, {2048}}, {f32, {32, 64}}, [](Tensor X, Tensor Y) {
    const Tile x = fragment(f32, {16, 128});
    copy(X.at(0), x.reshape({2048}));
    cumsum(x, x, 1);
    copy(x.reshape({32, 64}), Y.at(0, 0));
  });
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    for (const Kernel& each : {rows, one_block(128, {f16, {64, 64}}, {f32, {8, 8, 64}}, scale_groups)})
      EXPECT_THAT(compile(each, arch).report(),
                  Not(::testing::ContainsRegex("(passes through|kept in) shared memory")));
  }
}

TEST(ReshapedOperands, AreCopiedOnlyWhereTwoGemmsDisagree) {
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    EXPECT_THAT(compile(box_product(false), arch).report(), Not(HasSubstr("is copied for this gemm")));
    EXPECT_THAT(compile(box_product(true), arch).report(), HasSubstr("is copied for this gemm"));
  }
}

// clang-format off
TEST(Mistakes, Reshape) {
  EXPECT_REFUSED("a tile of {8} cannot be reshaped to {3, 3}", loaded(X, {8}).reshape({3, 3}));
  EXPECT_REFUSED("cannot have the shape {-1, 2}", loaded(X, {8}).reshape({-1, 2}));
  EXPECT_REFUSED("a row of 3 i32 is no whole number of f64", loaded(X, {3}).bitcast(f64));
  EXPECT_REFUSED("a tile of i32 cannot be viewed as boolean", loaded(X, {8}).bitcast(boolean));
  EXPECT_REFUSED("takes no atomics", Tile t = loaded(X, {8}, true); atomic_add(t(0), 1); Y(0) = t.bitcast(f32)(0));
  EXPECT_REFUSED("is indexed out of range", Y(0) = loaded(X, {8}).reshape({2, 4})(0, 4));
  EXPECT_REPORTED("is indexed out of range", Y(0) = loaded(X, {8}).reshape({2, 4})(0, X(4)));
  EXPECT_REPORTED("is read before it has been written", Tile t = fragment(u16, {1}); t.bitcast(u8)(0) = 1; Y(0) = t(0));
  EXPECT_REPORTED("conflict over an element", Tile t = loaded(X, {8}); for (Value i : parallel(8)) t.bitcast(u8)(i) = t(i));
}
// clang-format on

}  // namespace

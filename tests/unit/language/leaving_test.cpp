// `break_if` in each kind of loop.
#include "tests/unit/language/one_block.h"

using namespace kiln;
using namespace kiln::test;

namespace {

// X(n) is n, and Y starts as -1.
class Leaving : public InOneBlock {
 protected:
  Numbers small(const std::function<void(Tensor, Tensor)>& body) { return run_small(body, device()); }
};
KILN_ON_EACH_DEVICE(Leaving);

// No device could make all of these trips in time.
TEST_P(Leaving, SkipsTheRestOfTheTripAndAllLaterOnes) {
  EXPECT_EQ(small([](Tensor X, Tensor Y) {
              Var before = var(i32, 0), after = var(i32, 0);
              for (Value k : serial(std::int64_t{1} << 60)) {
                Value seen = X(k);
                before += 1;
                break_if(seen == 3);
                seen = seen * 10;
                Y(k) = seen;
                after += 1;
              }
              Y(6) = before;
              Y(7) = after;
            }),
            (Numbers{0, 10, 20, -1, -1, -1, 4, 3}));
}

TEST_P(Leaving, LeavesOnlyTheInnermostLoopFromAnyBranch) {
  EXPECT_EQ(small([](Tensor X, Tensor Y) {
              for (Value i : serial(7, -1, -1)) {
                Var sum = var(i32, 0);
                for (Value k : serial(8)) {
                  if_(
                      k % 2 == 0, [&] { sum += 1; },
                      [&] {
                        if_(X(k) >= i, [&] {
                          sum += 100;
                          break_if(true);
                          sum += 1000;
                        });
                        sum += 10;
                      });
                }
                Y(i) = sum;
                break_if(i == 1);
              }
            }),
            (Numbers{-1, 101, 112, 112, 123, 123, 134, 134}));
}

TEST_P(Leaving, DoesNotTestAWhileAgain) {
  EXPECT_EQ(small([](Tensor X, Tensor Y) {
              Var tests = var(i32, 0), trips = var(i32, 0);
              while_(
                  [&] {
                    tests += 1;
                    Y(0) = tests;
                    return tests < 100;
                  },
                  [&] {
                    break_if(X(trips) == 4);
                    trips += 1;
                  });
              Y(1) = tests;
              Y(2) = trips;
            }),
            (Numbers{5, 5, 4, -1, -1, -1, -1, -1}));
}

TEST_P(Leaving, EachIterationOfAParallelLeavesItsOwnLoop) {
  EXPECT_EQ(small([](Tensor X, Tensor Y) {
              const Tile roots = fragment(i32, {8});
              for (Value i : parallel(8)) {
                for (Value k : serial(std::int64_t{1} << 60)) {
                  roots(i) = k;
                  break_if(k * k >= 5 * X(i));
                }
              }
              copy(roots, Y.at(0));
            }),
            (Numbers{0, 3, 4, 4, 5, 5, 6, 6}));
}

// Each block adds up products until its own limit, which it finds in a tensor or in its sums. There are more blocks
// than the emulator has multiprocessors, so a ring that was left out of step would spoil the next.
TEST_P(Leaving, APipelinedLoopOfGemmsEnds) {
  constexpr int size = 64, trips = 6, blocks = 7;
  for (const bool by_sums : {false, true}) {
    const Kernel limited = kernel("limited", [&] {
      Tensor A = input("A", f16, {size, trips * size}), limits = input("limits", i32, {blocks});
      Tensor C = output("C", f32, {blocks, size, size});
      auto [block] = grid({blocks}, 128);
      const Tile a = alloc_shared(f16, {size, size}), b = alloc_shared(f16, {size, size}),
                 c = fragment(f32, {size, size});
      clear(c);
      for (Value k : pipelined(trips, 3)) {
        copy(A.at(0, k * size), a);
        copy(A.at(0, 0), b);
        break_if(by_sums ? c(0, 0) >= limits(block) * size : k >= limits(block));
        gemm(a, b, c, {.transpose_b = true});
      }
      copy(c, C.at(block, 0, 0));
    });
    Numbers a = numbers({size, trips * size}, 2), wanted(blocks * size * size);
    std::fill_n(a.begin(), trips * size, 1);
    const Numbers limits{2, 0, 9, 1, 5, 6, 3};
    for (int at = 0; at < blocks * size * size; ++at) {
      for (int k = 0; k < std::min<double>(limits[at / size / size], trips) * size; ++k)
        wanted[at] += a[at / size % size * trips * size + k] * a[at % size * trips * size + k % size];
    }
    const Array c = device().array(f32, {blocks, size, size});
    device().compile(limited)(device().array_of(f16, {size, trips * size}, a), device().array_of(i32, {blocks}, limits),
                              c);
    EXPECT_EQ(mismatch(c, wanted), "");
    EXPECT_THAT(compile(limited, "sm_80").report(), ::testing::HasSubstr("does not run ahead"));
    EXPECT_THAT(compile(limited, "sm_90a").report(), ::testing::HasSubstr(by_sums ? "does not run ahead" : "TMA"));
  }
}

// clang-format off
TEST(Mistakes, Leaving) {
  EXPECT_REFUSED("must be in the body of a serial, pipelined or while_ loop", break_if(X(0) > 0));
  EXPECT_REFUSED("must be in the body of", for (Value k : serial(4)) while_([&] { break_if(k > 0); return X(0) > 0; }, [] {}));
  EXPECT_REFUSED("cannot leave a parallel loop", for (Value k : serial(4)) for (Value i : parallel(X(k))) if_(i > 0, [] { break_if(true); }));
  EXPECT_REFUSED("a Value declared outside", Value a = 0; for (Value k : serial(4)) { break_if(k > 1); a = k; });
  EXPECT_REFUSED("leave a loop with break_if", for (Value k : serial(4)) { break_if(k > 1); break; });
}
// clang-format on

}  // namespace

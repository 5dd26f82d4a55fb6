// What each form computes, against values worked out by hand, on each kind of device. X(n) is n, and Y starts as -1.
#include <cmath>
#include <numeric>

#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;
using ::testing::DoubleNear;
using ::testing::Pointwise;

namespace {

class Meaning : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (GetParam() == std::string_view("gpu") && !Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  }

  static Device device() { return Device::named(GetParam()); }
  static Numbers run(const std::function<void(Tensor, Tensor)>& body) { return run_small(body, device()); }
  // The values of up to eight expressions of X.
  static Numbers evaluate(const std::function<std::vector<Value>(Tensor)>& expressions) {
    std::size_t count = 0;
    Numbers results = run([&](Tensor X, Tensor Y) {
      for (const Value& value : expressions(X)) Y(count++) = value;
    });
    results.resize(count);
    return results;
  }
};

INSTANTIATE_TEST_SUITE_P(Reference, Meaning, ::testing::Values("reference"));
INSTANTIATE_TEST_SUITE_P(Emulator, Meaning, ::testing::Values("emulator"));
INSTANTIATE_TEST_SUITE_P(Gpu, Meaning, ::testing::Values("gpu"));

TEST_P(Meaning, NarrowAndUnsignedIntegersWrap) {
  EXPECT_EQ(evaluate([](Tensor X) -> std::vector<Value> {
              Value seven = X(7);
              return {cast(u8, seven) * 40,  cast(i8, seven) * 20,  cast(i4, seven) + 1, cast(u32, X(0)) - 1,
                      cast(u8, -seven) >> 1, cast(i8, -seven) >> 1, ~cast(u4, seven),    ceil_div(cast(u8, -seven), 2)};
            }),
            (Numbers{24, -116, -8, 4294967295, 124, -4, 8, 125}));
}

TEST_P(Meaning, ConversionsRoundOnceAndSaturate) {
  EXPECT_EQ(evaluate([](Tensor X) -> std::vector<Value> {
              Value one = cast(f32, X(1));
              const std::int64_t just_past_half = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
              return {cast(f16, one * 2049),
                      cast(e4m3, one * 1000),
                      cast(e2m1, one * 2.5),
                      cast(i8, one * -300.5),
                      cast(u8, -one),
                      cast(i32, one * -2.9),
                      cast(f32, cast(i64, X(1)) * just_past_half),
                      cast(boolean, one / 4)};
            }),
            (Numbers{2048, 448, 2, -128, 0, -2, 0x1p60 + 0x1p37, 1}));
}

TEST_P(Meaning, FloatsAndLogic) {
  EXPECT_EQ(evaluate([](Tensor X) -> std::vector<Value> {
              Value nan = bitcast(f32, X(0) - 1), half = X(5) * 0.5;
              return {min(nan, half),
                      max(half, nan),
                      round(half),
                      rint(half),
                      ceil(half),
                      fma(half, 2, X(1)) % 4,
                      nan != nan && !(nan == nan),
                      X(0) || X(2) < 1};
            }),
            (Numbers{2.5, 2.5, 3, 2, 3, 2, 1, 0}));
}

TEST_P(Meaning, Functions) {
  const Numbers results = evaluate([](Tensor X) -> std::vector<Value> {
    Value x = X(3) * 0.25;
    return {exp(x), exp2(x), log(x) + log2(x), sqrt(x), rsqrt(x), tanh(x), erf(x), sin(x) - cos(x)};
  });
  const double x = 0.75;
  EXPECT_THAT(results, Pointwise(DoubleNear(4e-6),
                                 Numbers{std::exp(x), std::exp2(x), std::log(x) + std::log2(x), std::sqrt(x),
                                         1 / std::sqrt(x), std::tanh(x), std::erf(x), std::sin(x) - std::cos(x)}));
}

TEST_P(Meaning, VariablesCarryThroughLoopsAndBranches) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              Var a = var(i32, 0), b = var("next", i32, 1), steps = var(u8, 0), tests = var(i32, 0);
              for (Value k : serial(X(7))) {
                const Var old = a;
                a = b;
                b += old;
                if_(k % 2 == 0, [&] { steps += 100; });
              }
              Y(0) = a;
              Y(1) = steps;
              while_([&] { return tests += 1, a != 1; },
                     [&] { if_(a % 2 == 0, [&] { a /= 2; }, [&] { a = 3 * a + 1; }); });
              Y(2) = tests;
              for (Value i : parallel(3)) {
                Var sum = var(i32, b);
                for (Value j : serial(i + 1)) sum += j;
                Y(3 + i) = sum;
              }
            }),
            (Numbers{13, 144, 10, 21, 22, 24, -1, -1}));
}

TEST_P(Meaning, LoopBounds) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              auto digits = [](const Loop<1>& loop) -> Value {
                Var number = var(i64, 0);
                for (Value k : loop) number = number * 10 + k;
                return number;
              };
              Y(0) = digits(serial(X(7), 0, -3));
              Y(1) = digits(serial(1, 8, X(3)));
              Y(2) = digits(serial(1, 8, X(0)));
              Y(3) = digits(serial(X(5), X(2)));
              Y(4) = digits(serial(cast(u8, X(2)), 5));
              Var end = var(i32, 3);
              for (Value k : serial(end)) end += k;
              Y(5) = end;
              for (auto [i, j] : parallel(X(3), X(7) * 50)) atomic_add(Y(6), i * j);
              for (Value i : parallel(X(0))) Y(7) = i;
            }),
            (Numbers{741, 147, 0, 0, 234, 6, 3 * 175 * 349 - 1, -1}));
}

TEST_P(Meaning, AnElementHoldsItsValueAsItWas) {
  EXPECT_EQ(run([](Tensor, Tensor Y) {
              auto before = Y(0);
              Y(0) = 5;
              Y(1) = before * 2;
              Y(2) = Y(0);
            }),
            (Numbers{5, -2, 5, -1, -1, -1, -1, -1}));
}

TEST_P(Meaning, ViewsEndWhereTheirParentsDo) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              Tensor inner = X.slice(span(X(2), 3)).slice(span(-1, 9));
              Tile t = fragment(i32, {8});
              copy(inner.at(0), t);
              copy(t, Y.slice(span(0, X(5))).at(0));
              Y(6) = inner.extent(0);
              Y.slice(X(7))() = X(-1) + X(8) + X.slice(9)();
            }),
            (Numbers{0, 2, 3, 4, 0, -1, 4, 0}));
}

TEST_P(Meaning, ReductionsAndOverlappingCopies) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              Tile t = alloc_shared(i32, {8}), one = fragment(f32, {1}), place = fragment(i32, {1});
              copy(X.at(0), t);
              copy(t.slice(span(4, 4)), t.slice(span(1, 4)));  // 0 4 5 6 7 5 6 7
              reduce_argmax(t, one, place, 0);
              Y(0) = one(0) * 10 + place(0);
              reduce_min(t.slice(span(X(2), 5)), one, 0);
              Y(1) = one(0);
              cumsum(t, t, 0);
              copy(t.slice(span(2, 6)), Y.at(2));
            }),
            (Numbers{74, 5, 9, 15, 22, 27, 33, 40}));
}

TEST_P(Meaning, Atomics) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              Tile t = alloc_shared(i32, {3});
              copy(X.at(1), t);
              for (Value i : parallel(100)) atomic_max(t(0), i % 17);
              Y(0) = atomic_cas(t(1), 2, 9);
              Y(1) = atomic_cas(t(1), 2, 11);
              Y(2) = atomic_min(t(2), -4);
              Y(3) = atomic_add(Y(8), 1);
              atomic_add(Y.at(4), t);
              atomic_max(Y.at(7), t);
            }),
            (Numbers{2, 9, 3, 0, 15, 8, -5, 16}));
}

TEST_P(Meaning, TheLastBlockToArriveSeesAllParts) {
  const Kernel sum = kernel("sum", [] {
    Value blocks = scalar("blocks", i32);
    Tensor total = output("total", i32, {40}), parts = workspace("parts", i32, {blocks, 40});
    Tensor arrived = workspace("arrived", i32, {}, {.zeroed = true});
    auto [block] = grid({blocks}, 64);
    for (Value i : parallel(40)) parts(block, i) = block * i;
    if_(atomic_add(arrived(), 1) == blocks - 1, [&] {
      for (Value i : parallel(40)) {
        Var value = var(i32, 0);
        for (Value part : serial(blocks)) value += parts(part, 39 - i);
        total(39 - i) = value;
      }
    });
  });
  const Array total = device().array(i32, {40});
  device().compile(sum)(5, total);
  Numbers expected(40);
  for (int i = 0; i < 40; ++i) expected[i] = 10 * i;
  EXPECT_EQ(total.values(), expected);
}

TEST_P(Meaning, TablesDescribeTensors) {
  const Kernel turn = kernel("turn", [] {
    Tensor facts = table("facts", i64, {2}), Y = output("Y", f32, {3, 2});
    grid({1}, 32);
    Tile t = alloc_shared(f32, {3, 2});
    copy(tensor_at(facts(0), i16, {3, 2}, {1, multiple_of(facts(1), 3)}).at(0, 0), t);
    copy(t, Y.at(0, 0));
  });
  const Array x = device().array_of(i16, {2, 3}, Numbers{1, 2, 3, 4, 5, 6}), y = device().array(f32, {3, 2});
  const std::array<std::int64_t, 2> facts{reinterpret_cast<std::int64_t>(x.data()), 3};
  device().compile(turn)(TensorView(facts.data(), i64, {2}, Memory::host), y);
  EXPECT_EQ(y.values(), (Numbers{1, 4, 2, 5, 3, 6}));
}

TEST_P(Meaning, AnnotationsChangeNoResult) {
  EXPECT_EQ(run([](Tensor X, Tensor Y) {
              const FragmentLayout by_warp{.reg = {{2, 0, 1}}, .lane = {{32}}, .warp = {{2, 0, 2}}};
              Tile a = alloc_shared(f16, {32, 32}, {.name = "a", .layout = SharedLayout{1, 64, true}});
              Tile c = fragment(f32, {32, 32}), row = fragment(f32, {4}, {.name = "row", .layout = by_warp});
              for (auto [i, j] : parallel(32, 32)) a(i, j) = X(i);
              clear(c);
              gemm(a, a, c, {.transpose_b = true, .warps_m = 1, .warps_n = 2});
              for (Value i : parallel(4).with_layout(by_warp)) row(i) = named("product", c(i, 2) / 32);
              copy(row, Y.at(0));
            }),
            (Numbers{0, 2, 4, 6, -1, -1, -1, -1}));
}

TEST_P(Meaning, InlineCuda) {
  if (device().kind() == Device::Kind::reference) GTEST_SKIP() << "the reference reports inline CUDA";
  EXPECT_EQ(
      evaluate([](Tensor X) -> std::vector<Value> { return {inline_cuda(u32, "{0} / {1}", cast(u32, -X(2)), 2)}; }),
      Numbers{2147483647});
}

TEST_P(Meaning, Print) {
  ::testing::internal::CaptureStdout();
  run([](Tensor X, Tensor) {
    Tile t = fragment(f16, {2, 2});
    for (auto [i, j] : parallel(2, 2)) t(i, j) = X(2 * i + j) * 0.5;
    print("{{100%}} {} {} {}", -X(1), cast(u64, -X(1)), X(1) > 0);
    print("row {} of{}", t.slice(1, all), t);
  });
  std::fflush(stdout);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "{100%} -1 18446744073709551615 1\nrow [ 1 1.5 ] of\n[ 0 0.5 ]\n[ 1 1.5 ]\n");
}

}  // namespace

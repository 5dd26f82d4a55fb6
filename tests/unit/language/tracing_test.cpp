// Tracing itself: types, order, threads, and getting along with the standard library.
#include <algorithm>
#include <cmath>
#include <future>
#include <regex>

#include "compiler/frontend/kernel_data.h"
#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

static_assert(ceil_div(-36, 5) == -7 && floor_div(-36, 5) == -8 && ceil_div(7U, 2U) == 4 && min(2, 3L) == 2 &&
              max(2, 3) == 3);
static_assert(!std::is_constructible_v<bool, Value> && !std::is_constructible_v<bool, Var>);
static_assert(!std::is_assignable_v<Element&, int>, "a named element is only a value");

std::string without_lines(const Kernel& kernel) {
  return std::regex_replace(kernel.mlir(), std::regex(R"( loc\(.*)"), "");
}

TEST(Tracing, TypesMeet) {
  small_kernel([](Tensor X, Tensor) {
    auto of = [&](DType type) { return cast(type, X(0)); };
    EXPECT_EQ((of(i8) + 1).dtype(), i8);
    EXPECT_EQ((of(i8) + 1.5).dtype(), f32);
    EXPECT_EQ((of(f16) * 1.5).dtype(), f16);
    EXPECT_EQ((of(u8) + of(i16)).dtype(), i16);
    EXPECT_EQ((of(i64) + of(f16)).dtype(), f16);
    EXPECT_EQ((of(f16) + of(bf16)).dtype(), f32);
    EXPECT_EQ((of(e4m3) + of(e4m3)).dtype(), f32);
    EXPECT_EQ((of(e2m1) + of(f16)).dtype(), f32);
    EXPECT_EQ((of(e2m1) + of(f64)).dtype(), f64);
    EXPECT_EQ((of(u8) * of(boolean)).dtype(), u8);
    EXPECT_EQ(exp(of(bf16)).dtype(), bf16);
    EXPECT_EQ(select(of(boolean), 1, 2.5).dtype(), f32);
    for (Value k : serial(of(i64))) EXPECT_EQ(k.dtype(), i64);
    for (Value i : parallel(of(u16))) EXPECT_EQ(i.dtype(), u16);
  });
}

TEST(Tracing, TheOrderOfEvaluationDoesNotShow) {
  auto trace = [](bool left_first) {
    return without_lines(small_kernel([&](Tensor X, Tensor Y) {
      Value a, b;
      if (left_first) a = X(1) * 2;
      b = X(2) + X(3);
      if (!left_first) a = X(1) * 2;
      Y(0) = a - b;
    }));
  };
  EXPECT_EQ(trace(true), trace(false));
}

TEST(Tracing, DeclarationsOfOneCallKeepTheOrderOfTheSource) {
  const Kernel traced = kernel("order", [] {
    auto add = [](Tensor a, Value s, Tensor b) { b(0, 0) = a(0) + s; };
    add(input("A", f32, {1}), scalar("s", f32), output("B", f32, {dim("N"), dim("M")}));
    grid({1}, 32);
  });
  const runtime::Signature& signature = compiler::signature_of(traced);
  ASSERT_EQ(signature.arguments.size(), 3);
  EXPECT_EQ(signature.arguments[0].name + signature.arguments[1].name + signature.arguments[2].name, "AsB");
  EXPECT_EQ(signature.dims.at(0).name + signature.dims.at(1).name, "NM");
}

TEST(Tracing, DeclarationsAtOnePlaceAreRefused) {
  auto declare = [](auto... names) { std::vector<Value>{scalar(names, i32)...}; };
  expect_error([&] { kernel("pack", [&] { declare("a", "b"); }); }, "declared at one place", __FILE__, __LINE__ - 1);
}

TEST(Tracing, HandlesLiveInContainersAndBesideTheStandardLibrary) {
  struct Pair {
    Value first;
    Tensor second;
  };
  const Numbers y = run_small([](Tensor X, Tensor Y) {
    using std::max, std::min;
    std::vector<Pair> pairs{{1, X}, {2, X}, {3, X}};
    pairs.erase(pairs.begin());
    std::vector<Var> sums;
    while (sums.size() < 3) sums.push_back(var(i32, sums.size()));
    for (Value k : serial(3)) sums[1] += pairs[0].second(k) * pairs[0].first;
    Y(0) = max(sums[1], sums[2]) + min(X(4), X(5)) + max(1, 2) + sqrt(4.0);
  });
  EXPECT_EQ(y[0], 15);
}

TEST(Tracing, ThreadsAndNestedKernelsDoNotMeet) {
  auto body = [](Tensor X, Tensor Y) {
    for (Value k : serial(4)) {
      EXPECT_EQ(kernel("inner", [] { grid({1}, 32); }).name(), "inner");
      Y(k) = X(k);
    }
  };
  const std::string expected = small_kernel(body).mlir();
  std::vector<std::future<Kernel>> traces;
  while (traces.size() < 8) traces.push_back(std::async(std::launch::async, small_kernel, body));
  for (auto& trace : traces) EXPECT_EQ(trace.get().mlir(), expected);
}

TEST(Tracing, TheHostComputesExtentsAsTheDeviceWould) {
  const Kernel traced = kernel("extents", [] {
    Value n = scalar("n", u8), wide = scalar("wide", boolean);
    Value size = select(wide, cast(i32, n * 3 / 2), abs(cast(i8, n)));
    Tensor Y = output("Y", i32, {size});
    grid({1}, 32);
    Y(0) = size;
  });
  const Device device = Device::reference();
  for (const auto& [wide, size] : {std::pair(true, 44), std::pair(false, 56)}) {
    const Array y = device.array(i32, {size});
    device.compile(traced)(200, wide, y);
    EXPECT_EQ(y.values()[0], size);
  }
}

}  // namespace

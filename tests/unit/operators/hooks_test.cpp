// The users' functions as epilogues, and what all hooks share. Attention's tests have scores and masks.
#include <kiln/ops.h>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;

class Epilogues : public OnEachDevice {
 protected:
  void check_gates(std::int64_t m, std::int64_t n, bool interleaved, int b_unit_axis,
                   const std::optional<Params>& params = {}) {
    SCOPED_TRACE(::testing::Message() << m << "x" << n);
    constexpr int k = 72;
    const Numbers a = numbers({m, k}, 2), b = numbers({k, 2 * n}, 2), bias = numbers({2 * n}, 9);
    Numbers wanted(m * n);
    for (std::int64_t at = 0; at < m * n; ++at) {
      const auto sum = [&](std::int64_t column) {
        double total = 0;
        for (int i = 0; i < k; ++i) total += a[at / n * k + i] * b[i * 2 * n + column];
        return 2 * total + bias[column];
      };
      const std::int64_t j = at % n;
      wanted[at] =
          std::max(sum(interleaved ? 2 * j : j), 0.0) * sum(interleaved ? 2 * j + 1 : j + n) + static_cast<double>(j);
    }
    const TensorView out = blank(f32, {m, n});
    ops::gemm(holding(f16, {m, k}, a), holding(f16, {k, 2 * n}, b, 16, b_unit_axis), out,
              {.alpha = 2,
               .bias = holding(f16, {2 * n}, bias),
               .epilogue = [](Value gate, ops::Column j, Value up) { return max(gate, 0) * up + j; },
               .interleaved = interleaved,
               .call = {.device = device(), .params = params}});
    EXPECT_EQ(mismatch(out, wanted), "");
  }
};

TEST_P(Epilogues, JoinAGateWithItsPartner) {
  check_gates(3, 100, false, 0);
  check_gates(150, 136, true, 0);
  check_gates(70, 75, false, 1);
  check_gates(20, 40, true, 1);
  for (const bool swap : {false, true})
    check_gates(
        70, 72, false, 0,
        Params{{"block_m", 64}, {"block_n", 128}, {"block_k", 32}, {"threads", 128}, {"swap", swap}, {"splits", 2}});
}

TEST_P(Epilogues, ReadTensorsAndIndices) {
  constexpr int count = 3, m = 10, n = 24, k = 40;
  const Numbers a = numbers({count, m, k}, 2), b = numbers({k, n}, 2), other = numbers({m, n}, 9),
                factors = numbers({count}, 3);
  Numbers plain(count * m * n), wanted = plain;
  for (int at = 0; at < count * m * n; ++at) {
    for (int i = 0; i < k; ++i) plain[at] += a[at / n * k + i] * b[i * n + at % n];
    wanted[at] = plain[at] * factors[at / m / n] + other[at % (m * n)];
  }
  const ops::Hook hook = [](Value x, ops::Batch batch, ops::Row i, ops::Column j, const Tensor& factor, Tensor added) {
    return x * factor(batch) + added(i, j);
  };
  const TensorView all_a = holding(f16, {count, m, k}, a), shared = holding(f16, {k, n}, b),
                   out = blank(f32, {count, m, n});
  ops::gemm(all_a, shared, out,
            {.epilogue = hook(holding(i8, {count}, factors), holding(bf16, {m, n}, other, 2, 0)), .call = here()});
  EXPECT_EQ(mismatch(out, wanted), "");
  ops::gemm(all_a, shared, out, {.call = here()});
  EXPECT_EQ(mismatch(out, plain), "");
}

TEST_P(Epilogues, AddAResidualToFewRows) {
  constexpr int m = 3, n = 100, k = 64;
  const Numbers a = numbers({m, k}, 2), b = numbers({k, n}, 2), residual = numbers({m, n}, 9);
  Numbers wanted = residual;
  for (int at = 0; at < m * n; ++at) {
    for (int i = 0; i < k; ++i) wanted[at] += a[at / n * k + i] * b[i * n + at % n];
  }
  const ops::Hook add = [](Value x, ops::Row i, ops::Column j, Tensor other) { return x + other(i, j); };
  for (const bool swap : {false, true}) {
    const Params tile = {
        {"block_m", swap ? 8 : 16}, {"block_n", swap ? 64 : 32}, {"threads", 128}, {"swap", swap}, {"splits", 1}};
    const TensorView out = blank(f32, {m, n});
    ops::gemm(holding(f16, {m, k}, a), holding(f16, {k, n}, b, 16, 0), out,
              {.epilogue = add(holding(f32, {m, n}, residual)), .call = {.device = device(), .params = tile}});
    EXPECT_EQ(mismatch(out, wanted), "");
  }
}

TEST(EpilogueKernels, StoreFewResultsWithoutTma) {
  const Device device = Device::emulator({.arch = "sm_90a"});
  const Array a = device.array(f16, {64, 64}), out = device.array(f16, {64, 64});
  const auto source = [&](int rows) {
    const Params tile = {{"block_m", rows}, {"block_n", 64}, {"threads", 128}, {"swap", true}, {"splits", 1}};
    ops::Plan plan;
    ops::gemm(a, a.transposed(), out,
              {.call = {.device = device, .params = tile, .action = ops::Action::inspect, .plan = &plan}});
    return plan.kernels.front().source();
  };
  EXPECT_EQ(source(8).find("tma_store"), std::string::npos);
  EXPECT_NE(source(64).find("tma_store"), std::string::npos);
}

TEST_P(Epilogues, FollowTheScalesAlphaAndBias) {
  constexpr int m = 9, n = 40, k = 64;
  const Numbers bias = numbers({n}, 9);
  Numbers wanted(m * n);
  for (int at = 0; at < m * n; ++at) wanted[at] = std::abs(k * 0.5 * 4 / 16 + bias[at % n] - 12);
  const TensorView out = blank(f16, {m, n});
  for (const ops::Factor& alpha : {ops::Factor(1.0 / 16), ops::Factor(holding(f32, {1, 1}, {1.0 / 16}))}) {
    ops::scaled_gemm(holding(e4m3, {m, k}, Numbers(m * k, 1)), holding(e4m3, {k, n}, Numbers(k * n, 1), 16, 0),
                     holding(f32, {1, 1}, {0.5}), holding(f32, {1, 1}, {4}), out, ops::ScaleMode::row,
                     {.alpha = alpha,
                      .bias = holding(f16, {n}, bias),
                      .epilogue = [](Value x) { return abs(x - 12); },
                      .call = here()});
    EXPECT_EQ(mismatch(out, wanted), "");
  }
}

KILN_ON_EACH_DEVICE(Epilogues);

class Hooks : public ::testing::Test {
 protected:
  // What `epilogue` makes of a product of ones.
  double result(const ops::Hook& epilogue, std::int64_t m = 1) const {
    ops::gemm(ones.sliced(0, 0, m), ones, out.sliced(0, 0, m), {.epilogue = epilogue, .call = {.device = device}});
    return out.values().front();
  }
  std::string refusal(const ops::Hook& epilogue) const {
    return error_of([&] { result(epilogue); });
  }

  Device device = Device::reference();
  Array ones = device.array_of(f16, {200, 200}, Numbers(40000, 1)), out = device.array(f32, {200, 200});
};

TEST_F(Hooks, AreToldApartByTheirIr) {
  const auto plus = [](int number) { return ops::Hook([number](Value x) { return x + number; }); };
  EXPECT_EQ(result(plus(1)), 201);
  EXPECT_EQ(result(plus(2)), 202);
  int traces = 0;
  const auto counted = [&] { return ops::Hook([&](Value x) { return ++traces, x * 2; }); };
  const ops::Hook kept = counted();
  EXPECT_EQ(result(kept), 400);
  const int at_first = traces;
  EXPECT_EQ(result(kept), 400);
  EXPECT_EQ(traces, at_first);
  EXPECT_EQ(result(counted()), 400);
  EXPECT_EQ(traces, at_first + 1);  // for its IR, which has a kernel already
}

TEST_F(Hooks, MayNotChangeAfterTheirFirstCall) {
  int number = 7;
  const ops::Hook hook = [&](Value x) { return x - number; };
  EXPECT_EQ(result(hook), 193);
  ++number;
  EXPECT_THAT(error_of([&] { result(hook, 200); }),
              AllOf(HasSubstr("hooks_test.cpp:"), HasSubstr("has changed since its first call")));
}

TEST_F(Hooks, AreRefusedAtTheirLine) {
  const std::string here = "hooks_test.cpp:" + std::to_string(__LINE__ + 1);
  const ops::Hook of_keys = [](Value x, ops::Key key) { return x + key; };
  EXPECT_THAT(refusal(of_keys),
              AllOf(HasSubstr(here), HasSubstr("cannot take a Key"), HasSubstr("Batch, Row, Column")));
  EXPECT_THAT(refusal([](Value x, Value i, Value j) { return x + i + j; }),
              HasSubstr("1 to 2 parameters of the type Value, but has 3"));
  EXPECT_THAT(refusal([](Value gate, Value up) { return gate * up; }), HasSubstr("(M, N / 2) = (1, 100)"));
  const ops::Hook reads = [](Value x, ops::Row i, Tensor by_row) { return x * by_row(i); };
  EXPECT_THAT(refusal(reads), HasSubstr("has 1 parameters of the type Tensor, but is given 0"));
  EXPECT_THAT(refusal(reads(ones)), AllOf(HasSubstr("hooks_test.cpp:"), HasSubstr("epilogue_0")));
  EXPECT_THAT(refusal(reads(out.indexed(0, 0))), HasSubstr("overlaps 'epilogue_0'"));
  const ops::Hook writes = [](Value x, ops::Row i, Tensor by_row) { return by_row(i) = x, x; };
  EXPECT_THAT(refusal(writes(ones.indexed(0, 0))), AllOf(HasSubstr("hooks_test.cpp:"), HasSubstr("input")));
}

TEST_F(Hooks, KeepTheLibrarysChoiceAndItsFastPath) {
  const Device large = Device::emulator({.sm_count = 132});
  const auto unreal = [](std::uintptr_t number, const Sizes& shape) {
    return TensorView(reinterpret_cast<void*>(number << 44), bf16, shape, Memory::host);
  };
  for (const std::int64_t m : {8, 200, 4096}) {
    ops::Plan bare, gated;
    const TensorView a = unreal(1, {m, 4096}), b = unreal(2, {28672, 4096}).transposed();
    ops::gemm(a, b, unreal(3, {m, 28672}), {.call = {.device = large, .action = ops::Action::check, .plan = &bare}});
    ops::gemm(a, b, unreal(3, {m, 14336}),
              {.epilogue = [](Value gate, Value up) { return gate * sigmoid(gate) * up; },
               .call = {.device = large, .action = ops::Action::inspect, .plan = &gated}});
    EXPECT_EQ(gated.params.given(), bare.params.given()) << m;
    EXPECT_THAT(gated.kernels.at(0).report(), HasSubstr("Remarks: none")) << m;
  }
}

}  // namespace
}  // namespace kiln::testing_host

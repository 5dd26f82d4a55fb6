// The bounds on f32 functions that docs/language.md states, against the host's double precision.
#include <bit>
#include <cmath>

#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

struct Case {
  const char* name;
  Value (*traced)(Value);
  double (*exact)(double);
  int fast_ulps, precise_ulps;
  double ulps_per_x = 0;  // more for the fast form
};

const std::array<Case, 13> cases{{
    {"divide", [](Value x) { return 3 / x; }, [](double x) { return 3 / x; }, 2, 0},
    {"exp2", [](Value x) { return exp2(x); }, ::exp2, 2, 2},
    {"exp", [](Value x) { return exp(x); }, ::exp, 3, 2, 1.3},
    {"rsqrt", [](Value x) { return rsqrt(abs(x)); }, [](double x) { return 1 / std::sqrt(std::abs(x)); }, 2, 2},
    {"sqrt", [](Value x) { return sqrt(abs(x)); }, [](double x) { return std::sqrt(std::abs(x)); }, 0, 0},
    {"log", [](Value x) { return log(abs(x)); }, [](double x) { return std::log(std::abs(x)); }, 2, 2},
    {"log2", [](Value x) { return log2(abs(x)); }, [](double x) { return std::log2(std::abs(x)); }, 2, 2},
    {"tanh", [](Value x) { return tanh(x); }, ::tanh, 2, 2},
    {"erf", [](Value x) { return erf(x); }, ::erf, 2, 2},
    {"sin", [](Value x) { return sin(x); }, ::sin, 2, 2},
    {"cos", [](Value x) { return cos(x); }, ::cos, 2, 2},
    {"pow", [](Value x) { return pow(abs(x), 2.5); }, [](double x) { return std::pow(std::abs(x), 2.5); }, 4, 4},
    {"sigmoid", [](Value x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }, 6, 6, 1.3},
}};

void check_bounds(const Device& device, bool precise) {
  constexpr int count = 8192, chunk = 256;
  const Kernel functions = kernel("functions", [] {
    Tensor X = input("X", f32, {count}), Y = output("Y", f32, {cases.size(), count});
    auto [block] = grid({count / chunk}, 64);
    for (Value i : parallel(chunk)) {
      for (std::size_t row = 0; row < cases.size(); ++row)
        Y(row, block * chunk + i) = cases.at(row).traced(X(block * chunk + i));
    }
  });
  // Sizes from 2^-10 to 80, of both signs.
  std::vector<float> x(count);
  for (int at = 0; at < count; ++at)
    x[at] = static_cast<float>(std::exp2(-10 + 16.32 * at / count) * (at % 2 == 0 ? 1 : -1));
  const Array y = device.array(f32, {cases.size(), count});
  device.compile(functions, {.precise = precise})(device.array(f32, {count}, x), y);

  const auto codes = y.to_vector<std::int32_t>();
  for (std::size_t at = 0; at < codes.size(); ++at) {
    const Case& each = cases.at(at / count);
    const double argument = x[at % count];
    const std::int64_t nearest = std::bit_cast<std::int32_t>(static_cast<float>(each.exact(argument)));
    const double bound = precise ? each.precise_ulps : each.fast_ulps + each.ulps_per_x * std::abs(argument);
    ASSERT_LE(std::abs(codes[at] - nearest), bound) << each.name << " of " << argument;
  }
}

TEST(Rounding, OnTheEmulator) {
  for (const bool precise : {false, true}) check_bounds(Device::emulator(), precise);
}

TEST(Rounding, OnTheGpu) {
  if (!Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  for (const bool precise : {false, true}) check_bounds(Device::gpu(), precise);
}

}  // namespace

// softmax and rms_norm against their definitions in f64.
#include <kiln/ops/rowwise.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;

Numbers softmax_of(Numbers x, std::size_t length) {
  for (std::size_t start = 0; start < x.size(); start += length) {
    const std::span row(&x[start], length);
    const double peak = std::ranges::max(row);
    for (double& value : row) value = std::exp(value - peak);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= total;
  }
  return x;
}

Numbers rms_norm_of(Numbers x, const Numbers& weight, double eps) {
  for (std::size_t start = 0; start < x.size(); start += weight.size()) {
    const std::span row(&x[start], weight.size());
    const double root = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / row.size() + eps);
    for (std::size_t j = 0; j < row.size(); ++j) row[j] *= weight[j] / root;
  }
  return x;
}

// One unit in the last place.
testkit::Tolerance rounding_of(DType type) {
  return {type == f16 ? 6e-8 : 1e-30, type == f32 ? 2e-5 : type == f16 ? 0x1p-10 : 0x1p-7};
}

class Rowwise : public OnEachDevice {
 protected:
  void check(const TensorView& x, const TensorView& out, const std::optional<Params>& params = {}) {
    SCOPED_TRACE(x.str());
    const ops::RowwiseOptions options{{.device = device(), .params = params}};
    const Numbers values = numbers(x.extents(), 100, 0.125), weight = numbers({x.extent(-1)}, 8, 0.25);
    device().write_values(x, values);
    ops::softmax(x, out, options);
    EXPECT_EQ(mismatch(out, softmax_of(values, x.extent(-1)), rounding_of(out.dtype())), "");
    device().write_values(x, values);
    ops::rms_norm(x, holding(f16, {x.extent(-1)}, weight), out, 0.5, options);
    EXPECT_EQ(mismatch(out, rms_norm_of(values, weight, 0.5), rounding_of(out.dtype())), "");
  }
};

// Chunks of 256 elements, of which two wait in shared memory.
const Params small_chunks{{"looped", true}, {"lines", 2}, {"width", 128},
                          {"threads", 64},  {"kept", 2},  {"split", false}};

TEST_P(Rowwise, HoldsWholeRows) {
  check(blank(f32, {1100, 3}, 4), blank(f32, {1100, 3}, 4));
  check(blank(f16, {3, 1001}, 2), blank(f32, {3, 1001}));
  check(blank(bf16, {2, 8192}), blank(bf16, {2, 8192}));
}

TEST_P(Rowwise, LoopsOverLongRows) {
  check(blank(bf16, {1, 100'008}), blank(bf16, {1, 100'008}));
  for (const int length : {1, 255, 513, 1301}) {
    const TensorView x = blank(f32, {2, length}, 4);
    check(x, x, small_chunks);
  }
}

TEST_P(Rowwise, SplitsLongRowsWhereTheyAreFew) {
  const Params parts = {{"looped", true}, {"lines", 1}, {"width", 32}, {"threads", 32}, {"split", true}};
  const TensorView x = blank(f32, {2, 3, 1100}).transposed(0, 1);
  check(x, x, parts);
  check(blank(f16, {2, 20'001}, 2), blank(f16, {2, 20'001}, 2));
}

// What lies between the rows must stay as it is.
TEST_P(Rowwise, MovesRowsThatStartAnywhere) {
  for (const auto& [rows, length, lead] : {std::array{9, 65, 3}, {5, 1027, 0}, {2, 4099, 7}, {3, 600, 1}}) {
    const std::int64_t pitch = length + 3, size = lead + rows * pitch;
    const TensorView whole = blank(bf16, {size});
    const auto rows_of = [&](const TensorView& flat) { return flat.restrided({rows, length}, {pitch, 1}, lead); };
    check(rows_of(blank(f32, {size})), rows_of(whole));
    check(rows_of(whole), rows_of(whole), length == 600 ? std::optional(small_chunks) : std::nullopt);
    EXPECT_EQ(mismatch(whole.restrided({rows, 3}, {pitch, 1}, lead + length), Numbers(rows * 3, 96)), "");
    EXPECT_EQ(mismatch(whole.sliced(0, 0, lead), Numbers(lead, 96)), "");
  }
}

TEST_P(Rowwise, TakesAnyRankAndStrides) {
  const TensorView x = blank(f16, {2, 3, 1, 5, 40}), vector = blank(f32, {40});
  check(x, x);
  check(x.sliced(4, 39, 40, -1), blank(f16, x.extents(), 16, 1));
  check(vector, vector);
  const Array dense = device().array(f32, {2, 3, 5, 40});
  check(dense, dense);
}

TEST_P(Rowwise, TakesEmptySizes) {
  for (const Sizes& extents : {Sizes{0, 40}, Sizes{3, 0}, Sizes{0, 20'000}, Sizes{3, 0, 20'000}, Sizes{0, 3, 20'000}})
    check(blank(f32, extents), blank(f32, extents));
}

TEST_P(Rowwise, SoftmaxTakesInfinitiesAndHugeValues) {
  constexpr int length = 1301;
  Numbers values(3 * length, -infinity);  // the first row stays so, and gives NaN
  values[length + 700] = values[length + 1300] = -3e38;
  std::fill_n(&values[2 * length], 200, 3e38);
  for (const std::optional<Params>& params : {std::optional<Params>(), std::optional(small_chunks)}) {
    const TensorView x = holding(f32, {3, length}, values, 4);
    ops::softmax(x, x, {{.device = device(), .params = params}});
    EXPECT_EQ(mismatch(x, softmax_of(values, length), rounding_of(f32)), "");
  }
}

KILN_ON_EACH_DEVICE(Rowwise);

TEST(RowwiseKernels, AreFewForManySizes) {
  const Array x = Device::reference().array(f16, {1000, 1000});
  std::set<std::string> choices;
  for (int size = 1; size <= 1000; ++size) {
    ops::Plan plan;
    const TensorView part = x.sliced(0, 0, size).sliced(1, 0, size);
    ops::softmax(part, part, {{.action = ops::Action::check, .plan = &plan}});
    std::string text;
    for (const Param& param : plan.params.given()) text += param.text + " ";
    choices.insert(text);
  }
  EXPECT_EQ(choices.size(), 9);
}

TEST(RowwiseKernels, SpreadFewRowsOverMoreThreads) {
  const Device device = Device::emulator({.sm_count = 8});
  const auto threads = [&](int rows, int length) {
    const Array x = device.array(f16, {rows, length});
    ops::Plan plan;
    ops::softmax(x, x, {{.device = device, .action = ops::Action::check, .plan = &plan}});
    return plan.params.get("threads", 0);
  };
  EXPECT_EQ(threads(8, 2048), 512);
  EXPECT_EQ(threads(9, 2048), 128);
  EXPECT_EQ(threads(1, 5120), 640);
  EXPECT_EQ(threads(1, 16384), 1024);
}

TEST(RowwiseArguments, AreRefusedByName) {
  const Device device = Device::reference();
  const Array x = device.array(f32, {4, 8}), out = device.array(f32, {4, 8}), weight = device.array(f32, {8});
  const auto refusal = [&](const TensorView& from, const TensorView& to, const std::optional<Params>& params = {}) {
    return error_of([&] { ops::softmax(from, to, {{.device = device, .params = params}}); });
  };
  EXPECT_THAT(refusal(weight.indexed(0, 0), out), HasSubstr("'x' of softmax must have an axis"));
  EXPECT_THAT(refusal(x.reinterpreted(i32), out), HasSubstr("'x' of softmax must be f16, bf16 or f32"));
  EXPECT_THAT(refusal(x, out.transposed()), HasSubstr("'out' of softmax must have the shape of 'x' = (4, 8)"));
  EXPECT_THAT(refusal(x.sliced(0, 0, 3), x.sliced(0, 1, 3)),
              HasSubstr("'out' of softmax is written, but overlaps 'x'"));
  EXPECT_THAT(refusal(x, out, Params{{"width", 4}}), HasSubstr("has rows of 8 elements, but 'width' is 4"));
  const TensorView repeated = weight.broadcast(0, 4);
  EXPECT_THAT(refusal(repeated, repeated), HasSubstr("put several elements in one place"));
  EXPECT_THAT(error_of([&] { ops::rms_norm(x, weight.sliced(0, 0, 7), out, 0); }), HasSubstr("'weight' of rms_norm"));
  EXPECT_THAT(error_of([&] { ops::rms_norm(x, weight, out, -1); }),
              HasSubstr("'eps' of rms_norm must be zero or more"));
}

}  // namespace
}  // namespace kiln::testing_host

// attention against the definition in f64.
#include <kiln/ops/attention.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;

struct Shape {
  std::int64_t batch, heads, kv_heads, queries, keys, features, results = features;
};

Numbers defined(const Shape& s, const Numbers& q, const Numbers& k, const Numbers& v, bool causal, double scale) {
  Numbers out(s.batch * s.heads * s.queries * s.results);
  for (std::int64_t row = 0; row < s.batch * s.heads * s.queries; ++row) {
    const std::int64_t first_key = row / s.queries / (s.heads / s.kv_heads) * s.keys;
    Numbers weights(causal ? max(row % s.queries + 1 + s.keys - s.queries, 0) : s.keys);
    if (weights.empty()) continue;
    const double* query = q.data() + row * s.features;
    for (std::int64_t key = first_key; double& weight : weights) {
      weight = scale * std::inner_product(query, query + s.features, k.data() + key++ * s.features, 0.0);
    }
    const double peak = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - peak);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::int64_t at = 0; at < std::ssize(weights) * s.results; ++at) {
      out[row * s.results + at % s.results] += weights[at / s.results] / total * v[first_key * s.results + at];
    }
  }
  return out;
}

class Attention : public OnEachDevice {
 protected:
  struct Form {
    DType type = f16, out = type;
    bool causal = false;
    std::optional<double> scale;
    int alignment = 16, v_unit_axis = 3;
    std::optional<Params> params;
  };

  std::string run(const Shape& s, const Form& form) {
    const Sizes q_shape{s.batch, s.heads, s.queries, s.features}, k_shape{s.batch, s.kv_heads, s.keys, s.features};
    const Sizes v_shape{s.batch, s.kv_heads, s.keys, s.results};
    const Numbers q = numbers(q_shape, 16, 0.125), k = numbers(k_shape, 16, 0.125), v = numbers(v_shape, 8, 0.125);
    // Positions lie outside heads, as they do after a projection.
    const TensorView out = blank(form.out, {s.batch, s.queries, s.heads, s.results}, form.alignment).transposed(1, 2);
    ops::attention(holding(form.type, q_shape, q, form.alignment), holding(form.type, k_shape, k, form.alignment),
                   holding(form.type, v_shape, v, form.alignment, form.v_unit_axis), out,
                   {form.causal, form.scale, {.device = device(), .params = form.params}});
    const double scale = form.scale.value_or(s.features > 0 ? 1 / std::sqrt(s.features) : 1);
    return mismatch(out, defined(s, q, k, v, form.causal, scale), {.absolute = form.type == f16 ? 1e-3 : 8e-3});
  }
};

TEST_P(Attention, SeesAllKeys) {
  EXPECT_EQ(run({2, 4, 2, 70, 270, 64}, {}), "");
  EXPECT_EQ(run({1, 2, 2, 1, 40, 48}, {}), "");
  EXPECT_EQ(run({2, 6, 2, 1, 40, 48}, {.causal = true}), "");
  EXPECT_EQ(run({1, 1, 1, 9, 150, 64}, {.scale = 20}), "");  // exp of such scores would overflow
}

TEST_P(Attention, AveragesEqualScoresHoweverLarge) {
  const Shape s{1, 1, 1, 70, 150, 64};
  const Sizes q_shape{1, 1, s.queries, 64}, k_shape{1, 1, s.keys, 64};
  const Numbers v = numbers(k_shape, 8, 0.125);
  for (const auto& [type, query, key] :
       {std::tuple(f16, 20000.0, 20000.0), {f16, 20000.0, -20000.0}, {bf16, 0x3p48, -0x5p48}}) {
    for (const bool causal : {false, true}) {
      const Numbers q(count_of(q_shape), query), k(count_of(k_shape), key);
      const TensorView out = blank(f32, q_shape);
      ops::attention(holding(type, q_shape, q), holding(type, k_shape, k), holding(type, k_shape, v), out,
                     {.causal = causal, .call = here()});
      EXPECT_EQ(mismatch(out, defined(s, q, k, v, causal, 0.125), {.absolute = 1e-5}), "") << key;
    }
  }
}

TEST_P(Attention, AlignsTheLastQueryWithTheLastKey) {
  for (const Shape& shape : {Shape{1, 2, 2, 150, 150, 128}, {1, 2, 1, 30, 290, 128}, {1, 1, 1, 200, 60, 128}}) {
    EXPECT_EQ(run(shape, {.type = bf16, .causal = true}), "") << shape.queries << " queries";
  }
}

TEST_P(Attention, WorksWithTheTilesOfALargeCall) {
  const Params large{{"block_m", 128}, {"threads", 256}};
  EXPECT_EQ(run({1, 2, 1, 250, 300, 96}, {.params = large}), "");
  EXPECT_EQ(run({1, 3, 3, 300, 300, 64}, {.causal = true, .params = large}), "");
}

TEST_P(Attention, TakesAnyFeaturesLayoutAndScale) {
  EXPECT_EQ(run({1, 1, 1, 20, 70, 256}, {}), "");
  for (const double scale : {-0.5, 0.0}) {
    const Form form{.out = f32, .causal = true, .scale = scale, .alignment = 2, .v_unit_axis = 2};
    EXPECT_EQ(run({2, 2, 2, 20, 70, 37, 11}, form), "") << scale;
  }
}

TEST_P(Attention, TakesEmptySizes) {
  for (const Shape& shape : {Shape{0, 2, 2, 5, 5, 64}, {1, 0, 0, 5, 5, 64}, {1, 2, 2, 0, 5, 64}, {1, 2, 2, 5, 0, 64}}) {
    EXPECT_EQ(run(shape, {}), "");
  }
  EXPECT_EQ(run({1, 2, 2, 5, 7, 0, 8}, {}), "");
}

KILN_ON_EACH_DEVICE(Attention);

TEST(AttentionArguments, AreRefusedByName) {
  const Device device = Device::reference();
  const auto tensor = [&](const Sizes& shape, DType type = f16) { return device.array(type, shape); };
  const Array q = tensor({1, 4, 3, 40}), k = tensor({1, 2, 5, 40}), out = tensor({1, 4, 3, 40});
  const auto refusal = [&](const TensorView& queries, const TensorView& keys, const TensorView& values,
                           const TensorView& results, ops::AttentionOptions options = {}) {
    options.call.device = device;
    return error_of([&] { ops::attention(queries, keys, values, results, options); });
  };
  EXPECT_THAT(refusal(q.indexed(0, 0), k, k, out), HasSubstr("'q' of attention must have rank 4"));
  EXPECT_THAT(refusal(tensor(q.extents(), f32), k, k, out), HasSubstr("'q' of attention must be f16 or bf16"));
  EXPECT_THAT(refusal(q, k, tensor(k.extents(), bf16), out), HasSubstr("'v' of attention must be f16 like 'q'"));
  EXPECT_THAT(refusal(q, k.sliced(3, 0, 8), k, out), HasSubstr("'k' of attention must have the shape (B, G, N, D)"));
  EXPECT_THAT(refusal(q, k, k.sliced(2, 0, 4), out), HasSubstr("(B, G, N, E) = (1, 2, 5, 40)"));
  EXPECT_THAT(refusal(q, k, k, out.sliced(2, 0, 2)), HasSubstr("'out' of attention must have the shape"));
  const Array three = tensor({1, 3, 5, 40}), wide = tensor({1, 1, 1, 264});
  EXPECT_THAT(refusal(q, three, three, out), HasSubstr("has 3 heads, which do not divide the 4 of 'q'"));
  EXPECT_THAT(refusal(wide, wide, wide, tensor(wide.extents())), HasSubstr("has 264 features, but the limit is 256"));
  EXPECT_THAT(refusal(q, k, k, q), HasSubstr("'out' of attention is written, but overlaps 'q'"));
  EXPECT_THAT(refusal(q, k, k, out, {.scale = infinity}), HasSubstr("'scale' of attention must be finite"));
  EXPECT_THAT(refusal(q, k, k, out, {.call = {.params = Params{{"block_d", 32}}}}), HasSubstr("'block_d' is 32"));
}

}  // namespace
}  // namespace kiln::testing_host

// attention against the definition in f64.
#include <kiln/ops/attention.h>

#include <cmath>

#include "tests/support/each_device.h"
#include "tests/unit/operators/attention_definition.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;

struct Shape {
  std::int64_t batch, heads, kv_heads, queries, keys, features, results = features;
};

struct Rule {
  bool causal = false;
  double scale = 1;
  /// Gives a scaled score anew, from its row in `out` and its key.
  std::function<double(double, std::int64_t, std::int64_t)> change = nullptr;
  Numbers sinks = {};
};

Numbers defined(const Shape& s, const Numbers& q, const Numbers& k, const Numbers& v, const Rule& rule,
                Numbers* lse = nullptr) {
  Numbers out;
  for (std::int64_t row = 0; row < s.batch * s.heads * s.queries; ++row) {
    const std::int64_t first_key = row / s.queries / (s.heads / s.kv_heads) * s.keys;
    const Attended made = attend(
        std::span(q).subspan(row * s.features, s.features),
        rule.causal ? row % s.queries + 1 + s.keys - s.queries : s.keys, s.results,
        rule.sinks.empty() ? -infinity : rule.sinks[row / s.queries % s.heads],
        [&](std::int64_t key) { return k.data() + (first_key + key) * s.features; },
        [&](std::int64_t key) { return v.data() + (first_key + key) * s.results; },
        [&](double product, std::int64_t key) {
          return rule.change ? rule.change(product * rule.scale, row, key) : product * rule.scale;
        });
    out.insert(out.end(), made.out.begin(), made.out.end());
    if (lse != nullptr) lse->push_back(made.lse);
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
                   {.causal = form.causal, .scale = form.scale, .call = {.device = device(), .params = form.params}});
    const double scale = form.scale.value_or(s.features > 0 ? 1 / std::sqrt(s.features) : 1);
    return mismatch(out, defined(s, q, k, v, {form.causal, scale}), {.absolute = form.type == f16 ? 1e-3 : 8e-3});
  }

  // `rule` says what `options` mean.
  void check(const Shape& s, ops::AttentionOptions options, Rule rule, const std::optional<Params>& params = {}) {
    const Sizes rows{s.batch, s.heads, s.queries}, q_shape{s.batch, s.heads, s.queries, s.features},
        k_shape{s.batch, s.kv_heads, s.keys, s.features};
    const Numbers q = numbers(q_shape, 16, 0.125), k = numbers(k_shape, 16, 0.125), v = numbers(k_shape, 8, 0.125);
    const TensorView out = blank(f32, q_shape), lse = blank(f32, rows);
    options.scale = rule.scale = 0.25;
    options.causal = rule.causal;
    options.lse = lse;
    options.call = {.device = device(), .params = params};
    if (!rule.sinks.empty()) options.sinks = holding(f32, {s.heads}, rule.sinks);
    ops::attention(holding(f16, q_shape, q), holding(f16, k_shape, k), holding(f16, k_shape, v), out, options);
    Numbers wanted_lse;
    EXPECT_EQ(mismatch(out, defined(s, q, k, v, rule, &wanted_lse), {.absolute = 2e-3}), "");
    EXPECT_EQ(mismatch(lse, wanted_lse, {4e-3, 1e-6}), "");
  }
};

TEST_P(Attention, TakesAWindowACapAndSinks) {
  for (const Shape& s : {Shape{1, 4, 2, 150, 330, 32}, {2, 6, 2, 1, 1500, 32}, {1, 6, 1, 3, 200, 32}}) {
    const auto capped = [&](double score, std::int64_t row, std::int64_t key) {
      return key > s.keys - s.queries + row % s.queries - 600 / s.heads ? 3 * std::tanh(score / 3) : -infinity;
    };
    Numbers sinks = numbers({s.heads}, 5);
    sinks[0] = -infinity;
    check(s, {.window = 600 / s.heads, .soft_cap = 3}, {.causal = s.queries != 3, .change = capped, .sinks = sinks});
  }
}

TEST_P(Attention, AddsABiasOfAnySize) {
  const Shape s{2, 2, 1, 20, 150, 32};
  Numbers bias = numbers({s.queries, s.keys}, 2);
  std::ranges::replace(bias, 2, -infinity);
  std::fill_n(bias.begin(), s.keys, -infinity);
  std::fill_n(bias.begin() + s.keys, s.keys, -0x1.fep127);  // which hides nothing
  const TensorView view = holding(bf16, {s.queries, s.keys}, bias, 2).broadcast(0, s.heads).broadcast(0, s.batch);
  const auto added = [&](double score, std::int64_t row, std::int64_t key) {
    return score + bias[row % s.queries * s.keys + key];
  };
  for (const int parts : {1, 2}) check(s, {.bias = view}, {.change = added}, Params{{"splits", parts}});
}

TEST_P(Attention, TakesTheUsersScoreAndMask) {
  const Shape s{2, 2, 1, 300, 300, 32};
  Numbers documents(s.keys);
  for (int at = 0; at < s.keys; ++at) documents[at] = int{at >= 5} + int{at >= 256};
  const ops::Hook same = [](ops::Query query, ops::Key key, Tensor document) {
    return document(query) == document(key);
  };
  const auto rule = [&](double score, std::int64_t row, std::int64_t key) {
    const std::int64_t batch = row / s.queries / s.heads;
    return documents[row % s.queries] == documents[key] ? std::abs(score) + static_cast<double>(batch) : -infinity;
  };
  check(s,
        {.score = [](Value score, ops::Batch batch) { return abs(score) + batch; },
         .mask = same(holding(i32, {s.keys}, documents))},
        {.causal = true, .change = rule});
}

// A weight of zero would not cancel these values.
TEST_P(Attention, ReadsNoTileThatIsHidden) {
  const Sizes q_shape{1, 1, 2, 32}, k_shape{1, 1, 768, 32};
  Numbers v(count_of(k_shape), 1);
  std::fill_n(v.begin(), 512 * 32, infinity);
  for (ops::AttentionOptions options :
       {ops::AttentionOptions{.window = 200}, {.mask = [](ops::Key key) { return key > 600; }}}) {
    const TensorView out = blank(f16, q_shape);
    options.call = here();
    ops::attention(blank(f16, q_shape), blank(f16, k_shape), holding(f16, k_shape, v), out, options);
    EXPECT_EQ(mismatch(out, Numbers(64, 1)), "");
  }
}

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
      const Params parts = {{"splits", causal ? 1 : 3}};
      ops::attention(holding(type, q_shape, q), holding(type, k_shape, k), holding(type, k_shape, v), out,
                     {.causal = causal, .call = {.device = device(), .params = parts}});
      EXPECT_EQ(mismatch(out, defined(s, q, k, v, {causal, 0.125}), {.absolute = 1e-5}), "") << key;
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
  const Array three = tensor({1, 3, 5, 40}), wide = tensor({1, 1, 1, 584});
  EXPECT_THAT(refusal(q, three, three, out), HasSubstr("has 3 heads, which do not divide the 4 of 'q'"));
  EXPECT_THAT(refusal(wide, wide, wide, tensor(wide.extents())), HasSubstr("has 584 features, but the limit is 576"));
  EXPECT_THAT(refusal(q, k, k, q), HasSubstr("'out' of attention is written, but overlaps 'q'"));
  EXPECT_THAT(refusal(q, k, k, out, {.scale = infinity}), HasSubstr("'scale' of attention must be finite"));
  EXPECT_THAT(refusal(q, k, k, out, {.call = {.params = Params{{"block_d", 32}}}}), HasSubstr("'block_d' is 32"));
}

}  // namespace
}  // namespace kiln::testing_host

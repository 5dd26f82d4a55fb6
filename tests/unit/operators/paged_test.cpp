// paged_attention against the definition in f64. Whatever no sequence uses holds NaN, or a bad number.
#include <kiln/ops/attention.h>

#include <limits>

#include "tests/support/each_device.h"
#include "tests/unit/operators/attention_definition.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Sequence {
  int queries, keys;
};
using Sequences = std::vector<Sequence>;
const Sequences decoding = {{1, 1}, {1, 300}, {1, 0}, {1, 33}}, mixed = {{1, 90}, {70, 70}, {0, 20}, {5, 200}, {4, 2}};

struct Form {
  int page = 16, heads = 4, kv_heads = 2, features = 32, results = features;
  DType type = f16, cache = type;
  bool causal = true, latent = false, sinks = false, hooks = false;
  std::optional<int> window;
  std::optional<double> soft_cap;
  int spare_queries = 0;  // after the last sequence's
  std::optional<Params> params;
};

class Paged : public OnEachDevice {
 protected:
  void check(const Sequences& sequences, const Form& f) {
    const int count = static_cast<int>(sequences.size());
    int width = 1, used = 0;
    Numbers lengths, starts = {0};
    for (const auto [queries, keys] : sequences) {
      width = max(width, ceil_div(keys, f.page) + 1);
      used += ceil_div(keys, f.page);
      lengths.push_back(keys);
      starts.push_back(starts.back() + queries);
    }
    const Sizes k_shape = {used + 1, f.page, f.kv_heads, f.features},
                v_shape = {used + 1, f.page, f.kv_heads, f.results};
    Numbers k = numbers(k_shape, 8, 0.25), v = f.latent ? k : numbers(v_shape, 8, 0.125), pages(count * width, -1);
    const int v_pitch = f.latent ? f.features : f.results;
    // Page 0 is nobody's, and those before a window are given back.
    const auto spoil = [&](int page, int first_slot) {
      std::fill(k.begin() + (page * f.page + first_slot) * f.kv_heads * f.features,
                k.begin() + (page + 1) * f.page * f.kv_heads * f.features, not_a_number);
      std::fill(v.begin() + (page * f.page + first_slot) * f.kv_heads * v_pitch,
                v.begin() + (page + 1) * f.page * f.kv_heads * v_pitch, not_a_number);
    };
    spoil(0, 0);
    for (int b = 0, next = used; b < count; ++b) {
      const auto [queries, keys] = sequences[b];
      for (int at = 0; at < width; ++at) {
        const int page = at * f.page < keys ? next-- : at % 2 - 1;
        pages[b * width + at] = page;
        if (page > 0)
          spoil(page,
                f.window && (at + 1) * f.page <= keys - queries - *f.window + 1 ? 0 : min(keys - at * f.page, f.page));
      }
    }

    const int total = static_cast<int>(starts.back()) + f.spare_queries;
    const Numbers q = numbers({total, f.heads, f.features}, 8, 0.25), sinks = numbers({f.heads}, 4),
                  limits = numbers({count}, 2);
    const double k_scale = f.cache == e4m3 ? 0.5 : 1, v_scale = f.cache == e4m3 ? 3 : 1;
    Numbers out(total * f.heads * f.results, 96), lse(total * f.heads, 96);
    for (int b = 0, row = 0; b < count; ++b) {
      for (int at = 0; at < sequences[b].queries * f.heads; ++at, ++row) {
        const int head = at % f.heads, position = sequences[b].keys - sequences[b].queries + at / f.heads;
        const auto slot = [&](std::int64_t key) {
          const auto page = static_cast<std::int64_t>(pages[b * width + key / f.page]);
          return (page * f.page + key % f.page) * f.kv_heads + head / (f.heads / f.kv_heads);
        };
        const Attended made = attend(
            std::span(q).subspan(row * f.features, f.features), sequences[b].keys, f.results,
            f.sinks ? sinks[head] : -infinity, [&](std::int64_t key) { return &k[slot(key) * f.features]; },
            [&](std::int64_t key) { return &v[slot(key) * v_pitch]; },
            [&](double product, std::int64_t key) {
              double score = product * k_scale / std::sqrt(f.features);
              if (f.soft_cap) score = *f.soft_cap * std::tanh(score / *f.soft_cap);
              if (f.hooks) score += (head - position) / 64.0;
              const bool is_masked = f.hooks && key / 70 % 3 == limits[b] && head > 0;
              return (f.causal && key > position) || (f.window && key <= position - *f.window) || is_masked ? -infinity
                                                                                                            : score;
            });
        std::ranges::transform(made.out, out.begin() + row * f.results, [&](double value) { return value * v_scale; });
        lse[row] = made.lse;
      }
    }

    const TensorView keys = holding(f.cache, k_shape, k), got = blank(f.type, {total, f.heads, f.results});
    ops::PagedAttentionOptions options = {.causal = f.causal,
                                          .k_scale = k_scale,
                                          .v_scale = v_scale,
                                          .window = f.window,
                                          .soft_cap = f.soft_cap,
                                          .lse = blank(f32, {total, f.heads}),
                                          .call = {.device = device(), .params = f.params}};
    if (std::ranges::any_of(sequences, [](Sequence one) { return one.queries != 1; }))
      options.q_starts = holding(i32, {count + 1}, starts);
    if (f.sinks) options.sinks = holding(f32, {f.heads}, sinks);
    if (f.hooks) {
      options.score = [](Value score, ops::Head head, ops::Query query) { return score + (head - query) / 64.0; };
      options.mask = ops::Hook([](ops::Batch b, ops::Head head, ops::Key key, Tensor limit) {
        return key / 70 % 3 != limit(b) || head == 0;
      })(holding(i32, {count}, limits));
    }
    ops::paged_attention(holding(f.type, {total, f.heads, f.features}, q), keys,
                         f.latent ? keys.sliced(3, 0, f.results) : holding(f.cache, v_shape, v), got,
                         holding(i32, {count, width}, pages), holding(i32, {count}, lengths), options);
    EXPECT_EQ(mismatch(got, out, {.absolute = v_scale * (f.type == f16 ? 2e-3 : 1.6e-2)}), "") << "pages of " << f.page;
    EXPECT_EQ(mismatch(options.lse.value(), lse, {.absolute = 4e-3}), "") << "pages of " << f.page;
  }
};

TEST_P(Paged, TakesPagesOfAnySize) {
  check(decoding, {.page = 16, .sinks = true});
  check(decoding, {.page = 3, .window = 40});
  check(mixed, {.page = 48, .heads = 3, .kv_heads = 1, .causal = false});
  check(mixed, {.page = 256, .window = 9});
}

TEST_P(Paged, ServesAMixedBatchWithEveryOption) {
  const Params parts = {{"splits", 3}};
  check(mixed,
        {.heads = 7, .kv_heads = 1, .type = bf16, .sinks = true, .window = 37, .soft_cap = 2, .spare_queries = 3});
  check(mixed, {.cache = e4m3, .sinks = true, .spare_queries = 3, .params = parts});
  check(mixed, {.hooks = true});
  check(decoding, {.hooks = true, .params = parts});
}

TEST_P(Paged, ReadsALatentCacheOnce) {
  check({{1, 100}, {1, 7}}, {.page = 64, .heads = 16, .kv_heads = 1, .features = 576, .results = 512, .latent = true});
  check({{2, 70}}, {.heads = 12, .kv_heads = 1, .features = 576, .results = 512, .latent = true});
}

TEST_P(Paged, TakesEmptySizes) {
  check({}, {});
  check({{0, 5}}, {});
}

// On a GPU each tile and each way to deal blocks meets this batch.
TEST_P(Paged, GivesASequenceTheSameBitsInAnyBatch) {
  const int others = device().memory() == Memory::gpu ? 900 : 40, total = others + 1;
  const TensorView q = holding(f16, {total, 8, 64}, numbers({total, 8, 64}, 99, 0.02));
  const TensorView cache = holding(f16, {60, 16, 2, 64}, numbers({60, 16, 2, 64}, 99, 0.02));
  Numbers pages(120);
  for (int at = 0; at < 120; ++at) pages[at] = at * 7 % 60;
  const TensorView table = holding(i32, {2, 60}, pages),
                   lengths = holding(i32, {2}, {700, static_cast<double>(others)});
  const TensorView alone = blank(f32, {1, 8, 64}), among = blank(f32, {total, 8, 64});
  ops::paged_attention(q.sliced(0, 0, 1), cache, cache, alone, table.sliced(0, 0, 1).sliced(1, 0, 44),
                       lengths.sliced(0, 0, 1), {.batch_invariant = true, .call = here()});
  ops::paged_attention(
      q, cache, cache, among, table, lengths,
      {.q_starts = holding(i32, {3}, {0, 1, static_cast<double>(total)}), .batch_invariant = true, .call = here()});
  EXPECT_EQ(device().read(alone), device().read(among.sliced(0, 0, 1)));
}

TEST_P(Paged, ReadsABadPageAsZeros) {
  const TensorView ones = holding(f16, {1, 16, 1, 32}, Numbers(512, 1)), out = blank(f32, {1, 1, 32});
  ops::paged_attention(holding(f16, {1, 1, 32}, Numbers(32, 0)), ones, ones, out,
                       holding(i32, {1, 4}, {0, -1, 1, 2'000'000'000}), holding(i32, {1}, {64}), {.call = here()});
  EXPECT_EQ(mismatch(out, Numbers(32, 0.25)), "");
}

KILN_ON_EACH_DEVICE(Paged);

TEST(PagedArguments, AreRefusedByName) {
  const Device device = Device::reference();
  const Array q = device.array(f16, {3, 4, 32}), k = device.array(f16, {5, 16, 2, 32}),
              out = device.array(f16, {3, 4, 32});
  const Array pages = device.array(i32, {3, 200}), lengths = device.array(i32, {3});
  const auto refusal = [&](const TensorView& results, const TensorView& table, const TensorView& counts,
                           ops::PagedAttentionOptions options = {}) {
    options.call.device = device;
    return error_of([&] { ops::paged_attention(q, k, k, results, table, counts, options); });
  };
  EXPECT_THAT(refusal(out, pages.sliced(0, 0, 2), lengths.sliced(0, 0, 2)),
              HasSubstr("has 3 queries, but 'pages' has 2"));
  EXPECT_THAT(refusal(out, pages, device.array(i64, {3})), HasSubstr("'kv_lengths' of paged_attention must be i32"));
  EXPECT_THAT(refusal(out, pages, lengths, {.q_starts = lengths}), HasSubstr("(B + 1) = (4)"));
  EXPECT_THAT(refusal(out, pages, lengths, {.window = 0}), HasSubstr("'window' of paged_attention must be at least 1"));
  EXPECT_THAT(refusal(out, pages, lengths, {.soft_cap = -1}),
              HasSubstr("'soft_cap' of paged_attention must be positive"));
  EXPECT_THAT(refusal(out, pages, lengths, {.sinks = device.array(f32, {2})}), HasSubstr("(H) = (4)"));
  EXPECT_THAT(refusal(q, pages, lengths, {.call = {.params = Params{{"splits", 2}}}}),
              HasSubstr("'out' of paged_attention is written, but overlaps 'q'"));
}

TEST(PagedPlans, SplitKeysWheneverSmsWouldIdle) {
  const Device device = Device::emulator({.sm_count = 132});
  const auto parts = [&](std::int64_t sequences, std::int64_t keys, bool batch_invariant = false) {
    const auto unreal = [](std::uintptr_t number, DType type, const Sizes& shape) {
      return TensorView(reinterpret_cast<void*>(number << 44), type, shape, Memory::host);
    };
    const TensorView cache = unreal(1, f16, {9999, 16, 8, 64});
    ops::Plan plan;
    ops::paged_attention(unreal(2, f16, {sequences, 32, 64}), cache, cache, unreal(3, f16, {sequences, 32, 64}),
                         unreal(4, i32, {sequences, keys / 16}), unreal(5, i32, {sequences}),
                         {.batch_invariant = batch_invariant,
                          .call = {.device = device, .action = ops::Action::inspect, .plan = &plan}});
    const TensorView& merged = plan.launches.back().arguments.front().view();
    return plan.kernels.size() == 1 ? 1 : merged.extent(0);
  };
  EXPECT_EQ(parts(1, 4096), 32);
  EXPECT_EQ(parts(1, 1088), 9);
  EXPECT_EQ(parts(1, 240), 1);
  EXPECT_EQ(parts(64, 2048), 1);
  EXPECT_GT(parts(64, 1 << 17), 1);  // one of them may be that long
  EXPECT_EQ(parts(1, 4096, /*batch_invariant=*/true), 1);
}

}  // namespace
}  // namespace kiln::testing_host

// `attention` and `paged_attention`: their operands, and their entries in the catalogue.
#include <fmt/format.h>
#include <kiln/ops/attention.h>
#include <kiln/ops/define/registration.h>

#include <vector>

#include "attention/launch.h"
#include "attention/tiles.h"

namespace kiln::ops {
namespace {

using Role = OperandSpec::Role;

void check_lse(const Checks& check, const std::optional<TensorView>& lse, const Sizes& shape, const char* meaning) {
  if (!lse) return;
  check.type("lse", *lse, {f32});
  check.shape("lse", *lse, shape, meaning);
}

Params choices_for(const Machine& machine, const AttentionProblem& problem, int splits) {
  Params params = attention_tiles(machine, problem).params();
  params.set({"splits", splits});
  return params;
}

std::vector<Description> contiguous_configurations(const Machine& machine) {
  const auto entry = [&](DType type, int features, bool causal, int sequences, int queries, int alignment) {
    const auto operand = [&](const char* name, int heads, int length, Role role = Role::input) {
      return OperandSpec{
          .name = name, .type = type, .sample = {2, heads, length, features}, .role = role, .alignment = alignment};
    };
    const int sample = queries > 2 ? 70 : 2, heads = queries > 2 ? 2 : 6;
    const AttentionProblem problem = {sequences, 1, heads / 2, queries, 0, features, features};
    return Description{{operand("q", heads, sample), operand("k", 2, 135), operand("v", 2, 135),
                        operand("out", heads, sample, Role::output)},
                       {{"causal", causal}},
                       choices_for(machine, problem, queries > 2 ? 1 : 2)};
  };
  return {entry(f16, 128, false, machine.sms, 128, 16), entry(bf16, 64, true, machine.sms, 128, 16),
          entry(f16, 30, true, 1, 128, 4), entry(bf16, 128, true, 1, 2, 16)};
}

std::vector<Description> paged_configurations(const Machine& machine) {
  const auto entry = [&](DType type, DType cache, int page, bool ragged) {
    constexpr int sequences = 3, kv_heads = 2, group = 4, features = 128, keys = 160;
    const int queries = ragged ? 70 : sequences;
    const Sizes rows = {queries, kv_heads * group, features}, slots = {keys / page + 1, page, kv_heads, features};
    AttentionProblem problem = {sequences, kv_heads,         group, ragged ? 1 << 20 : 1, keys, features,
                                features,  bit_width(cache), page};
    problem.ragged = ragged;
    Description made = {{{"q", type, rows},
                         {"k", cache, slots},
                         {"v", cache, slots},
                         {"out", type, rows, Role::output},
                         {"pages", i32, {sequences, keys / page}, Role::pages, 1, 4},
                         {"kv_lengths", i32, {sequences}, Role::lengths, 0, 4}},
                        {},
                        choices_for(machine, problem, ragged ? 1 : 2)};
    if (ragged) made.operands.push_back({"q_starts", i32, {sequences + 1}, Role::starts, 0, 4});
    return made;
  };
  return {entry(bf16, bf16, 16, false), entry(f16, f16, 16, true), entry(f16, e4m3, 32, false)};
}

}  // namespace

void attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
               const AttentionOptions& options) {
  constexpr Checks check("attention");
  check.rank("q", q, {4});
  check.rank("k", k, {4});
  check.rank("v", v, {4});
  check.type("q", q, {f16, bf16});
  check.same_type("k", k, "q", q);
  check.same_type("v", v, "q", q);
  check.type("out", out, {q.dtype(), f32});
  const std::int64_t batch = q.extent(0), heads = q.extent(1), queries = q.extent(2), keys = k.extent(2);
  check.shape("k", k, {batch, k.extent(1), keys, q.extent(3)}, "(B, G, N, D)");
  check.shape("v", v, {batch, k.extent(1), keys, v.extent(3)}, "(B, G, N, E)");
  check.shape("out", out, {batch, heads, queries, v.extent(3)}, "(B, H, M, E)");
  check_lse(check, options.lse, {batch, heads, queries}, "(B, H, M)");
  if (options.bias) {
    check.type("bias", *options.bias, {f16, bf16, f32});
    check.shape("bias", *options.bias, {batch, heads, queries, keys}, "(B, H, M, N)");
  }
  launch_attention({"attention", q, out, options.lse, k, v, options.bias}, options);
}

void paged_attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
                     const TensorView& pages, const TensorView& kv_lengths, const PagedAttentionOptions& options) {
  constexpr Checks check("paged_attention");
  check.rank("q", q, {3});
  check.rank("k", k, {4});
  check.rank("v", v, {4});
  check.rank("pages", pages, {2});
  check.type("q", q, {f16, bf16});
  check.type("k", k, {q.dtype(), e4m3});
  check.same_type("v", v, "k", k);
  check.type("out", out, {q.dtype(), f32});
  check.type("pages", pages, {i32});
  check.type("kv_lengths", kv_lengths, {i32});
  const std::int64_t sequences = pages.extent(0), queries = q.extent(0), heads = q.extent(1), slots = k.extent(1);
  check.shape("k", k, {k.extent(0), slots, k.extent(2), q.extent(2)}, "(P, S, G, D)");
  check.shape("v", v, {k.extent(0), slots, k.extent(2), v.extent(3)}, "(P, S, G, E)");
  check.shape("out", out, {queries, heads, v.extent(3)}, "(T, H, E)");
  check.shape("kv_lengths", kv_lengths, {sequences}, "(B)");
  check_lse(check, options.lse, {queries, heads}, "(T, H)");
  if (slots < 1 || slots > 1 << 30)
    check.refuse("k", fmt::format("must have from 1 to 2^30 slots in a page, but is {}", k.str()));
  if (options.q_starts) {
    check.type("q_starts", *options.q_starts, {i32});
    check.shape("q_starts", *options.q_starts, {sequences + 1}, "(B + 1)");
  } else if (queries != sequences) {
    check.refuse("q", fmt::format("has {} queries, but 'pages' has {} sequences", queries, sequences),
                 "say in 'q_starts' where each sequence's queries begin");
  }
  const auto as_batch = [&](const TensorView& rows) {
    return options.q_starts ? rows.transposed(0, 1).broadcast(0) : rows.broadcast(2);
  };
  launch_attention({"paged_attention", as_batch(q), as_batch(out),
                    options.lse ? std::optional(as_batch(*options.lse)) : std::nullopt, k, v, std::nullopt, pages,
                    kv_lengths, options.q_starts, options.k_scale, options.v_scale},
                   options);
}

namespace {

template <class Options, class Function, class... More>
Registration with_common_options(Registration::Title title, Function function, const auto& names,
                                 Configurations configurations, More... more) {
  return Registration(title, function, names, configurations, Option("causal", &Options::causal),
                      Option("scale", &Options::scale), Option("window", &Options::window),
                      Option("soft_cap", &Options::soft_cap), Option("sinks", &Options::sinks),
                      Option(written("lse"), &Options::lse), Option("batch_invariant", &Options::batch_invariant),
                      Option("score", &Options::score), Option("mask", &Options::mask), more...);
}

using Paged = PagedAttentionOptions;
const Registration contiguous = with_common_options<AttentionOptions>(
    {"attention", "`out = softmax(q k' * scale + bias) v`, for tensors of (batch, head, position, feature)."},
    attention, std::array<Name, 4>{"q", "k", "v", written("out")}, contiguous_configurations,
    Option("bias", &AttentionOptions::bias));
const Registration paged = with_common_options<Paged>(
    {"paged_attention",
     "Attention for queries of (token, head, feature), over a cache of (page, slot, head, feature)."},
    paged_attention, std::array<Name, 6>{"q", "k", "v", written("out"), "pages", "kv_lengths"}, paged_configurations,
    Option("q_starts", &Paged::q_starts), Option("k_scale", &Paged::k_scale), Option("v_scale", &Paged::v_scale));

}  // namespace
}  // namespace kiln::ops

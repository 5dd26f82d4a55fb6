#include "attention/launch.h"

#include <fmt/format.h>
#include <kiln/ops/define/launcher.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "attention/kernels.h"
#include "attention/tiles.h"

namespace kiln::ops {
namespace {

constexpr int most_features = 576, most_results = 512, widest_window = 1 << 30;

void check_features(const Checks& check, std::string_view name, const TensorView& view, int most, const char* limit) {
  if (view.extent(3) <= most) return;
  check.refuse(name, fmt::format("has {} features, but {} is {}", view.extent(3), limit, most));
}

double finite(const Checks& check, std::string_view name, double value) {
  if (!(std::abs(value) < 1e38)) check.refuse(name, fmt::format("must be finite in f32, but is {}", value));
  return value;
}

template <class Options>
AttentionProblem problem_of(const Checks& check, const AttentionCall& call, const Options& options) {
  const bool paged = call.pages.has_value();
  const std::int64_t heads = call.q.extent(1), kv_heads = call.k.extent(paged ? 2 : 1);
  if (heads != 0 && (kv_heads == 0 || heads % kv_heads != 0))
    check.refuse("k", fmt::format("has {} heads, which do not divide the {} of 'q'", kv_heads, heads));
  check_features(check, "q", call.q, most_features, "the limit");
  check_features(check, "v", call.v, most_results, "the limit");
  if (options.window && *options.window < 1)
    check.refuse("window", fmt::format("must be at least 1, but is {}", *options.window), "leave it out for none");
  if (options.soft_cap && !(*options.soft_cap > 1e-30 && *options.soft_cap < 1e30))
    check.refuse("soft_cap", fmt::format("must be positive and finite, but is {}", *options.soft_cap),
                 "leave it out for none");
  if (options.sinks) {
    check.type("sinks", *options.sinks, {f32});
    check.shape("sinks", *options.sinks, {heads}, "(H)");
  }
  const std::int64_t keys = paged ? call.pages->extent(1) * call.k.extent(1) : call.k.extent(2);
  return {.sequences = paged ? call.pages->extent(0) : call.q.extent(0),
          .kv_heads = kv_heads,
          .group = heads / max(kv_heads, 1),
          .queries = call.q.extent(2),
          .keys = options.window ? min(keys, *options.window + call.q.extent(2)) : keys,
          .features = call.q.extent(3),
          .results = call.v.extent(3),
          .cache_bits = bit_width(call.k.dtype()),
          .page = paged ? call.k.extent(1) : 0,
          .ragged = call.q_starts.has_value(),
          .shares_keys = call.v.data() == call.k.data() && call.v.strides() == call.k.strides() &&
                         call.v.memory() == call.k.memory() && call.v.extent(3) <= call.k.extent(3),
          .batch_invariant = options.batch_invariant,
          .masked = static_cast<bool>(options.mask)};
}

void append(std::vector<Arg>& arguments, std::initializer_list<std::optional<TensorView>> views) {
  for (const std::optional<TensorView>& view : views) {
    if (view) arguments.emplace_back(*view);
  }
}

// With several launches, none sees all that is read beside all that is written.
void check_apart(const Checks& check, const AttentionCall& call, const Hooks& hooks) {
  using Named = std::pair<const char*, std::optional<TensorView>>;
  for (const auto& [name, written] : {Named("out", call.out), Named("lse", call.lse)}) {
    if (!written) continue;
    for (const auto& [other, read] :
         {Named("q", call.q), Named("k", call.k), Named("v", call.v), Named("bias", call.bias),
          Named("pages", call.pages), Named("kv_lengths", call.kv_lengths)}) {
      if (read) check.disjoint(name, *written, other, *read);
    }
    for (const int hook : {0, 1}) {
      for (const TensorView& read : hooks.at(hook).tensors())
        check.disjoint(name, *written, hook == 0 ? "score" : "mask", read);
    }
  }
}

}  // namespace

template <class Options>
void launch_attention(const AttentionCall& call, const Options& options) {
  const Checks check(call.name);
  const AttentionProblem problem = problem_of(check, call, options);
  const double scale =
      finite(check, "k_scale",
             finite(check, "scale", options.scale.value_or(1 / std::sqrt(max(problem.features, 1)))) * call.k_scale);
  const std::initializer_list<Takes> indices = {Takes::batch, Takes::head, Takes::query, Takes::key};
  const Hooks hooks = {CheckedHook(check, "score", options.score, f32, 1, 1, indices),
                       CheckedHook(check, "mask", options.mask, f32, 0, 0, indices)};
  const CheckedHook& mask = hooks[1];
  const bool natural =
      call.bias || hooks[0] || (!options.soft_cap && !(scale > 0 && std::isnormal(static_cast<float>(scale))));
  const bool one_query = !problem.ragged && problem.queries == 1 && options.call.configuration == nullptr;
  const bool causal = options.causal && !one_query;

  Launcher::run(call.name, options.call, call.out, [&](Launcher& launcher) {
    if (options.batch_invariant) launcher.ignore_records();
    Settings tiles = launcher.choose(attention_tiles(launcher.machine(), problem),
                                     {call.q, call.k, call.v, call.out, options.causal});
    check_features(check, "q", call.q, tiles["block_d"], "'block_d'");
    check_features(check, "v", call.v, tiles["block_e"], "'block_e'");
    const int pack = std::gcd(tiles.take("pack"), tiles["block_m"]);
    tiles.add({"pack", pack});
    const KeySplit split = split_keys(launcher.machine(), problem, tiles);
    tiles.take("splits");
    const bool shares_keys = problem.shares_keys && tiles["block_e"] <= tiles["block_d"];

    const Settings place = {{"in", call.q.dtype()},
                            {"cache", call.k.dtype()},
                            {"page", static_cast<int>(problem.page)},
                            {"ragged", problem.ragged},
                            {"one_query", one_query},
                            {"causal", causal},
                            {"windowed", options.window.has_value()},
                            {"whole_packs", problem.group % pack == 0}};
    std::vector<Arg> arguments = {call.q, call.k};
    append(arguments, {call.pages, call.kv_lengths, call.q_starts});
    arguments.emplace_back(min(options.window.value_or(0), widest_window));

    const Settings results = {
        {"out", call.out.dtype()}, {"has_lse", call.lse.has_value()}, {"has_sinks", options.sinks.has_value()}};
    const auto add_results = [&](std::vector<Arg>& list) {
      append(list, {call.out, call.lse, options.sinks});
      list.emplace_back(finite(check, "v_scale", call.v_scale));
    };
    Settings form = place + tiles +
                    Settings{{"shares_keys", shares_keys},
                             {"capped", options.soft_cap.has_value()},
                             {"natural", natural},
                             {"split", split.parts > 1},
                             {"has_bias", call.bias.has_value()}};
    if (call.bias) form.add({"bias", call.bias->dtype()});

    std::vector<Arg> listing;
    std::optional<TensorView> visits;
    if (mask) {
      const std::int64_t batches = call.q.extent(0), heads = problem.kv_heads * ceil_div(problem.group, pack);
      const std::int64_t down = problem.query_tiles(tiles["block_m"] / pack);
      const std::int64_t room = ceil_div(problem.keys, tiles["block_n"]) + 3;
      const bool by_batch = problem.page > 0 || mask.count(Takes::batch) > 0, by_head = mask.count(Takes::head) > 0;
      const TensorView lists = launcher.temporary(i32, {by_batch ? batches : 1, by_head ? heads : 1, down, room});
      (listing = arguments).emplace_back(lists);
      visits = lists.restrided({batches, heads, down, room},
                               {by_batch ? lists.stride(0) : 0, by_head ? lists.stride(1) : 0, room, 1});
    }
    append(arguments, {shares_keys ? std::nullopt : std::optional(call.v), call.bias, visits});
    arguments.insert(arguments.end(), {scale, options.soft_cap.value_or(0)});

    std::vector<Arg> merging;
    const Settings merge =
        results + Settings{{"natural", natural},
                           {"ragged", problem.ragged},
                           {"parts", static_cast<int>(std::bit_ceil(static_cast<unsigned>(split.parts)))}};
    if (split.parts > 1) {
      const Sizes rows = {split.parts, call.q.extent(0), call.q.extent(1), call.q.extent(2)};
      Sizes padded = rows;
      padded.push_back(ceil_div(problem.results, 4) * 4);
      merging = {launcher.temporary(f32, padded).sliced(-1, 0, problem.results), launcher.temporary(f32, rows),
                 launcher.temporary(f32, rows)};
      arguments.emplace_back(split.least_trips);
      arguments.insert(arguments.end(), merging.begin(), merging.end());
      append(merging, {call.q_starts});
      add_results(merging);
      check_apart(check, call, hooks);
    } else {
      form = form + results;
      add_results(arguments);
    }

    if (mask) {
      const Settings tile = {{"block_m", tiles["block_m"]}, {"block_n", tiles["block_n"]}, {"pack", pack}};
      launcher.launch(survey_kernel, place + tile, listing, {CheckedHook(), mask});
      const TensorView& lists = listing.back().view();
      launcher.launch(shorten_kernel, {},
                      {lists.restrided({lists.size() / lists.extent(3), lists.extent(3)}, {lists.extent(3), 1})});
    }
    launcher.launch(attention_kernel, form, arguments, hooks);
    if (split.parts > 1) launcher.launch(merge_kernel, merge, merging);
  });
}

template void launch_attention(const AttentionCall&, const AttentionOptions&);
template void launch_attention(const AttentionCall&, const PagedAttentionOptions&);

}  // namespace kiln::ops

// Checks a call of attention and chooses its tiles.
#include <fmt/format.h>
#include <kiln/ops/attention.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "attention/kernel.h"

namespace kiln::ops {
namespace {

constexpr Checks check("attention");
constexpr int most_features = 256;

int tile_width(std::int64_t features) { return static_cast<int>(max(ceil_div(features, 32), 1) * 32); }

// `heads` counts those of all batches.
Settings tiles_for(const Machine& machine, std::int64_t heads, std::int64_t queries, int block_d, int block_e) {
  // Each warp has 16 queries, and holds their scores, weights and results in registers.
  const bool is_wide = block_e > 128;
  const bool fills_machine = queries > 64 && heads * ceil_div(queries, 128) * 2 > machine.sms;
  int block_m = fills_machine && (machine.has_wgmma || (machine.version >= 80 && !is_wide)) ? 128 : 64;
  // With few features the exponentials take as long as the gemms, and a third warpgroup keeps both units busy.
  const bool suits_three = ceil_div(queries, 192) * 192 * 10 <= ceil_div(queries, 128) * 128 * 11;
  if (machine.has_wgmma && block_e <= 64 && suits_three && heads * ceil_div(queries, 192) > machine.sms) block_m = 192;
  int block_n = (machine.has_wgmma ? 128 : 64) / (is_wide ? 2 : 1);

  const int slots = machine.version >= 80 ? 2 : 1,
            other_bytes = machine.version == 75 || machine.has_wgmma ? 9 << 10 : 0;
  const auto bytes = [&] { return 2 * (block_m * block_d + slots * block_n * (block_d + block_e)) + other_bytes; };
  while (block_n > 16 && bytes() > machine.shared_per_block) block_n /= 2;
  return {{"block_m", block_m}, {"block_n", block_n}, {"block_d", block_d},
          {"block_e", block_e}, {"stages", 2},        {"threads", 2 * block_m}};
}

// (B, H, 1, D) as (B, G, H / G, D).
TensorView heads_as_queries(const TensorView& view, std::int64_t kv_heads) {
  const std::int64_t group = view.extent(1) / kv_heads;
  return view.restrided({view.extent(0), kv_heads, group, view.extent(3)},
                        {view.stride(0), group * view.stride(1), view.stride(1), view.stride(3)});
}

void check_features(std::string_view name, const TensorView& view, int most, const char* limit) {
  if (view.extent(3) <= most) return;
  check.refuse(name, fmt::format("has {} features, but {} is {}", view.extent(3), limit, most));
}

void check_operands(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out) {
  check.rank("q", q, {4});
  check.rank("k", k, {4});
  check.rank("v", v, {4});
  check.type("q", q, {f16, bf16});
  check.same_type("k", k, "q", q);
  check.same_type("v", v, "q", q);
  check.type("out", out, {q.dtype(), f32});
  const std::int64_t batch = q.extent(0), heads = q.extent(1), kv_heads = k.extent(1), keys = k.extent(2);
  check.shape("k", k, {batch, kv_heads, keys, q.extent(3)}, "(B, G, N, D)");
  check.shape("v", v, {batch, kv_heads, keys, v.extent(3)}, "(B, G, N, E)");
  check.shape("out", out, {batch, heads, q.extent(2), v.extent(3)}, "(B, H, M, E)");
  if (heads != 0 && (kv_heads == 0 || heads % kv_heads != 0)) {
    check.refuse("k", fmt::format("has {} heads, which do not divide the {} of 'q'", kv_heads, heads));
  }
  check_features("q", q, most_features, "the limit");
  check_features("v", v, most_features, "the limit");
}

std::vector<Description> configurations(const Machine& machine) {
  const auto entry = [&](DType type, int features, bool causal, int heads_to_choose_by, int alignment) {
    const auto operand = [&](const char* name, int heads, int length) {
      return OperandSpec{.name = name, .type = type, .sample = {2, heads, length, features}, .alignment = alignment};
    };
    OperandSpec out = operand("out", 2, 70);
    out.role = OperandSpec::Role::output;
    const int width = tile_width(features);
    return Description{{operand("q", 2, 70), operand("k", 2, 135), operand("v", 2, 135), out},
                       {{"causal", causal}},
                       tiles_for(machine, heads_to_choose_by, 128, width, width).params()};
  };
  return {entry(f16, 128, false, machine.sms, 16), entry(bf16, 64, true, machine.sms, 16), entry(f16, 30, true, 1, 4)};
}

}  // namespace

void attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
               const AttentionOptions& options) {
  check_operands(q, k, v, out);
  // A lone query sees every key, so the heads that share keys can be the queries of one head, and read them once.
  if (q.extent(2) == 1 && q.extent(1) > k.extent(1) && options.call.configuration == nullptr) {
    return attention(heads_as_queries(q, k.extent(1)), k, v, heads_as_queries(out, k.extent(1)),
                     {/*causal=*/false, options.scale, options.call});
  }
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(max(q.extent(3), 1))));
  if (!(std::abs(scale) < 1e38)) check.refuse("scale", fmt::format("must be finite in f32, but is {}", scale));

  Launcher::run("attention", options.call, out, [&](Launcher& launcher) {
    const Settings tiles = launcher.choose(tiles_for(launcher.machine(), q.extent(0) * q.extent(1), q.extent(2),
                                                     tile_width(q.extent(3)), tile_width(v.extent(3))),
                                           {q, k, v, out, options.causal});
    check_features("q", q, tiles["block_d"], "'block_d'");
    check_features("v", v, tiles["block_e"], "'block_e'");
    const Settings form{{"in", q.dtype()},
                        {"out", out.dtype()},
                        {"causal", options.causal},
                        {"positive_scale", std::isnormal(static_cast<float>(scale)) && scale > 0}};
    launcher.launch(attention_kernel, form + tiles, {q, k, v, out, scale});
  });
}

const Registration registration("attention", attention, {"q", "k", "v", written("out")}, configurations,
                                Option("causal", &AttentionOptions::causal), Option("scale", &AttentionOptions::scale));

}  // namespace kiln::ops

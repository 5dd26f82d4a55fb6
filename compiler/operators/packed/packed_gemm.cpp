// `ops::packed_gemm`: its checks and its launches.
#include <fmt/format.h>
#include <kiln/ops/define/registration.h>

#include <vector>

#include "gemm/epilogue.h"
#include "packed/kernels.h"
#include "packed/order.h"
#include "packed/tiles.h"

namespace kiln::ops {
namespace {

constexpr Checks check("packed_gemm");

void multiply_by_name(const TensorView& a, const TensorView& weights, const TensorView& out, const PackedFormat& format,
                      const PackedGemmOptions& options) {
  packed_gemm(a, PackedWeights(format, weights), out, options);
}

std::vector<Description> configurations(const Machine& machine) {
  const auto entry = [&](DType a, int tokens, PackedFormat format) {
    const GemmChoice choice = choose_packed(machine, format, tokens, /*gated=*/false);
    format.k = 3 * line_depth + block_depth;
    format.n = choice.tile.n + 24;
    const int m = choice.tile.m + 3;
    Settings choices = choice.settings();
    choices.take("swap");
    return Description{{{"a", a, {m, format.k}},
                        {"weights", u8, {format.bytes()}, OperandSpec::Role::packed_weights},
                        {"out", f32, {m, format.n}, OperandSpec::Role::output}},
                       {{"format", format.str()}},
                       choices.params()};
  };
  constexpr int side = 1 << 13;
  return {entry(f16, 1, {side, side, 128, u4, f16, true}), entry(bf16, 48, {side, side, 32, u4, bf16}),
          entry(bf16, side, {side, side, 128, u4, bf16, true}), entry(f16, 16, {side, side, 16, e2m1, e4m3}),
          entry(bf16, 64, {side, side, 32, e2m1, e8m0})};
}

}  // namespace

void packed_gemm(const TensorView& a, const PackedWeights& weights, const TensorView& out,
                 const PackedGemmOptions& options) {
  const PackedFormat& format = weights.format();
  check.rank("a", a, {2});
  check.type("a", a, {f16, bf16});
  check.type("out", out, {a.dtype(), f32});
  const std::int64_t m = a.extent(0);
  check.shape("a", a, {m, format.k}, "(M, K)");
  Ending ending(check, out, options.alpha, 0, options.epilogue, 2);
  ending.fit({m, format.n}, options.bias, options.interleaved);
  check.disjoint("out", out, "weights", weights.bytes());
  const PackedParts parts(weights);

  Launcher::run("packed_gemm", options.call, out, [&](Launcher& launcher) {
    Settings choices = choose_packed(launcher.machine(), format, m, ending.is_gated()).settings();
    choices.take("swap");
    const Settings tiling = launcher.choose(choices, {a, parts.codes, parts.scales, out, int{format.has_zeros}});
    if (const int depth = tiling["block_k"]; depth != block_depth && depth % line_depth != 0)
      check.refuse("params", fmt::format("has a block_k of {}, but it must be 128 or a multiple of 256", depth));
    if (tiling["block_n"] % 2 != 0) check.refuse("params", "has an odd block_n");
    std::vector<Arg> arguments = {a, number_bits(a.dtype()), parts.codes, parts.scales};
    if (parts.rows) {
      check.disjoint("out", out, "a", a);
      arguments[0] = launcher.temporary(a.dtype(), a.extents());
      launcher.launch(reorder_kernel, {{"a", a.dtype()}}, {a, *parts.rows, arguments[0]});
    }
    if (parts.zeros) arguments.emplace_back(*parts.zeros);
    ending.add_arguments(arguments, out);
    const int gate_run = !ending.is_gated() ? 0 : options.interleaved ? 1 : tiling["block_n"] / 2;
    const Settings form = {{"a", a.dtype()}, {"swap", true}, {"gate_run", gate_run}};
    launcher.launch(packed_gemm_kernel, form + settings_of(format) + ending.settings() + tiling, arguments,
                    ending.hooks);
  });
}

template <>
struct Passed<PackedFormat> {
  static constexpr auto kind = Parameter::Kind::word;
  static PackedFormat read(const Given& given) { return PackedFormat::parse(given.text()); }
};

using Options = PackedGemmOptions;
const Registration registration({"packed_gemm", "`out = alpha * a @ weights + bias`, for packed 4-bit weights."},
                                multiply_by_name, {"a", "weights", written("out"), "format"}, configurations,
                                Option("alpha", &Options::alpha), Option("bias", &Options::bias),
                                Option("epilogue", &Options::epilogue), Option("interleaved", &Options::interleaved));

}  // namespace kiln::ops

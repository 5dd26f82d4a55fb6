// `ops::scaled_gemm`: its launches.
#include <kiln/arithmetic.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/scaled.h>

#include <array>
#include <utility>
#include <vector>

#include "gemm/epilogue.h"
#include "scaled/formats.h"
#include "scaled/kernels.h"
#include "scaled/tiles.h"

namespace kiln::ops {
namespace {

Settings format_of(const ScaledProblem& problem) {
  return {{"batched", problem.batched}, {"span", span_of(problem.mode)}, {"swizzled", problem.swizzled}};
}

// A lone scale stands for all lines.
std::optional<TensorView> for_each_line(const ScaledProblem& problem, const std::optional<TensorView>& scales,
                                        bool of_b) {
  if (!scales || problem.mode != ScaleMode::row || scales->extent(of_b ? -1 : -2) != 1) return scales;
  const TensorView each = scales->rank() == 2 && problem.batched ? scales->broadcast(0, problem.batch) : *scales;
  const int axis = each.rank() - (of_b ? 1 : 2);
  return each.indexed(axis, 0).broadcast(axis, of_b ? problem.n : problem.m);
}

// One operand times its scales, in the workspace. Its lines run along K, and start at multiples of 128 bytes.
TensorView expanded(Launcher& launcher, const ScaledProblem& problem, const Settings& tile, bool is_b,
                    const TensorView& values, const std::optional<TensorView>& scales) {
  if (!scales) return values;
  constexpr int line_unit = 64;
  const std::int64_t lines = is_b ? problem.n : problem.m, pitch = ceil_div(problem.k, line_unit) * line_unit;
  const TensorView by_lines =
      launcher.temporary(problem.wide(), problem.batched ? Sizes{problem.batch, lines, pitch} : Sizes{lines, pitch})
          .sliced(-1, 0, problem.k);
  const TensorView wide = is_b ? by_lines.transposed() : by_lines;
  const Settings side = {{"is_b", is_b},
                         {is_b ? "b" : "a", values.dtype()},
                         {is_b ? "b_scale" : "a_scale", scales->dtype()},
                         {"wide", wide.dtype()},
                         {"along_k", is_b ? problem.b_along_k : problem.a_along_k}};
  launcher.launch(expand_kernel, format_of(problem) + side + tile, {values, *scales, wide});
  return wide;
}

}  // namespace

void scaled_gemm(const TensorView& a, const TensorView& b, const std::optional<TensorView>& sa,
                 const std::optional<TensorView>& sb, const TensorView& out, ScaleMode mode,
                 const ScaledGemmOptions& options) {
  const ScaledProblem problem = check_scaled(a, b, sa, sb, out, mode, options);
  constexpr Checks check("scaled_gemm");
  Ending ending(check, out, options.alpha, 0, options.epilogue, 1);
  ending.fit(out.extents(), options.bias, /*interleaved=*/false);
  Launcher::run("scaled_gemm", options.call, out, [&](Launcher& launcher) {
    Settings settings = launcher.choose(choose_scaled(launcher.machine(), problem),
                                        {a, b, out, span_of(mode), int{problem.fast_accum}, int{problem.swizzled}});
    settings = settings + ending.settings();

    std::array sides = {a, b};
    std::array scales = {for_each_line(problem, sa, /*of_b=*/false), for_each_line(problem, sb, /*of_b=*/true)};
    if (problem.is_micro()) {
      const Settings tile = {{"lines", settings.take("expand_lines")}, {"depth", settings.take("expand_depth")}};
      const bool both = settings.take("expand") != 0, right = settings.take("expand_right") != 0;
      for (const bool is_b : {false, true}) {
        if (!both && (!right || is_b == (settings["swap"] != 0))) continue;
        sides.at(is_b) =
            expanded(launcher, problem, tile, is_b, sides.at(is_b), std::exchange(scales.at(is_b), std::nullopt));
      }
    }
    std::vector<Arg> arguments = {sides[0], sides[1]};
    for (const std::optional<TensorView>& given : scales) {
      if (given) arguments.emplace_back(*given);
    }
    ending.add_arguments(arguments, out);
    settings = settings + Settings{{"a", sides[0].dtype()}, {"b", sides[1].dtype()}};
    if (!scales[0] && !scales[1]) {
      settings.take("run");
      return launcher.launch(scaled_sums_kernel, Settings{{"batched", problem.batched}} + settings, arguments,
                             ending.hooks);
    }
    settings.add(problem.is_micro() ? Setting("wide", problem.wide()) : Setting("fast_accum", problem.fast_accum));
    const Settings types = {{"a_scale", problem.a_scale}, {"b_scale", problem.b_scale}};
    launcher.launch(problem.is_micro() ? scaled_operands_kernel : scaled_sums_kernel,
                    format_of(problem) + types + settings, arguments, ending.hooks);
  });
}

template <>
struct Passed<ScaleMode> {
  static constexpr auto kind = Parameter::Kind::word;
  static ScaleMode read(const Given& given) {
    return given.is_there() ? parse_mode(given.text()) : parse_mode(std::nullopt);
  }
};

const Registration registration(
    {"scaled_gemm", "`out = alpha * (a * sa) @ (b * sb) + bias`, where `mode` is row, block128, mx32 or nv16."},
    scaled_gemm, {"a", "b", "sa", "sb", written("out"), "mode"}, scaled_configurations,
    Option("fast_accum", &ScaledGemmOptions::fast_accum), Option("swizzled", &ScaledGemmOptions::swizzled),
    Option("alpha", &ScaledGemmOptions::alpha), Option("bias", &ScaledGemmOptions::bias),
    Option("epilogue", &ScaledGemmOptions::epilogue));

}  // namespace kiln::ops

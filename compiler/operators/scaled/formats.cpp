#include "scaled/formats.h"

#include <fmt/format.h>
#include <kiln/arithmetic.h>
#include <kiln/ops/define/checks.h>

#include <algorithm>
#include <array>

#include "common/cost_model.h"
#include "scaled/kernels.h"

namespace kiln::ops {
namespace {

constexpr Checks check("scaled_gemm");

struct Format {
  std::string_view name;
  int span;
  std::array<std::string_view, 2> scale_shapes;
};

constexpr auto formats = std::to_array<Format>({{"row", whole_depth, {"(M, 1)", "(1, N)"}},
                                                {"block128", block_depth, {"(M, K / 128)", "(K / 128, N / 128)"}},
                                                {"mx32", 32, {"(M, K / 32)", "(K / 32, N)"}},
                                                {"nv16", 16, {"(M, K / 16)", "(K / 16, N)"}}});

const Format& format_of(ScaleMode mode) {
  const auto number = static_cast<std::size_t>(mode);
  if (number >= formats.size()) check.refuse("mode", fmt::format("must be a ScaleMode, but is {}", number));
  return formats[number];
}

void check_types(const char* name, const TensorView& values, const char* scales_name,
                 const std::optional<TensorView>& scales, ScaleMode mode) {
  if (!scales) {
    if (values.dtype() == f16 || values.dtype() == bf16) return;
    check.refuse(scales_name, fmt::format("is missing, so '{}' must be f16 or bf16, but it is {}", name, values.str()));
  }
  switch (mode) {
    case ScaleMode::row: check.type(name, values, {e4m3, e5m2, i8}); break;
    case ScaleMode::block128: check.type(name, values, {e4m3}); break;
    case ScaleMode::mx32: check.type(name, values, {e4m3, e5m2, e2m1}); return check.type(scales_name, *scales, {e8m0});
    case ScaleMode::nv16: check.type(name, values, {e2m1}); return check.type(scales_name, *scales, {e4m3, e8m0});
  }
  check.type(scales_name, *scales, {f32});
}

void check_scale_shape(const char* name, const std::optional<TensorView>& scales, const ScaledProblem& problem,
                       bool of_b) {
  if (!scales) return;
  const Sizes extents = problem.scale_extents(of_b);
  if (std::ranges::equal(scales->extents(), extents)) return;
  if (problem.mode == ScaleMode::row &&
      (scales->extents() == Sizes{1, 1} || (problem.batched && scales->extents() == Sizes{problem.batch, 1, 1})))
    return;
  const std::string_view plain = format_of(problem.mode).scale_shapes[of_b];
  check.shape(name, *scales, extents,
              problem.swizzled  ? "(512 for each 128 lines and 4 scales)"
              : problem.batched ? fmt::format("(batch, {}", plain.substr(1))
                                : std::string(plain));
}

}  // namespace

// An e2m1 times an e4m3 is exact in both, and f16 is the cheaper to reach. Only bf16 has the range of e8m0.
DType ScaledProblem::wide() const {
  const auto suits_f16 = [](DType values, DType scale) { return has_scales(values) ? scale == e4m3 : values == f16; };
  return suits_f16(a, a_scale) && suits_f16(b, b_scale) ? f16 : bf16;
}

Sizes ScaledProblem::scale_extents(bool of_b) const {
  const int span = span_of(mode);
  const std::int64_t lines = !of_b ? m : span == block_depth ? ceil_div(n, block_depth) : n;
  const std::int64_t along = span == whole_depth ? 1 : ceil_div(k, span);
  if (swizzled) return {batch * ceil_div(lines, atom_lines) * ceil_div(along, atom_scales) * atom_lines * atom_scales};
  Sizes extents;
  if (batched) extents.push_back(batch);
  extents.push_back(of_b ? along : lines);
  extents.push_back(of_b ? lines : along);
  return extents;
}

int span_of(ScaleMode mode) { return format_of(mode).span; }

std::string_view mode_name(ScaleMode mode) { return format_of(mode).name; }

ScaleMode parse_mode(std::optional<std::string_view> name) {
  const auto found = std::ranges::find(formats, name.value_or(""), &Format::name);
  if (found == formats.end()) {
    check.refuse("mode", fmt::format("must be row, block128, mx32 or nv16, but is {}",
                                     name ? fmt::format("'{}'", *name) : "missing"));
  }
  return static_cast<ScaleMode>(found - formats.begin());
}

ScaledProblem check_scaled(const TensorView& a, const TensorView& b, const std::optional<TensorView>& sa,
                           const std::optional<TensorView>& sb, const TensorView& out, ScaleMode mode,
                           const ScaledGemmOptions& options) {
  const std::string_view name = mode_name(mode);
  if (!sa && !sb) check.refuse("sb", "is missing, and so is 'sa'", "use gemm for operands without scales");
  check_types("a", a, "sa", sa, mode);
  check_types("b", b, "sb", sb, mode);
  check.type("out", out, {f16, bf16, f32});
  check.rank("a", a, {2, 3});
  check.rank("b", b, {a.rank()});

  const bool batched = a.rank() == 3;
  const std::int64_t m = a.extent(-2), k = a.extent(-1), n = b.extent(-1), batch = batched ? a.extent(0) : 1;
  batched ? check.shape("b", b, {batch, k, n}, "(batch, K, N)") : check.shape("b", b, {k, n}, "(K, N)");
  batched ? check.shape("out", out, {batch, m, n}, "(batch, M, N)") : check.shape("out", out, {m, n}, "(M, N)");
  const ScaledProblem problem = {mode,
                                 m,
                                 n,
                                 k,
                                 batch,
                                 batched,
                                 a.dtype(),
                                 b.dtype(),
                                 sa ? sa->dtype() : f32,
                                 sb ? sb->dtype() : f32,
                                 out.dtype(),
                                 options.fast_accum && mode == ScaleMode::row,
                                 options.swizzled,
                                 a.stride(-1) == 1,
                                 b.stride(-2) == 1,
                                 straddling_of(a, b),
                                 has_aligned_rows(a, b)};
  if (options.swizzled && !problem.is_micro())
    check.refuse("swizzled", fmt::format("needs the mode mx32 or nv16, not {}", name));
  check_scale_shape("sa", sa, problem, /*of_b=*/false);
  check_scale_shape("sb", sb, problem, /*of_b=*/true);
  return problem;
}

}  // namespace kiln::ops

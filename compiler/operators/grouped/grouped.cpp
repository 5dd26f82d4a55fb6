// `ops::grouped_gemm` and `ops::scaled_grouped_gemm`: their checks and their launch.
#include <fmt/format.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/grouped.h>

#include <vector>

#include "grouped/kernel.h"
#include "grouped/tiles.h"

namespace kiln::ops {
namespace {

GroupedProblem check_shapes(const Checks& check, const TensorView& a, const TensorView& b,
                            const std::optional<TensorView>& offs, const TensorView& out) {
  check.rank("a", a, {2, 3});
  check.rank("b", b, {2, 3});
  const GroupAxis axis = group_axis(a.rank(), b.rank());
  if (axis == GroupAxis::none && offs) {
    check.refuse("offs", "must be left out, since 'a' and 'b' both have an axis of groups");
  } else if (axis != GroupAxis::none) {
    if (!offs)
      check.refuse("offs", fmt::format("must hold each group's end, since '{}' has rank 2", a.rank() == 2 ? "a" : "b"));
    check.type("offs", *offs, {i32});
    check.rank("offs", *offs, {1});
  }
  const std::int64_t groups = a.rank() == 3 ? a.extent(0) : b.rank() == 3 ? b.extent(0) : offs->extent(0);
  const std::int64_t m = a.extent(-2), k = a.extent(-1), n = b.extent(-1);
  const auto matrices = [&](const char* name, const TensorView& view, bool each, std::int64_t rows,
                            std::int64_t columns, const char* one, const char* many) {
    each ? check.shape(name, view, {groups, rows, columns}, many) : check.shape(name, view, {rows, columns}, one);
  };
  matrices("b", b, b.rank() == 3, k, n, "(K, N)", "(G, K, N)");
  matrices("out", out, a.rank() == b.rank(), m, n, "(M, N)", "(G, M, N)");
  if (offs) check.shape("offs", *offs, {groups}, "(G)");
  check.type("out", out, {f16, bf16, f32});
  return {axis, {m, n, k, groups, a.dtype(), out.dtype(), false, a.stride(-1) == 1, b.stride(-2) == 1}};
}

void run(std::string_view name, const GroupedProblem& problem, std::vector<Arg> arguments,
         const std::optional<TensorView>& offs, const TensorView& out, const CallOptions& call) {
  const TensorView a = arguments[0].view(), b = arguments[1].view();
  const Settings form = {{"a", a.dtype()},
                         {"b", b.dtype()},
                         {"out", out.dtype()},
                         {"a_rank", a.rank()},
                         {"b_rank", b.rank()},
                         {"scaled", arguments.size() > 2},
                         {"fast_accum", problem.fast_accum}};
  if (offs) arguments.emplace_back(*offs);
  arguments.emplace_back(out);
  Launcher::run(name, call, out, [&](Launcher& launcher) {
    const Settings tiles =
        launcher.choose(choose_grouped(launcher.machine(), problem), {a, b, out, int{problem.fast_accum}});
    launcher.launch(grouped_kernel, form + tiles, arguments);
  });
}

}  // namespace

void grouped_gemm(const TensorView& a, const TensorView& b, const std::optional<TensorView>& offs,
                  const TensorView& out, const GroupedGemmOptions& options) {
  constexpr Checks check("grouped_gemm");
  check.type("a", a, {f16, bf16, f32});
  check.same_type("b", b, "a", a);
  run("grouped_gemm", check_shapes(check, a, b, offs, out), {a, b}, offs, out, options.call);
}

void scaled_grouped_gemm(const TensorView& a, const TensorView& b, const TensorView& sa, const TensorView& sb,
                         const std::optional<TensorView>& offs, const TensorView& out,
                         const ScaledGroupedGemmOptions& options) {
  constexpr Checks check("scaled_grouped_gemm");
  check.type("a", a, {e4m3, e5m2});
  check.type("b", b, {e4m3, e5m2});
  check.type("sa", sa, {f32});
  check.type("sb", sb, {f32});
  GroupedProblem problem = check_shapes(check, a, b, offs, out);
  problem.fast_accum = options.fast_accum;
  const std::int64_t groups = problem.whole.batch, m = problem.whole.m, n = problem.whole.n;
  if (problem.axis == GroupAxis::k) {
    check.shape("sa", sa, {groups * m}, "(G * M)");
    check.shape("sb", sb, {groups * n}, "(G * N)");
  } else {
    a.rank() == 2 ? check.shape("sa", sa, {m}, "(M)") : check.shape("sa", sa, {groups, m}, "(G, M)");
    b.rank() == 2 ? check.shape("sb", sb, {n}, "(N)") : check.shape("sb", sb, {groups, n}, "(G, N)");
  }
  run("scaled_grouped_gemm", problem, {a, b, sa, sb}, offs, out, options.call);
}

const Registration plain_registration(
    {"grouped_gemm", "One product for each group, as `torch._grouped_mm` forms it. `offs` holds each group's end."},
    grouped_gemm, {"a", "b", "offs", written("out")},
    [](const Machine& machine) { return grouped_configurations(machine, /*scaled=*/false); });
const Registration scaled_registration(
    {"scaled_grouped_gemm", "`grouped_gemm` for fp8, with f32 scales of the rows and columns."}, scaled_grouped_gemm,
    {"a", "b", "sa", "sb", "offs", written("out")},
    [](const Machine& machine) { return grouped_configurations(machine, /*scaled=*/true); },
    Option("fast_accum", &ScaledGroupedGemmOptions::fast_accum));

}  // namespace kiln::ops

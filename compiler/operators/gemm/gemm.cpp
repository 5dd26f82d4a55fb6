// `ops::gemm`: its checks and its launches.
#include <kiln/error.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/gemm.h>

#include <limits>
#include <vector>

#include "gemm/configurations.h"
#include "gemm/epilogue.h"
#include "gemm/kernel.h"
#include "gemm/tiles.h"

namespace kiln::ops {
namespace {

constexpr Checks check("gemm");

DType sum_type(DType operand) { return is_integer(operand) ? i32 : operand == f64 ? f64 : f32; }

void check_types(const TensorView& a, const TensorView& b, const TensorView& out) {
  check.type("a", a, {f16, bf16, f32, f64, e4m3, e5m2, i8, u8, i4, u4});
  switch (a.dtype()) {
    case e4m3:
    case e5m2: check.type("b", b, {e4m3, e5m2}); break;
    case i8:
    case u8: check.type("b", b, {i8, u8}); break;
    case i4:
    case u4: check.type("b", b, {i4, u4}); break;
    default: check.same_type("b", b, "a", a);
  }
  switch (sum_type(a.dtype())) {
    case i32: return check.type("out", out, {i32, f32, f16, bf16});
    case f64: return check.same_type("out", out, "a", a);
    default: return check.type("out", out, {f32, f16, bf16, e4m3, e5m2});
  }
}

// The extents of the product.
Sizes check_shapes(const TensorView& a, const TensorView& b) {
  check.rank("a", a, {2, 3});
  a.rank() == 2 ? check.rank("b", b, {2}) : check.rank("b", b, {2, 3});
  const std::int64_t m = a.extent(-2), k = a.extent(-1), n = b.extent(-1);
  b.rank() == 2 ? check.shape("b", b, {k, n}, "(K, N)") : check.shape("b", b, {a.extent(0), k, n}, "(batch, K, N)");
  return a.rank() == 2 ? Sizes{m, n} : Sizes{a.extent(0), m, n};
}

// The rows of all of a batch as those of one matrix, if their strides allow it.
std::optional<TensorView> stacked(const TensorView& batch) {
  const std::int64_t count = batch.extent(0), rows = batch.extent(1);
  if (count > 1 && rows > 1 && batch.stride(0) != rows * batch.stride(1)) return std::nullopt;
  if (rows > 0 && count > std::numeric_limits<std::int32_t>::max() / rows) return std::nullopt;
  return batch.restrided({count * rows, batch.extent(2)}, {batch.stride(rows == 1 ? 0 : 1), batch.stride(2)});
}

// How many gates lie together in a tile, so that each thread has the partners of its own.
int gate_run_of(const Machine& machine, const Settings& tiling) {
  constexpr int warpgroup = 128, least = 8;
  const int width = tiling["block_n"];
  if (width % 2 != 0) check.refuse("params", "has an odd block_n, so its tile cannot hold gates and their partners");
  const bool holds_rows =
      machine.has_wgmma && tiling["swap"] == 0 && tiling["block_m"] * warpgroup >= 64 * tiling["threads"];
  return holds_rows || width % (2 * least) != 0 ? width / 2 : least;
}

void multiply(const TensorView& a, const TensorView& b, const TensorView& out, const Ending& ending,
              const DenseGemmOptions& options) {
  const TensorView columns = ending.by_partner(b);
  Launcher::run("gemm", options.call, out, [&](Launcher& launcher) {
    const bool batched = a.rank() == 3, tf32 = options.tf32 && a.dtype() == f32;
    GemmProblem problem = {a.extent(-2),
                           b.extent(-1),
                           a.extent(-1),
                           batched ? a.extent(0) : 1,
                           a.dtype(),
                           out.dtype(),
                           tf32,
                           a.stride(-1) == 1,
                           b.stride(-2) == 1,
                           straddling_of(a, b),
                           has_aligned_rows(a, b),
                           a.dtype() == e4m3 || a.dtype() == e5m2 ? Sums::promoted : Sums::plain,
                           ending.is_gated(),
                           options.batch_invariant};
    if (options.batch_invariant) launcher.ignore_records();
    // The reference rounds after each step along K, so there the tile must not depend on M.
    if (options.batch_invariant && launcher.device().kind() == Device::Kind::reference) problem.m = problem.batch = 64;
    const Settings tiling =
        launcher.choose(choose_gemm(launcher.machine(), problem).settings(), {a, b, out, int{tf32}});
    const Settings form = {{"batched", batched},
                           {"a", a.dtype()},
                           {"b", b.dtype()},
                           {"tf32", tf32},
                           {"sum", sum_type(a.dtype())},
                           {"gate_run", ending.is_gated() ? gate_run_of(launcher.machine(), tiling) : 0}};
    std::vector<Arg> arguments = {a, columns};
    ending.add_arguments(arguments, out);
    launcher.launch(gemm_kernel, form + ending.settings() + tiling, arguments, ending.hooks);
  });
}

}  // namespace

void gemm(const TensorView& a, const TensorView& b, const TensorView& out, const DenseGemmOptions& options) {
  check_types(a, b, out);
  const Factor alpha = options.alpha;
  Ending ending(check, out, alpha, options.beta, options.epilogue, 2);
  ending.fit(check_shapes(a, b), options.bias, options.interleaved);
  if (ending.is_gated() && bit_width(b.dtype()) == 4 && b.stride(-2) != 1)
    check.refuse("b", "must be packed along K for an epilogue of two values");
  if (a.rank() == b.rank()) return multiply(a, b, out, ending, options);
  const std::optional<TensorView> all_a = stacked(a), all_out = stacked(out);
  if (all_a && all_out && options.epilogue.count(Takes::batch) + options.epilogue.count(Takes::row) == 0)
    return multiply(*all_a, b, *all_out, ending, options);
  multiply(a, b.broadcast(0, a.extent(0)), out, ending, options);
}

using Options = DenseGemmOptions;
const Registration registration(
    {"gemm",
     "`out = alpha * a @ b + beta * out + bias`, for (M, K), (K, N), (M, N) and (N), or a batch of such matrices."},
    gemm, {"a", "b", written("out")}, gemm_configurations, Option("alpha", &Options::alpha),
    Option("beta", &Options::beta), Option("bias", &Options::bias), Option("tf32", &Options::tf32),
    Option("batch_invariant", &Options::batch_invariant), Option("epilogue", &Options::epilogue),
    Option("interleaved", &Options::interleaved));

}  // namespace kiln::ops

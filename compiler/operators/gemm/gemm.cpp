// `ops::gemm`: its checks and its launches.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/gemm.h>

#include <cmath>
#include <limits>

#include "gemm/configurations.h"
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

void check_shapes(const TensorView& a, const TensorView& b, const TensorView& out) {
  check.rank("a", a, {2, 3});
  check.rank("b", b, {a.rank()});
  const std::int64_t m = a.extent(-2), k = a.extent(-1), n = b.extent(-1);
  if (a.rank() == 2) {
    check.shape("b", b, {k, n}, "(K, N)");
    check.shape("out", out, {m, n}, "(M, N)");
  } else {
    check.shape("b", b, {a.extent(0), k, n}, "(batch, K, N)");
    check.shape("out", out, {a.extent(0), m, n}, "(batch, M, N)");
  }
}

void check_epilogue(const TensorView& out, const DenseGemmOptions& options) {
  if (options.bias) {
    check.shape("bias", *options.bias, {out.extent(-1)}, "(N)");
    if (out.dtype() == i32 || out.dtype() == f64) {
      check.same_type("bias", *options.bias, "out", out);
    } else {
      check.type("bias", *options.bias, {f32, f16, bf16});
    }
  }
}

// `alpha` or `beta`, as the kernel takes it.
Arg factor(const char* name, double value, DType out) {
  if (out != i32) return value;
  using Limits = std::numeric_limits<std::int32_t>;
  if (value != std::trunc(value) || value < Limits::min() || value > Limits::max()) {
    check.refuse(name, fmt::format("must be a whole number that fits i32, like 'out', but is {}", value),
                 "give 'out' a float type");
  }
  return static_cast<std::int32_t>(value);
}

}  // namespace

void gemm(const TensorView& a, const TensorView& b, const TensorView& out, const DenseGemmOptions& options) {
  check_types(a, b, out);
  check_shapes(a, b, out);
  check_epilogue(out, options);
  const Arg alpha = factor("alpha", options.alpha, out.dtype()), beta = factor("beta", options.beta, out.dtype());

  Launcher::run("gemm", options.call, out, [&](Launcher& launcher) {
    const bool batched = a.rank() == 3, tf32 = options.tf32 && a.dtype() == f32;
    const GemmProblem problem = {out.extent(-2),
                                 out.extent(-1),
                                 a.extent(-1),
                                 batched ? a.extent(0) : 1,
                                 a.dtype(),
                                 out.dtype(),
                                 tf32,
                                 a.stride(-1) == 1,
                                 b.stride(-2) == 1,
                                 straddling_of(a, b),
                                 has_aligned_rows(a, b),
                                 a.dtype() == e4m3 || a.dtype() == e5m2 ? Sums::promoted : Sums::plain};
    const Settings tiling =
        launcher.choose(choose_gemm(launcher.machine(), problem).settings(), {a, b, out, int{tf32}});
    const TensorView bias = options.bias ? *options.bias : TensorView(out.data(), f32, {0}, out.memory());
    const Settings form = {{"batched", batched},
                           {"a", a.dtype()},
                           {"b", b.dtype()},
                           {"tf32", tf32},
                           {"sum", sum_type(a.dtype())},
                           {"out", out.dtype()},
                           {"scales", options.alpha != 1},
                           {"accumulates", options.beta != 0},
                           {"has_bias", options.bias.has_value()},
                           {"bias", bias.dtype()}};
    launcher.launch(gemm_kernel, form + tiling, {a, b, out, bias, alpha, beta});
  });
}

using Options = DenseGemmOptions;
const Registration registration("gemm", gemm, {"a", "b", written("out")}, gemm_configurations,
                                Option("alpha", &Options::alpha), Option("beta", &Options::beta),
                                Option("bias", &Options::bias), Option("tf32", &Options::tf32));

}  // namespace kiln::ops

// The formats that `scaled_gemm` takes, and the checks of its arguments.
#pragma once

#include <kiln/ops/scaled.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln::ops {

/// All that the choice of kernels depends on.
struct ScaledProblem {
  ScaleMode mode = ScaleMode::row;
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  bool batched = false;
  /// A side of 16 bits has no scales.
  DType a = e4m3, b = e4m3, a_scale = f32, b_scale = f32, out = bf16;
  bool fast_accum = false, swizzled = false;
  bool a_along_k = true, b_along_k = true;  // whether K is the operand's axis of stride 1
  double straddling = 0;                    // as in a `GemmProblem`, like the next
  bool aligned = true;

  bool is_micro() const { return mode == ScaleMode::mx32 || mode == ScaleMode::nv16; }
  /// The 16-bit type that holds a microscaled element times its scale.
  DType wide() const;
  /// Whether an `f16` side meets one that is expanded to `bf16`, so that both are widened to tf32.
  bool mixes_halves() const { return wide() == bf16 && (a == f16 || b == f16); }
  /// The extents of `sa` or `sb`.
  Sizes scale_extents(bool of_b) const;
};

constexpr bool has_scales(DType operand) { return bit_width(operand) < 16; }

/// How many of K one scale stands for, as the kernels take it.
int span_of(ScaleMode mode);
std::string_view mode_name(ScaleMode mode);
/// Throws `Error` for a name that is missing or unknown.
ScaleMode parse_mode(std::optional<std::string_view> name);

/// Throws an `Error` that names a wrong argument.
ScaledProblem check_scaled(const TensorView& a, const TensorView& b, const std::optional<TensorView>& sa,
                           const std::optional<TensorView>& sb, const TensorView& out, ScaleMode mode,
                           const ScaledGemmOptions& options);

}  // namespace kiln::ops

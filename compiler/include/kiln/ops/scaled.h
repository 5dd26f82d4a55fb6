// Products of quantised matrices. docs/operators/scaled.md has the formats.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <cstdint>
#include <optional>

namespace kiln::ops {

/// What one scale stands for.
enum class ScaleMode : std::uint8_t {
  row,       // a row of A, or a column of B
  block128,  // 1x128 of A, or 128x128 of B
  mx32,      // 32 of K
  nv16,      // 16 of K
};

struct ScaledGemmOptions {
  /// In `ScaleMode::row`, lets fp8 sums stay in the tensor cores' accumulator through all of K.
  bool fast_accum = false;
  /// In `ScaleMode::mx32` and `nv16`, the scales are flat, in the 32x4x4 order of CUTLASS and cuBLAS.
  bool swizzled = false;
  /// These act in `f32`, in this order, before the result is rounded. The bias is (N), and the epilogue takes one
  /// value.
  Factor alpha = 1.0;
  std::optional<TensorView> bias;
  Hook epilogue;
  CallOptions call;
};

/// `out = alpha * (a sa) (b sb) + bias`, for `a` (M, K), `b` (K, N) and `out` (M, N), or with a leading batch axis on
/// all operands. One side may be `f16` or `bf16` without scales. `out` is `f16`, `bf16` or `f32`.
///
///     mode       a and b            sa                       sb
///     row        e4m3, e5m2, i8     f32 (M, 1)               (1, N)
///     block128   e4m3               f32 (M, K/128)           (K/128, N/128)
///     mx32       e4m3, e5m2, e2m1   e8m0 (M, K/32)           (K/32, N)
///     nv16       e2m1               e4m3 or e8m0 (M, K/16)   (K/16, N)
///
/// The divisions round up. In `row`, a scale of (1, 1) stands for the whole operand.
void scaled_gemm(const TensorView& a, const TensorView& b, const std::optional<TensorView>& sa,
                 const std::optional<TensorView>& sb, const TensorView& out, ScaleMode mode,
                 const ScaledGemmOptions& options = {});

}  // namespace kiln::ops

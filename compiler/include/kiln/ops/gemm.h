// Dense matrix products.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <optional>

namespace kiln::ops {

struct DenseGemmOptions {
  /// For an `i32` output both must be whole. With `beta` at 0, `out` is not read, so it may hold NaN.
  double alpha = 1, beta = 0;
  /// (N), added to each row.
  std::optional<TensorView> bias;
  /// Lets `f32` operands lose their low 13 bits, for the tensor cores.
  bool tf32 = false;
  /// A row's bits do not depend on M, or on the batch.
  bool batch_invariant = false;
  /// Changes each result before it is rounded, and may take `Batch`, `Row` and `Column`. One of two `Value`s gets the
  /// columns j and j + N / 2, or 2 j and 2 j + 1 if `interleaved`, and makes column j of an `out` of half the width.
  Hook epilogue;
  bool interleaved = false;
  CallOptions call;
};

/// `out = alpha * a b + beta * out + bias`, for `a` (M, K), `b` (K, N) and `out` (M, N), or with a leading batch axis
/// on `a` and `out`, and perhaps on `b`. The result is the same in every run.
///
///     a and b                    sums   out
///     f16, bf16 or f32, alike    f32    f32, f16, bf16, e4m3 or e5m2
///     e4m3 or e5m2               f32    the same
///     f64                        f64    f64
///     i8 or u8; i4 or u4         i32    i32, f32, f16 or bf16
void gemm(const TensorView& a, const TensorView& b, const TensorView& out, const DenseGemmOptions& options = {});

}  // namespace kiln::ops

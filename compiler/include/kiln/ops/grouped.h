// Many products in one launch, whose sizes only the device knows. docs/operators/grouped.md has the four forms.
#pragma once

#include <kiln/ops/options.h>

#include <optional>

namespace kiln::ops {

struct GroupedGemmOptions {
  CallOptions call;
};

/// One product for each group, in `f16`, `bf16` or `f32`. The ranks of `a` and `b` choose the axis that `offs` splits:
/// K if both are 2, M if only that of `a` is, N if only that of `b` is, and none if both are 3. `offs` is an `i32`
/// tensor on the device that holds each group's end. Rows or columns past the last end are left untouched.
void grouped_gemm(const TensorView& a, const TensorView& b, const std::optional<TensorView>& offs,
                  const TensorView& out, const GroupedGemmOptions& options = {});

struct ScaledGroupedGemmOptions {
  /// Lets sums stay in the tensor cores' accumulator, instead of moving into true `f32` every 128 of K.
  bool fast_accum = false;
  CallOptions call;
};

/// The same for `e4m3` and `e5m2`, with an `f32` scale for each row and column of each group: `out = (sum sa) sb`.
void scaled_grouped_gemm(const TensorView& a, const TensorView& b, const TensorView& sa, const TensorView& sb,
                         const std::optional<TensorView>& offs, const TensorView& out,
                         const ScaledGroupedGemmOptions& options = {});

}  // namespace kiln::ops

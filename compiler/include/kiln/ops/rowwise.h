// Operators along the last axis of a tensor of any rank. Each operand is `f16`, `bf16` or `f32`, arithmetic is in
// `f32`, and `out` may be `x`.
#pragma once

#include <kiln/ops/options.h>

namespace kiln::ops {

struct RowwiseOptions {
  CallOptions call;
};

/// `out = exp(x) / sum(exp(x))`, without overflow.
void softmax(const TensorView& x, const TensorView& out, const RowwiseOptions& options = {});

/// `out = x / sqrt(mean(x * x) + eps) * weight`, where `weight` has one element for each column.
void rms_norm(const TensorView& x, const TensorView& weight, const TensorView& out, double eps,
              const RowwiseOptions& options = {});

}  // namespace kiln::ops

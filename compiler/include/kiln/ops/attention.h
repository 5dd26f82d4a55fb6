// Attention in one pass, without the scores ever reaching memory.
#pragma once

#include <kiln/ops/options.h>

#include <optional>

namespace kiln::ops {

struct AttentionOptions {
  /// Hides from each query the keys after it, with the last query at the last key.
  bool causal = false;
  /// By default 1 / sqrt(D).
  std::optional<double> scale;
  CallOptions call;
};

/// `out = softmax(q k' * scale) v` in `f16` or `bf16`, for q (B, H, M, D), k (B, G, N, D), v (B, G, N, E) and out
/// (B, H, M, E), which may also be `f32`. G divides H, and D and E are at most 256. A query that sees no key gives
/// zeros.
void attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
               const AttentionOptions& options = {});

}  // namespace kiln::ops

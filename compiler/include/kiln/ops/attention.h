// Attention in one pass, without the scores ever reaching memory. docs/operators/attention.md has the details.
#pragma once

#include <kiln/ops/hook.h>
#include <kiln/ops/options.h>

#include <optional>

namespace kiln::ops {

/// Of a sequence's m queries and n keys, query i stands at the position p = n - m + i.
struct AttentionOptions {
  /// It sees only the keys up to p.
  bool causal = false;
  /// By default 1 / sqrt(D).
  std::optional<double> scale;
  /// It sees only the keys after p - window.
  std::optional<int> window;
  /// A scaled score s becomes soft_cap * tanh(s / soft_cap).
  std::optional<double> soft_cap;
  /// (B, H, M, N), added after the cap.
  std::optional<TensorView> bias;
  /// `f32` (H): one more logit for each head, which has no value.
  std::optional<TensorView> sinks;
  /// An `f32` output, shaped as `out` without its last axis: the natural log of the denominator.
  std::optional<TensorView> lse;
  /// A sequence's bits do not depend on the others in the call.
  bool batch_invariant = false;
  /// Changes a score, after the cap and the bias. It takes a `Value`, and may take `Batch`, `Head`, `Query` (p) and
  /// `Key`.
  Hook score;
  /// Whether a query sees a key, from the same indices. Tiles that it hides are skipped.
  Hook mask;
  CallOptions call;
};

/// `out = softmax(q k' * scale) v` in `f16` or `bf16`, for q (B, H, M, D), k (B, G, N, D), v (B, G, N, E) and out
/// (B, H, M, E), which may also be `f32`. G divides H, D is at most 576, and E at most 512. A query that sees no key
/// gives zeros.
void attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
               const AttentionOptions& options = {});

/// The members without a comment are as in `AttentionOptions`.
struct PagedAttentionOptions {
  /// `i32` (B + 1): where each sequence's queries begin. Without it, each has one.
  std::optional<TensorView> q_starts;
  bool causal = true;
  std::optional<double> scale;
  /// What the cache's elements are to be multiplied by.
  double k_scale = 1, v_scale = 1;
  std::optional<int> window;
  std::optional<double> soft_cap;
  std::optional<TensorView> sinks, lse;
  bool batch_invariant = false;
  Hook score, mask;
  CallOptions call;
};

/// The same for all sequences' queries q (T, H, D) and out (T, H, E), over P pages of S slots in k (P, S, G, D) and
/// v (P, S, G, E), which are of the type of `q` or `e4m3`. `v` may be a view of `k`, and is then read once. `pages`
/// (B, W) lists each sequence's, and `kv_lengths` (B) counts its keys. Both are `i32`.
void paged_attention(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
                     const TensorView& pages, const TensorView& kv_lengths, const PagedAttentionOptions& options = {});

}  // namespace kiln::ops

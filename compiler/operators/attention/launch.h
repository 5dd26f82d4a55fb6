// What `attention` and `paged_attention` share, once their operands have one form.
#pragma once

#include <kiln/ops/attention.h>
#include <kiln/ops/define/checks.h>

#include <optional>

namespace kiln::ops {

struct AttentionCall {
  std::string_view name;
  /// (B, H, M, features), or without the last. Ragged sequences are the queries of one batch.
  TensorView q, out;
  std::optional<TensorView> lse;
  /// (B, G, N, features), or with pages (P, S, G, features).
  TensorView k, v;
  std::optional<TensorView> bias = {}, pages = {}, kv_lengths = {}, q_starts = {};
  double k_scale = 1, v_scale = 1;
};

/// Checks the options, the heads and the features, and launches.
template <class Options>
void launch_attention(const AttentionCall& call, const Options& options);

}  // namespace kiln::ops

// Chooses the tiles of attention, and how its keys are split.
#pragma once

#include <kiln/ops/define/launcher.h>

#include <cstdint>

namespace kiln::ops {

/// All that the choice depends on.
struct AttentionProblem {
  std::int64_t sequences = 1, kv_heads = 1, group = 1;  // the last is the heads that share keys
  std::int64_t queries = 0;                             // of each sequence, or of all where `ragged`
  std::int64_t keys = 0;                                // the most that a query may see
  std::int64_t features = 0, results = 0;               // D and E
  int cache_bits = 16;
  std::int64_t page = 0;  // its slots, if there are pages
  bool ragged = false, shares_keys = false, batch_invariant = false, masked = false;

  /// The tiles of `tokens` queries that each sequence has, or that all have together where `ragged`.
  std::int64_t query_tiles(int tokens) const;
};

/// `block_m`, `block_n`, `block_d`, `block_e`, `stages`, `threads`, `pack`, `dispatch`, `warm_trips`, and `splits` at
/// 0.
Settings attention_tiles(const Machine& machine, const AttentionProblem& problem);

/// The keys of a tile of queries are cut into `parts`, but none but the last has fewer than `least_trips`.
struct KeySplit {
  int parts = 1, least_trips = 1;
};
KeySplit split_keys(const Machine& machine, const AttentionProblem& problem, const Settings& tiles);

}  // namespace kiln::ops

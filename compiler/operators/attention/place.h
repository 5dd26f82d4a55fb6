// Which queries a block of attention has, and which keys they may see.
#pragma once

#include <kiln/language.h>
#include <kiln/ops/define/hooks.h>

namespace kiln::ops {

/// A tile's rows are `tokens` queries of each of `pack` heads that share their keys, one head after another.
class Place {
 public:
  /// Declares q and k, with pages the table and the lengths, where `ragged` the starts, and the window.
  explicit Place(const Params& p);

  /// How many blocks cover the queries, the heads and the batch. Ragged sequences all lie along the first.
  Value query_tiles() const;
  Value head_tiles() const { return G * packs_; }
  Value batches() const { return ragged ? cast(i32, 1) : B; }
  /// Takes a block's indices along those, and sets the last group of members.
  void enter(Value query_tile, Value head_tile, Value batch);

  /// Extents like those of `k`, for the values, and like the leading ones of `q`.
  std::vector<Value> like_keys(Value features) const;
  std::vector<Value> like_queries() const { return {batches(), H, M}; }

  /// For row `i` of the tile: its head, and how far its query is from the first.
  Value head(Value i) const { return first_head + i / tokens; }
  Value token(Value i) const { return i % tokens; }
  /// What a hook is told of that row and a key.
  Offer offer(Value i, Value key) const;
  Value may_see(Value i, Value key) const;

  /// The block's rows of a tensor whose axes start like those of `q`, as (head, token, ...). It ends where they do.
  Tensor own_rows(const Tensor& whole) const;
  void load_queries(const Tile& to) const;

  /// Where a tile of keys has several runs of slots, the last tile ends with the sequence's last run, so that no other
  /// run needs a bound. The first tile may then start below 0.
  Value first_key(Value tile) const { return tile * keys - lead_; }
  struct Keys {
    Value first;
    std::vector<Value> pages = {};  // of each run
  };
  Keys find_keys(Value tile) const;
  /// Loads keys or values. Where `clean`, what no query may see is zero, whatever the cache holds there.
  void load_keys(const Tensor& from, const Keys& which, const Tile& to, bool clean) const;

  const int rows, keys, pack, tokens;  // of a tile
  const int page;                      // its slots, or 0 without pages
  const bool ragged, causal, windowed;
  Value B, H, G, M, D;
  Tensor q, k;

  Value sequence, kv_head, first_head;
  Value first_token, queries;   // along the third axis of `q`, and how many of the sequence's start there
  Value position, length;       // of the first query among the sequence's keys, and how many of those there are
  Value first_tile, key_tiles;  // in which a query may see a key

 private:
  static constexpr int least_run = 8;  // of a page's slots that are worth a copy of their own

  bool is_shifted() const { return run_ >= least_run && run_ < keys; }
  /// -1 for a run that no query may see.
  Value page_of(Value key) const;

  const int run_;
  const bool whole_packs_;  // whether `pack` divides a group of heads
  Value slots_, width_, packs_, window_, batch_, earliest_, lead_;
  Tensor pages_, lengths_, starts_;
};

}  // namespace kiln::ops

#include "attention/place.h"

#include <numeric>

namespace kiln::ops {
namespace {

constexpr int longest = 1 << 30;  // of a sequence, so that sums of positions cannot overflow

}  // namespace

Place::Place(const Params& p)
    : rows(p.get("block_m", 64)),
      keys(p.get("block_n", 64)),
      pack(p.get("pack", 1)),
      tokens(rows / pack),
      page(p.get("page", 0)),
      ragged(p.get("ragged", false)),
      causal(p.get("causal", false)),
      windowed(p.get("windowed", false)),
      B(dim("B")),
      H(dim("H")),
      G(dim("G")),
      M(p.get("one_query", false) ? cast(i32, 1) : dim("M")),
      D(dim("D")),
      run_(std::gcd(page, keys) >= least_run ? std::gcd(page, keys) : 1),
      whole_packs_(p.get("whole_packs", true)),
      slots_(dim(page > 0 ? "P" : "N")),
      packs_(ceil_div(H / max(G, 1), pack)) {
  q = input("q", p.get("in", f16), {batches(), H, M, D});
  k = input("k", p.get("cache", f16), like_keys(D));
  if (page > 0) {
    width_ = dim("W");
    pages_ = input("pages", i32, {B, width_});
    lengths_ = input("kv_lengths", i32, {B});
  }
  if (ragged) starts_ = input("q_starts", i32, {B + 1});
  window_ = scalar("window", i32);
}

Value Place::query_tiles() const { return ragged ? M / tokens + B : ceil_div(M, tokens); }

std::vector<Value> Place::like_keys(Value features) const {
  return page > 0 ? std::vector{slots_, cast(i32, page), G, features} : std::vector{B, G, slots_, features};
}

void Place::enter(Value query_tile, Value head_tile, Value batch) {
  sequence = batch_ = batch;
  kv_head = head_tile / packs_;
  first_head = whole_packs_ ? head_tile * pack : kv_head * (H / G) + head_tile % packs_ * pack;
  first_token = query_tile * tokens;
  queries = M - first_token;
  if (ragged) {
    // Tiles are numbered so that each sequence has room for its own, and taken from the last, which see most keys.
    const auto start = [&](Value b) { return clamp(starts_(b), 0, M); };
    const auto first_of = [&](Value b) { return start(b) / tokens + b; };
    const Value number = query_tiles() - 1 - query_tile;
    Var low = var("low", i32, 0), high = var("high", i32, B);
    while_([&] { return high - low > 1; },
           [&] {
             const Value middle = (low + high) / 2, is_before = first_of(middle) <= number;
             low = select(is_before, middle, low);
             high = select(is_before, high, middle);
           });
    sequence = named("sequence", low);
    first_token = named("first_token", start(sequence) + max(number - first_of(sequence), 0) * tokens);
    queries = select(number < first_of(sequence), 0, start(sequence + 1) - first_token);
  }
  length = page > 0 ? named("length", clamp(lengths_(sequence), 0, min(width_, longest / page) * page)) : slots_;
  position = length - queries;
  earliest_ = windowed ? max(position - window_ + 1, 0) : cast(i32, 0);
  const Value end = causal ? min(length, position + tokens) : length;
  lead_ = is_shifted() ? (keys - ceil_div(length, run_) * run_ % keys) % keys : cast(i32, 0);
  first_tile = (earliest_ + lead_) / keys;
  const Value tiles = ceil_div(end + lead_, keys) - first_tile;
  key_tiles = page > 0 ? select(queries > 0 && end > 0, max(tiles, 0), 0) : max(tiles, 0);
}

Offer Place::offer(Value i, Value key) const {
  return {.batch = sequence, .head = head(i), .query = position + token(i), .key = key};
}

Value Place::may_see(Value i, Value key) const {
  const Value reached = causal ? key <= position + token(i) : key < length;
  const Value within = windowed ? reached && key > position - window_ + token(i) : reached;
  return is_shifted() ? within && key >= 0 : within;
}

Tensor Place::own_rows(const Tensor& whole) const {
  std::vector<Slice> parts(whole.rank(), all);
  parts[0] = batch_;
  if (!whole_packs_) parts[1] = span(0, (kv_head + 1) * (H / G));
  if (ragged) parts[2] = span(0, first_token + queries);
  return whole.slice(parts);
}

void Place::load_queries(const Tile& to) const {
  // Rows of another group or sequence come along, and are never stored.
  if (tokens == 1) return copy(q.slice(batch_, all, first_token, all).at(first_head, 0), to);
  for (int n = 0; n < pack; ++n)
    copy(q.at(batch_, first_head + n, first_token, 0), pack == 1 ? to : to.slice(span(n * tokens, tokens), all));
}

Value Place::page_of(Value key) const {
  return select(key + run_ > earliest_ && key < length, pages_(sequence, max(key, 0) / page), -1);
}

Place::Keys Place::find_keys(Value tile) const {
  Keys found = {first_key(tile)};
  for (int start = 0; page > 0 && run_ >= least_run && start < keys; start += run_)
    found.pages.push_back(page_of(found.first + start));
  return found;
}

void Place::load_keys(const Tensor& from, const Keys& which, const Tile& to, bool clean) const {
  if (page == 0) return copy(from.at(sequence, kv_head, which.first, 0), to);
  if (run_ < least_run) {
    for (const auto& [i, j] : parallel(keys, to.extent(1)))
      to(i, j) = from(page_of(which.first + i), max(which.first + i, 0) % page, kv_head, j);
    return;
  }
  for (int start = 0; start < keys; start += run_) {
    const Value key = which.first + start, slot = run_ == page ? cast(i32, 0) : max(key, 0) % page;
    const Slice slots = clean && start + run_ == keys ? Slice(span(0, slot + length - key)) : Slice(all);
    copy(from.slice(which.pages[start / run_], slots, kv_head, all).at(slot, 0),
         run_ == keys ? to : to.slice(span(start, run_), all));
  }
}

}  // namespace kiln::ops

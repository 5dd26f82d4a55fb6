#include "attention/tiles.h"

#include <kiln/arithmetic.h>

#include <algorithm>
#include <bit>

namespace kiln::ops {
namespace {

constexpr int few_rows = 16;  // of the smallest tile

int tile_width(std::int64_t features) { return static_cast<int>(max(ceil_div(features, 32), 1) * 32); }

std::int64_t blocks_of(const AttentionProblem& problem, int rows, int pack) {
  const std::int64_t tiles = problem.query_tiles(rows / pack) * (problem.ragged ? 1 : problem.sequences);
  return tiles * problem.kv_heads * ceil_div(problem.group, pack);
}

// The heads of one tile. Long sequences fill tiles with one head's queries, and find the others' keys in L2.
int pack_for(const AttentionProblem& problem, int rows) {
  if (!problem.ragged && !problem.batch_invariant && problem.queries == 1) return rows;
  if (!problem.ragged && !problem.batch_invariant && problem.queries >= rows) return 1;
  const auto whole =
      static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(problem.group, 1, rows))));
  return rows % whole == 0 ? whole : 1;
}

int rows_for(const Machine& machine, const AttentionProblem& problem, int width) {
  // Each warp has 16 rows, and holds their scores, weights and results in registers.
  if (width > 256 && !machine.has_wgmma) return few_rows;
  if (problem.batch_invariant) return 64;
  const std::int64_t queries = problem.ragged ? ceil_div(problem.queries, max(problem.sequences, 1)) : problem.queries;
  const std::int64_t rows = queries * std::bit_ceil(static_cast<std::uint64_t>(problem.group));
  if (rows <= few_rows) return few_rows;
  if (width > 256) return 64;
  const auto blocks = [&](int height) { return blocks_of(problem, height, pack_for(problem, height)); };
  const bool fills_machine = rows > 64 && blocks(128) * 2 > machine.sms;
  // With few features the exponentials take as long as the gemms, and a third warpgroup keeps both units busy.
  const bool suits_three = ceil_div(queries, 192) * 192 * 10 <= ceil_div(queries, 128) * 128 * 11 && queries > 128;
  if (machine.has_wgmma && width <= 64 && suits_three && !problem.ragged && blocks(192) > machine.sms) return 192;
  return fills_machine && (machine.has_wgmma || (machine.version >= 80 && width <= 128)) ? 128 : 64;
}

int shared_bytes(const Machine& machine, const AttentionProblem& problem, int rows, int keys, int stages) {
  const int d = tile_width(problem.features), e = problem.shares_keys ? 0 : tile_width(problem.results);
  const int slots = machine.version >= 80 ? stages : 1, widened = problem.cache_bits < 16 ? 2 * keys * (d + e) : 0;
  const int other = machine.version == 75 || rows == few_rows || d > 256 ? 9 << 10 : machine.has_wgmma ? 2 << 10 : 0;
  return 2 * rows * d + slots * keys * (d + e) * problem.cache_bits / 8 + (rows > few_rows ? widened : 0) + other;
}

}  // namespace

std::int64_t AttentionProblem::query_tiles(int tokens) const {
  return ragged ? queries / tokens + sequences : ceil_div(queries, tokens);
}

Settings attention_tiles(const Machine& machine, const AttentionProblem& problem) {
  const int d = tile_width(problem.features), e = tile_width(problem.results);
  int rows = rows_for(machine, problem, e);
  if (shared_bytes(machine, problem, rows, 32, 2) > machine.shared_per_block && rows > 64) rows = 64;
  if (shared_bytes(machine, problem, rows, 16, 2) > machine.shared_per_block) rows = few_rows;
  const int pack = pack_for(problem, rows);
  const std::int64_t blocks = blocks_of(problem, rows, pack);
  int keys = (machine.has_wgmma ? 128 : 64) / (e > 128 ? 2 : 1), stages = 2;
  if (rows == few_rows) keys = machine.version >= 80 && (d + e) * problem.cache_bits <= 2048 ? 128 : 64;
  const auto fits = [&] { return shared_bytes(machine, problem, rows, keys, stages) <= machine.shared_per_block; };
  while (keys > 16 && !fits()) keys /= 2;
  // Few loads in flight serve a single wave best. With a third stage, two blocks share an SM in place of three.
  const auto last_wave = [&](int places) {
    return static_cast<double>((blocks - 1) % (places * machine.sms) + 1) / places;
  };
  if (rows == few_rows && blocks > 3 * machine.sms && last_wave(2) > last_wave(3) && !problem.batch_invariant)
    stages = 3;
  while (stages > 1 && !fits()) --stages;

  using enum Schedule::Dispatch;
  const bool lengths_vary = (problem.ragged || problem.masked) && machine.has_wgmma && blocks > machine.sms;
  return {{"block_m", rows},
          {"block_n", keys},
          {"block_d", d},
          {"block_e", e},
          {"stages", stages},
          {"threads", std::max(2 * rows, 128) * (e > 256 && rows > few_rows ? 2 : 1)},
          {"pack", pack},
          {"dispatch", static_cast<int>(rows == few_rows ? first_free
                                        : lengths_vary   ? by_ticket
                                                         : automatic)},
          {"warm_trips", rows == few_rows ? 1 : 0},
          {"splits", 0}};
}

KeySplit split_keys(const Machine& machine, const AttentionProblem& problem, const Settings& tiles) {
  constexpr int most_parts = 256, short_part = 128, long_part = 4096, most_rounds = 4;
  const std::int64_t trips = ceil_div(problem.keys, tiles["block_n"]);
  const std::int64_t blocks = max(blocks_of(problem, tiles["block_m"], tiles["pack"]), 1);
  if (tiles["splits"] > 0) return {std::min(tiles["splits"], most_parts), 1};
  if (problem.batch_invariant) return {};

  const int bytes = shared_bytes(machine, problem, tiles["block_m"], tiles["block_n"], tiles["stages"]);
  const int places = machine.sms * std::clamp(machine.shared_per_sm / bytes, 1, 2);
  // One block on each SM is enough, if few are left without and a trip has few copies to issue.
  const std::int64_t alone = machine.sms / blocks,
                     wanted = alone * blocks * 8 >= 7 * machine.sms &&
                                      tiles["block_n"] <= 4 * (problem.page > 0 ? problem.page : INT32_MAX)
                                  ? alone
                                  : places / blocks;
  // A rest of keys gets a part too, or some parts would take twice as long.
  const std::int64_t short_parts = problem.keys < 2 * short_part ? 1 : ceil_div(problem.keys, short_part);
  const std::int64_t filling = std::min({wanted, short_parts, std::int64_t{most_parts}});
  // Where lengths are not known here, one long sequence must not be left to finish alone.
  const std::int64_t guarding =
      problem.page > 0 ? std::min(most_rounds * places / blocks, problem.keys / long_part) : 1;
  if (guarding > 2 * filling && guarding > 1)
    return {static_cast<int>(std::min<std::int64_t>(guarding, most_parts)),
            filling > 1 ? 1 : long_part / tiles["block_n"]};
  const std::int64_t share = ceil_div(trips, max(filling, 1));
  return {static_cast<int>(share > 0 ? ceil_div(trips, share) : 1), 1};
}

}  // namespace kiln::ops

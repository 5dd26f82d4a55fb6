// Into and out of the 2:4 format. Elements move as bits, so that no value changes on the way.
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "sparse/format.h"
#include "sparse/kernels.h"

namespace kiln::ops {
namespace {

DType unsigned_twin(DType type) { return bit_width(type) == 8 ? u8 : bit_width(type) == 16 ? u16 : u32; }
Value bits_of(Value x) { return cast(u32, bitcast(unsigned_twin(x.dtype()), x)); }
Value from_bits(DType type, Value bits) { return bitcast(type, cast(unsigned_twin(type), bits)); }

// Zero for either zero, and ordered as magnitudes are, with NaNs above all.
Value magnitude(Value x) {
  if (is_integer(x.dtype())) return cast(u32, abs(cast(i32, x)));
  return bits_of(x) & ((1U << (bit_width(x.dtype()) - 1)) - 1);
}

// Of `items`, one for each element of a group, those at the kept positions. `set` says which elements are not zero.
// Where those are too few, the last free positions are kept as well.
std::vector<Value> kept_of(const std::vector<Value>& set, const std::vector<Value>& items) {
  if (set.size() == 2) return {select(set[0], items[0], items[1])};
  return {select(set[0], items[0], select(set[1], items[1], items[2])),
          select(set[0] && set[1], items[1], select((set[0] || set[1]) && set[2], items[2], items[3]))};
}

Value nibble_of(const std::vector<Value>& set) {
  if (set.size() == 2) return cast(u32, select(set[0], 0x4, 0xE));
  const std::vector<Value> places = kept_of(set, {0, 1, 2, 3});
  return cast(u32, places[0] + 4 * places[1]);
}

// A block's part of the dense matrix: `rows` rows of `runs` runs. A run is 32 bytes, or one word's elements if those
// are more, and stays in one thread.
struct Tiling {
  Tiling(const Params& p, DType in, int factor)
      : rows(p.get("block_m", 16)),
        runs(p.get("runs", 32)),
        threads(p.get("threads", 256)),
        run(max(256 / bit_width(in), factor)),
        columns(runs * run) {
    if (!std::has_single_bit(static_cast<unsigned>(runs)) || threads % runs != 0 || rows % (threads / runs) != 0) {
      throw Error({}, "'runs' must be a power of two that divides 'threads', and their quotient must divide 'block_m'");
    }
  }

  // The block's first row and column.
  std::array<Value, 2> start(Value m, Value k) const {
    auto [bx, by] = grid({ceil_div(k, columns), ceil_div(m, rows)}, threads);
    return {by * rows, bx * columns};
  }

  // A fragment with one element for every `share` dense ones.
  Tile part(DType type, int share, const char* name) const {
    const int own = run / share, down = threads / runs, lanes = min(runs, 32);
    const FragmentLayout layout{.reg = {{own, 1, 1}, {rows / down, 0, down}},
                                .lane = {{lanes, 1, own}, {32 / lanes, 0, 1}},
                                .warp = {{runs / lanes, 1, lanes * own}, {down * lanes / 32, 0, 32 / lanes}}};
    return fragment(type, {rows, columns / share}, {.name = name, .layout = layout});
  }

  int rows, runs, threads, run, columns;
};

}  // namespace

Kernel compress_kernel(const Params& p) {
  const DType in = p.get("in", f16), meta = p.get("meta", i16);
  const int factor = meta_factor(in, meta), group = group_size(in);
  const Tiling tiling(p, in, factor);
  const bool reports = p.get("status", false);

  return kernel("compress", [&] {
    Value M = dim("M"), K = dim("K");
    Tensor A = input("a", in, {M, K});
    Tensor V = output("values", in, {M, K / 2}), E = output("meta", meta, {M, K / factor});
    Tensor status = reports ? inout("status", u64, {1}) : Tensor();
    auto [row, column] = tiling.start(M, K);

    Tile dense = tiling.part(in, 1, "dense"), kept = tiling.part(in, 2, "kept");
    Tile words = tiling.part(meta, factor, "words");
    copy(A.at(row, column), dense);
    for (const auto& [i, w] : parallel(tiling.rows, tiling.columns / factor)) {
      Value word = cast(u32, 0), crowded = factor;  // where the first group with too many starts
      for (int at = factor - group; at >= 0; at -= group) {
        std::vector<Value> bits, set;
        Value count = 0;
        for (int e = at; e < at + group; ++e) {
          Value x = dense(i, w * factor + e);
          bits.push_back(bits_of(x));
          count = count + cast(i32, set.emplace_back(magnitude(x) != 0));
        }
        for (int e = at / 2; Value x : kept_of(set, bits)) kept(i, w * (factor / 2) + e++) = from_bits(in, x);
        word = word << 4 | nibble_of(set);
        crowded = select(count > group / 2, at, crowded);
      }
      words(i, w) = from_bits(meta, word);
      if (reports) {
        Value place = cast(i64, row + i) * K + (column + w * factor + crowded);
        if_(crowded < factor, [&] { atomic_min(status(0), cast(u64, place)); });
      }
    }
    copy(kept, V.at(row, column / 2));
    copy(words, E.at(row, column / factor));
  });
}

Kernel reset_status_kernel(const Params& /*p*/) {
  return kernel("reset_status", [] {
    Tensor status = output("status", u64, {1});
    grid({1}, 32);
    status(0) = ~std::uint64_t{0};
  });
}

Kernel decompress_kernel(const Params& p) {
  const DType in = p.get("in", f16), meta = p.get("meta", i16);
  const int factor = meta_factor(in, meta), group = group_size(in);
  const Tiling tiling(p, in, factor);

  return kernel("decompress", [&] {
    Value M = dim("M"), K = dim("K");
    Tensor V = input("values", in, {M, K / 2}), E = input("meta", meta, {M, K / factor});
    Tensor A = output("out", in, {M, K});
    auto [row, column] = tiling.start(M, K);

    Tile dense = tiling.part(in, 1, "dense"), kept = tiling.part(in, 2, "kept");
    Tile words = tiling.part(meta, factor, "words");
    copy(V.at(row, column / 2), kept);
    copy(E.at(row, column / factor), words);
    for (const auto& [i, w] : parallel(tiling.rows, tiling.columns / factor)) {
      Value word = bits_of(words(i, w));
      for (int at = 0; at < factor; at += group) {
        Value nibble = word >> (at / group * 4);
        for (int e = 0; e < group; ++e) {
          Value bits = cast(u32, 0);
          for (int which = 0; which < group / 2; ++which) {
            Value place = group == 2 ? (nibble >> 1) & 1 : (nibble >> (2 * which)) & 3;
            bits = select(place == e, bits_of(kept(i, w * (factor / 2) + (at / 2 + which))), bits);
          }
          dense(i, w * factor + (at + e)) = from_bits(in, bits);
        }
      }
    }
    copy(dense, A.at(row, column));
  });
}

Kernel prune_kernel(const Params& p) {
  const DType in = p.get("in", f16);
  const int group = group_size(in);
  const Tiling tiling(p, in, group);
  const bool in_place = p.get("in_place", false);

  return kernel("prune", [&] {
    Value M = dim("M"), K = dim("K");
    Tensor A = in_place ? inout("a", in, {M, K}) : input("a", in, {M, K});
    Tensor B = in_place ? A : output("out", in, {M, K});
    auto [row, column] = tiling.start(M, K);

    Tile dense = tiling.part(in, 1, "dense"), pruned = tiling.part(in, 1, "pruned");
    copy(A.at(row, column), dense);
    for (const auto& [i, g] : parallel(tiling.rows, tiling.columns / group)) {
      std::vector<Value> x;
      for (int e = 0; e < group; ++e) x.push_back(dense(i, g * group + e));
      for (int e = 0; e < group; ++e) {
        Value ahead = 0;  // of two equal magnitudes, the earlier is ahead
        for (int other = 0; other < e; ++other) ahead = ahead + cast(i32, magnitude(x[other]) >= magnitude(x[e]));
        for (int other = e + 1; other < group; ++other)
          ahead = ahead + cast(i32, magnitude(x[other]) > magnitude(x[e]));
        pruned(i, g * group + e) = from_bits(in, select(ahead < group / 2, bits_of(x[e]), 0));
      }
    }
    copy(pruned, B.at(row, column));
  });
}

}  // namespace kiln::ops

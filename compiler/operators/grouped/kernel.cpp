// Persistent blocks walk over the groups and take their tiles in turn, so each block reads each group's end once.
#include "grouped/kernel.h"

#include <kiln/language.h>

#include <vector>

#include "common/tile_order.h"
#include "gemm/pieces.h"

namespace kiln::ops {
namespace {

// One group's operands. Each view ends with the group, which starts at `first_row`, `first_column` or `first_depth`,
// along the axis that is split.
struct Group {
  Tensor a, b, sa, sb, out;
  Value first_row = 0, first_column = 0, first_depth = 0;

  Value rows() const { return out.extent(0) - first_row; }
  Value columns() const { return out.extent(1) - first_column; }
  Value depth() const { return a.extent(1) - first_depth; }
};

class GroupedProduct {
 public:
  explicit GroupedProduct(const Params& p)
      : axis_(group_axis(p.get("a_rank", 2), p.get("b_rank", 3))),
        scaled_(p.get("scaled", false)),
        fast_accum_(p.get("fast_accum", false)),
        tiling_(Tiling::read(p)) {
    Value G = dim("G"), M = dim("M"), N = dim("N"), K = dim("K");
    // An operand has one member for each group, unless it is the one that the groups divide.
    auto shape = [&](bool divided, std::vector<Value> extents) {
      if (!divided) extents.insert(extents.begin(), G);
      return extents;
    };
    using enum GroupAxis;
    all_.a = input("a", p.get("a", bf16), shape(axis_ == m || axis_ == k, {M, K}));
    all_.b = input("b", p.get("b", bf16), shape(axis_ == n || axis_ == k, {K, N}));
    if (scaled_) {
      all_.sa = input("sa", f32, axis_ == k ? std::vector{G * M} : shape(axis_ == m, {M}));
      all_.sb = input("sb", f32, axis_ == k ? std::vector{G * N} : shape(axis_ == n, {N}));
    }
    if (axis_ != none) ends_ = input("offs", i32, {G});
    all_.out = output("out", p.get("out", bf16), shape(axis_ == m || axis_ == n, {M, N}));

    if (axis_ == none) {
      auto [x, y, g] = grid({ceil_div(N, tiling_.n), ceil_div(M, tiling_.m), G}, tiling_.threads);
      multiply(group(g, 0, 0), y, x);
    } else {
      walk(G, axis_ == m ? M : axis_ == n ? N : K, p.get("blocks_per_sm", 1), p.get("team", 1), p.get("band", 16));
    }
  }

 private:
  // A team's blocks take neighbouring tiles along an axis that is not split, and so may share an operand's loads.
  void walk(Value groups, Value total, int blocks_per_sm, int team, int band) const {
    const int team_m = axis_ == GroupAxis::m ? 1 : team, team_n = team / team_m;
    Value teams = max(sm_count() * blocks_per_sm / team, 1);
    auto [first, member] = grid({teams, team}, tiling_.threads);

    Var next = var("next", i32, first);  // this team's next tile, counted from the current group's first
    Var reached = var("reached", i32, 0);
    for (Value g : serial(groups)) {
      Value begin = max(reached, 0), end = min(max(ends_(g), begin), total);
      reached = end;
      const Group own = group(g, begin, end);
      Value down = ceil_div(own.rows(), tiling_.m * team_m), across = ceil_div(own.columns(), tiling_.n * team_n);
      for (Value number : serial(next, down * across, teams)) {
        auto [row, column] = tile_in_bands(number, down, across, ceil_div(band, team_m));
        multiply(own, team_m > 1 ? row * team + member : row, team_n > 1 ? column * team + member : column);
        next += teams;
      }
      next -= down * across;
    }
  }

  Group group(Value g, Value begin, Value end) const {
    auto part = [&](const Tensor& whole, int divided_axis) {
      if (whole.rank() == 3) return whole.slice(g, all, all);
      return divided_axis == 0 ? whole.slice(span(0, end), all) : whole.slice(all, span(0, end));
    };
    const bool by_depth = axis_ == GroupAxis::k;
    Group own;
    own.a = part(all_.a, by_depth ? 1 : 0);
    own.b = part(all_.b, by_depth ? 0 : 1);
    own.out = part(all_.out, axis_ == GroupAxis::m ? 0 : 1);
    if (scaled_) {
      auto scales = [&](const Tensor& whole, Value count) {
        if (by_depth) return whole.slice(span(g * count, count));
        return whole.rank() == 1 ? whole : whole.slice(g, all);
      };
      own.sa = scales(all_.sa, own.out.extent(0));
      own.sb = scales(all_.sb, own.out.extent(1));
    }
    (by_depth ? own.first_depth : axis_ == GroupAxis::m ? own.first_row : own.first_column) = begin;
    return own;
  }

  void multiply(const Group& own, Value tile_row, Value tile_column) const {
    Value row = own.first_row + tile_row * tiling_.m, column = own.first_column + tile_column * tiling_.n;
    Tile a = alloc_shared(own.a.dtype(), {tiling_.m, tiling_.k}),
         b = alloc_shared(own.b.dtype(), {tiling_.k, tiling_.n});
    Tile sums = tiling_.accumulator(f32);
    clear(sums);
    for (Value k : pipelined(ceil_div(own.depth(), tiling_.k), tiling_.stages)) {
      copy(own.a.at(row, own.first_depth + k * tiling_.k), a);
      copy(own.b.at(own.first_depth + k * tiling_.k, column), b);
      tiling_.multiply(a, b, sums, {.fast_accum = fast_accum_});
    }
    if (scaled_) {
      // Through shared memory, the scales arrive while the last gemms run.
      Tile sa = alloc_shared(f32, {tiling_.m}), sb = alloc_shared(f32, {tiling_.n});
      copy(own.sa.at(row), sa);
      copy(own.sb.at(column), sb);
      tiling_.for_each(sums, [&](Value sum, Value i, Value j) { own.out(row + i, column + j) = sum * sa(i) * sb(j); });
    } else {
      tiling_.for_each(sums, [&](Value sum, Value i, Value j) { own.out(row + i, column + j) = sum; });
    }
  }

  GroupAxis axis_;
  bool scaled_, fast_accum_;
  Tiling tiling_;
  Group all_;
  Tensor ends_;
};

}  // namespace

Kernel grouped_kernel(const Params& p) {
  return kernel("grouped_gemm", [&] { const GroupedProduct traced(p); });
}

}  // namespace kiln::ops

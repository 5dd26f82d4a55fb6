// The generator's gemms: single ones, and the pipelined loops that take the compiler's fast paths.
#include <algorithm>

#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

using Kind = Argument::Kind;

struct Generator::Product {
  bool is_sparse() const { return meta.has_value(); }
  int per_word() const { return meta_factor(a, *meta); }
  Argument::Content meta_content() const {
    return a == f32 ? Argument::Content::metadata_of_pairs : Argument::Content::metadata_of_fours;
  }

  int m = 0, n = 0, k = 0;
  DType a = f16, b = f16, sums = f32;
  std::optional<DType> meta;
  GemmOptions options;
};

namespace {

template <class T>
std::vector<T> oriented(bool transposed, const T& first, const T& second) {
  return transposed ? std::vector<T>{second, first} : std::vector<T>{first, second};
}

}  // namespace

Generator::Product Generator::plan_product(int m, int n) {
  Product plan{m, n};
  plan.a = choices_.chance(tuned_ ? 20 : 50) ? choices_.pick({e4m3, i8, f32, u8, e5m2, i4, f64, u4, e2m1, i16})
                                             : choices_.pick({f16, bf16});
  plan.b = choices_.chance(10) ? choices_.pick({f16, bf16, e4m3, e5m2, i8, u8, f32}) : plan.a;
  if (tuned_ && bit_width(plan.a) <= 8 && choices_.chance(50)) plan.b = choices_.pick({f16, bf16});
  if (!tuned_ && bit_width(plan.a) == 16 && choices_.chance(10)) plan.b = choices_.pick({e4m3, i8});
  plan.sums = plan.a == f64 ? f64 : is_integer(plan.a) && is_integer(plan.b) && !choices_.chance(10) ? i32 : f32;
  const int widest = std::max({bit_width(plan.a), bit_width(plan.b), 8});
  plan.k =
      !tuned_ && choices_.chance(15) ? choices_.between(1, 50) : choices_.pick({32, 64, 128, 128, 96}) * 8 / widest;
  const std::initializer_list<DType> sparse_types{f16, bf16, f32, i8, u8, e4m3, e5m2};
  if (std::ranges::count(sparse_types, plan.a) != 0 && choices_.chance(20)) {
    plan.meta = choices_.pick({i16, i32, i8});
    plan.k = ceil_div(plan.k, plan.per_word()) * plan.per_word();
    plan.options.transpose_meta = choices_.chance(25);
  }
  plan.options.transpose_a = choices_.chance(25);
  plan.options.transpose_b = !choices_.chance(35);
  plan.options.tf32 = plan.a == f32 && choices_.chance(50);
  plan.options.fast_accum = (plan.a == e4m3 || plan.a == e5m2) && choices_.chance(30);
  return plan;
}

void Generator::small_product() {
  auto extent = [&] { return choices_.chance(35) ? choices_.between(1, 70) : choices_.pick({16, 64, 64, 32, 8}); };
  auto accumulates = [](const Buffer& tile) {
    return tile.is_large && !tile.shared && tile.rank() == 2 && tile.type == f32;
  };
  std::optional<Buffer> c = choices_.chance(60) ? find_tile(accumulates) : std::nullopt;
  const int m = c ? c->shape[0] : extent(), n = c ? c->shape[1] : extent();
  const Product plan = plan_product(m, n);
  auto operand = [&](DType type, const Shape& shape, int shared_percent) {
    if (choices_.chance(15)) {
      // A slice of a larger tile.
      const int axis = choices_.below(2);
      Shape twice = shape;
      twice[axis] *= 2;
      const Buffer whole = new_written_tile(type, twice, shared_percent);
      std::vector<Part> parts(2);
      parts[axis] = {index_below(2, 0) * shape[axis], shape[axis]};
      return script_.let(whole.slice(parts));
    }
    const auto found =
        find_tile([&](const Buffer& tile) { return tile.shape == shape && tile.type == type && !tile.is_large; });
    return found ? *found : new_written_tile(type, shape, shared_percent);
  };
  const GemmOptions& options = plan.options;
  const Buffer a = operand(plan.a, oriented(options.transpose_a, m, plan.is_sparse() ? plan.k / 2 : plan.k), 65);
  const Buffer b = operand(plan.b, oriented(options.transpose_b, plan.k, n), 85);
  std::optional<Buffer> meta;
  if (plan.is_sparse()) {
    meta.emplace(new_tile(*plan.meta, oriented(options.transpose_meta, m, plan.k / plan.per_word()), 80));
    script_.copy_in(declare(Kind::input, *plan.meta, meta->shape, plan.meta_content()), {0, 0}, *meta);
  }
  if (!c) {
    c.emplace(script_.tile(false, plan.sums, {m, n})).is_large = true;
    write(*c, true);
    visible_.tiles.push_back(*c);
  }
  script_.gemm(a, meta, b, *c, options);
}

// `out` = A B in tiles of m by n: one for each block if the grid has that shape, or else in a persistent loop.
void Generator::tiled_product(const Global& out, int m, int n) {
  const Product plan = plan_product(m, n);
  auto one_tile = [&](const Term& row, const Term& column) {
    Buffer c = script_.tile(false, plan.sums, {m, n});
    c.is_large = true;
    choices_.chance(10) ? write(c, true) : script_.fill(c, 0);
    const std::size_t before = visible_.tiles.size();
    visible_.tiles.push_back(c);
    product_loop(plan, c, out.shape, row, column);
    statements(15);
    epilogue(c, out, {row, column});
    if (visible_.tiles.size() == before + 1) visible_.tiles.pop_back();
  };
  const int across = ceil_div(out.shape[1], n), down = ceil_div(out.shape[0], m);
  if (across == columns_ && down == rows_ && !choices_.chance(15)) {
    const Term row = script_.let(place_[1] * m), column = script_.let(place_[0] * n);
    return one_tile(row, column);
  }

  const Term columns = script_.let(apply("ceil_div", script_.size(out.shape[1]), n));
  const Term tiles = columns * apply("ceil_div", script_.size(out.shape[0]), m);
  const int blocks = columns_ * rows_;
  script_.serial(place_[2], tiles, blocks == sm_count_ ? Term(sm_count(), "sm_count()") : number(blocks),
                 [&](const Term& index) {
                   scope([&] {
                     visible_.integers.push_back(index);
                     const Term row = script_.let(index / columns * m), column = script_.let(index % columns * n);
                     one_tile(row, column);
                   });
                 });
}

void Generator::product_loop(const Product& plan, const Buffer& c, const Shape& size, const Term& row,
                             const Term& column) {
  enum class Twist : std::uint8_t { none, views, table, gather, expanded, feedback, chained, kept, pieces, twin };
  const Twist twist = tuned_ && choices_.chance(75)
                          ? choices_.pick({Twist::chained, Twist::chained, Twist::views, Twist::gather, Twist::pieces,
                                           Twist::expanded, Twist::twin})
                      : choices_.chance(65) ? static_cast<Twist>(choices_.between(1, 9))
                                            : Twist::none;
  const GemmOptions& options = plan.options;
  const bool ta = options.transpose_a, tb = options.transpose_b, sparse = plan.is_sparse();
  const int unit = sparse ? plan.per_word() : 1, halves = sparse ? 2 : 1, kept = plan.k / halves;
  const int trips = choices_.pick({2, 3, 5, 1, 7, 0});
  const int depth = trips * plan.k - (trips > 0 && choices_.chance(40) ? choices_.below(plan.k / unit) * unit : 0);

  // Sparse values must leave their range together with their metadata, so they take no twist that moves them.
  const bool feeds_back = twist == Twist::feedback && !sparse;
  Shape a_extents = oriented(ta, feeds_back ? plan.m : size[0], depth / halves);
  if (feeds_back) a_extents.insert(a_extents.begin(), columns_ * rows_);
  const Global whole_a = declare(feeds_back ? Kind::inout : Kind::input, plan.a, a_extents);
  const Global whole_b = declare(Kind::input, plan.b, oriented(tb, depth, size[1]));
  auto viewed = [&](const Global& tensor) {
    std::vector<Part> parts;
    for (const int extent : tensor.shape) {
      const Term start = script_.let(choices_.chance(60) ? integer() * 16 : script_.run_time(choices_.below(20)));
      parts.push_back(choices_.chance(70) ? Part{start, script_.run_time(extent - choices_.below(extent / 2 + 1))}
                                          : Part{});
    }
    return script_.let(tensor.slice(parts));
  };
  const Global A = feeds_back                         ? script_.let(whole_a.slice({{place_[2]}, {}, {}}))
                   : twist == Twist::views && !sparse ? viewed(whole_a)
                                                      : whole_a;
  const Global B = twist == Twist::views ? viewed(whole_b) : whole_b;

  const Buffer a = new_tile(plan.a, oriented(ta, plan.m, kept), 90),
               b = new_tile(plan.b, oriented(tb, plan.k, plan.n), 97);
  std::optional<Buffer> meta;
  std::optional<Global> E;
  if (sparse) {
    E.emplace(
        declare(Kind::input, *plan.meta, oriented(options.transpose_meta, size[0], depth / unit), plan.meta_content()));
    meta.emplace(new_tile(*plan.meta, oriented(options.transpose_meta, plan.m, plan.k / unit), 90));
  }
  if (twist == Twist::kept) {
    script_.fill(b, 1);
    visible_.tiles.push_back(b);
  }

  const RowIndex row_of = twist == Twist::gather && !sparse ? row_index(plan.m, size[0], row) : nullptr;
  std::optional<Buffer> twin;
  if (twist == Twist::twin && plan.m * plan.n <= 64 * threads_) {
    twin.emplace(script_.tile(false, plan.sums, c.shape));
    script_.fill(*twin, 0);
  }

  auto chain = [&](const Term& step) {
    const DType type = tuned_ ? f16 : choices_.pick({f16, bf16, e4m3});
    const int width = plan.n;
    const Buffer score = script_.tile(false, plan.sums, c.shape), peak = script_.tile(false, plan.sums, {plan.m});
    const Buffer weight = new_tile(type, c.shape, 15), v = new_tile(type, {width, width}, 97);
    const bool turned = choices_.chance(40);
    script_.copy_in(declare(Kind::input, type, {width * 3, width}), {step * width, 0}, v);
    script_.fill(score, 0);
    script_.gemm(a, meta, b, score, options);
    script_.along("reduce_max", score, peak, 1);
    script_.parallel({plan.m, width}, [&](const Terms& at) {
      script_.store(score, at, as(i32, score(at) - peak({at[0]})) % (small + 1));
    });
    auto rescale = [&] {
      script_.parallel({plan.m, width},
                       [&](const Terms& at) { script_.store(c, at, c(at) * (as(i32, peak({at[0]})) % 2)); });
    };
    const int place = choices_.below(4);
    if (place == 0) rescale();
    script_.copy(score, weight);
    if (place == 1) rescale();
    script_.gemm(weight, {}, v, c, {.transpose_b = turned});
    if (place == 2) choices_.chance(50) ? rescale() : script_.along("reduce_sum", score, peak, 1);
  };

  auto trip = [&](const Term& index) {
    visible_.trip.emplace(index);
    visible_.integers.push_back(index);
    const Term step = twist == Twist::table ? script_.let(declare(Kind::input, i32, {8})({index})) : index;
    const Term a_row = feeds_back ? Term(0) : row;
    if (row_of) {
      const Term shift = choices_.chance(15) ? script_.run_time(choices_.pick({3, 16})) : Term(0);
      const bool masks = choices_.chance(25);
      script_.parallel({a.shape[0], a.shape[1]}, [&](const Terms& at) {
        const Term &i = at[ta ? 1 : 0], &j = at[ta ? 0 : 1];
        const Term loaded = A(oriented(ta, row_of(i), step * kept + shift + j));
        script_.store(a, at, masks ? choose(apply("<", i + step, plan.m - 3), loaded, as(plan.a, 0)) : loaded);
      });
    } else if (twist == Twist::pieces && !sparse) {
      copy_in_pieces(A, oriented(ta, a_row, step * kept), a);
    } else {
      script_.copy_in(A, oriented(ta, a_row, step * kept), a);
    }
    if (sparse) script_.copy_in(*E, oriented(options.transpose_meta, row, step * (plan.k / unit)), *meta);
    if (twist == Twist::pieces) {
      copy_in_pieces(B, oriented(tb, step * plan.k, column), b);
    } else {
      script_.copy_in(B, oriented(tb, step * plan.k, column), b);
    }

    const std::size_t before = visible_.tiles.size();
    if (!sparse) visible_.tiles.push_back(a);
    statements(12);
    if (twist == Twist::chained && plan.sums == f32 && plan.n <= 80) {
      chain(step);
    } else if (twist == Twist::expanded && !sparse) {
      const Buffer expanded = script_.tile(false, plan.b, a.shape);
      const int group = choices_.pick({kept, 16, 32});
      const Global factors =
          declare(Kind::input, choices_.pick({f16, f32, i8}), oriented(tb, size[0], ceil_div(depth + 1, group)));
      const bool is_regular = tuned_ || choices_.chance(50);
      script_.parallel({a.shape[0], a.shape[1]}, [&](const Terms& at) {
        const Term factor =
            is_regular ? as(i32, factors(oriented(tb, row + at[ta ? 1 : 0], (step * kept + at[ta ? 0 : 1]) / group)))
                       : as(i32, factors({at[1] % 3, step}));
        script_.store(expanded, at, magnitude(as(f32, a(at)) * (factor % 2)));
      });
      script_.gemm(expanded, {}, b, c, options);
    } else if (twin) {
      script_.gemm(a, meta, b, c, options);
      script_.gemm(a, meta, b, *twin, options);
    } else if (choices_.chance(8)) {
      script_.branch(condition(), [&] { script_.gemm(a, meta, b, c, options); });
    } else {
      script_.gemm(a, meta, b, c, options);
    }
    if (feeds_back) {
      const Term shift = choices_.below(3), ahead = index + choices_.between(1, 2);
      script_.copy_out(a, A, oriented(ta, shift, ahead * kept));
    }
    statements(12);
    if (!sparse && visible_.tiles.size() == before + 1) visible_.tiles.pop_back();
  };
  const Term count = choices_.chance(70) ? apply("ceil_div", script_.run_time(depth), plan.k) : Term(trips);
  script_.pipelined(count, tuned_ ? choices_.between(2, 4) : choices_.pick({2, 3, 4, 0, 5}),
                    [&](const Term& index) { scope([&] { trip(index); }); });
  if (twin) script_.parallel({plan.m, plan.n}, [&](const Terms& at) { script_.store(c, at, c(at) + (*twin)(at)); });
}

void Generator::epilogue(const Buffer& c, const Global& out, const Terms& start) {
  choices_.maybe(30, [&] { write_elements(c, false); });
  switch (choices_.below(9)) {
    case 8: {
      const Global residual = choices_.chance(50) ? out : declare(Kind::input, f32, out.shape);
      return script_.parallel({c.shape[0], c.shape[1]}, [&](const Terms& at) {
        const Terms place{start[0] + at[0], start[1] + at[1]};
        script_.store(out, place, as(f32, c(at)) + as(f32, residual(place)));
      });
    }
    case 4: {
      const Buffer staged = new_tile(out.type, c.shape, 80);
      script_.copy(c, staged);
      return script_.copy_out(staged, out, start);
    }
    case 5: {
      // The same shift for all blocks keeps their windows apart.
      const Term top = script_.run_time(choices_.below(20)), left = script_.run_time(choices_.pick({0, 16, 3}));
      const Term width = script_.run_time(out.shape[1] - choices_.below(out.shape[1]));
      return script_.copy_out(c, out.slice({{top, out.shape[0]}, {left, width}}), start);
    }
    case 3:
      // The block's own rows, in another order.
      return script_.parallel({c.shape[0], c.shape[1]}, [&](const Terms& at) {
        const Terms place{start[0] + (at[0] + 5) % c.shape[0], start[1] + at[1]};
        out.type == f32 ? script_.update("add", out, place, as(f32, c(at))) : script_.store(out, place, c(at));
      });
    case 6:
      return each_element(c.shape, {},
                          [&](const Terms& at) { script_.store(out, {start[0] + at[0], start[1] + at[1]}, c(at)); });
    case 7:
      if (bit_width(out.type) == 32) return script_.add_out(c, out, start);
      [[fallthrough]];
    default: script_.copy_out(c, out, start);
  }
}

}  // namespace kiln::fuzz

#include "compiler/operators/gemm/kernels.h"

#include <vector>

#include "compiler/operators/gemm/pieces.h"

namespace kiln::ops {
namespace {

// The sizes of the output, which may be a batch of matrices.
struct Shape {
  explicit Shape(const Params& p)
      : batched(p.get("batched", false)), L(batched ? dim("L") : cast(i32, 1)), M(dim("M")), N(dim("N")) {}

  std::vector<Value> extents(Value rows, Value columns) const {
    return batched ? std::vector{L, rows, columns} : std::vector{rows, columns};
  }
  Tensor matrix(const Tensor& tensor, Value batch) const { return batched ? tensor.slice(batch, all, all) : tensor; }

  bool batched;
  Value L, M, N;
};

// Where a block works: its tile of the output, and its part of K.
struct Place {
  Value batch, row, column, split;
};

Place open_grid(const Shape& shape, const Tiling& tiling, bool is_split, Value splits) {
  const Value across = ceil_div(shape.N, tiling.n), down = ceil_div(shape.M, tiling.m), zero = cast(i32, 0);
  if (!shape.batched && !is_split) {
    auto [x, y] = grid({across, down}, tiling.threads);
    return {zero, y * tiling.m, x * tiling.n, zero};
  }
  auto [x, y, z] = grid({across, down, is_split ? shape.L * splits : shape.L}, tiling.threads);
  if (!shape.batched) return {zero, y * tiling.m, x * tiling.n, z};
  return {is_split ? z / splits : z, y * tiling.m, x * tiling.n, is_split ? z % splits : zero};
}

// Declares the operands and the grid, and forms one block's sums.
struct Multiplication {
  Multiplication(const Params& p, bool is_split)
      : tiling(Tiling::read(p)),
        shape(p),
        K(dim("K")),
        A(input("a", p.get("a", f16), shape.extents(shape.M, K))),
        B(input("b", p.get("b", f16), shape.extents(K, shape.N))),
        splits(scalar("splits", i32)),
        place(open_grid(shape, tiling, is_split, splits)),
        sums(tiling.accumulator(p.get("sum", f32))) {
    const Tile a = alloc_shared(A.dtype(), {tiling.m, tiling.k}), b = alloc_shared(B.dtype(), {tiling.k, tiling.n});
    const Value steps = ceil_div(K, tiling.k);
    const auto [first, count] = is_split ? share_of_steps(steps, place.split, splits) : std::pair(cast(i32, 0), steps);
    clear(sums);
    for (Value step : pipelined(count, tiling.stages)) {
      copy(shape.matrix(A, place.batch).at(place.row, (first + step) * tiling.k), a);
      copy(shape.matrix(B, place.batch).at((first + step) * tiling.k, place.column), b);
      tiling.multiply(a, b, sums, {.tf32 = p.get("tf32", false)});
    }
  }

  Tiling tiling;
  Shape shape;
  Value K;
  Tensor A, B;
  Value splits;
  Place place;
  Tile sums;
};

// Declares the output and what goes into it beside the sums.
class Epilogue {
 public:
  Epilogue(const Params& p, const Shape& shape)
      : shape_(shape),
        scales_(p.get("scales", false)),
        accumulates_(p.get("accumulates", false)),
        has_bias_(p.get("has_bias", false)),
        out_((accumulates_ ? inout : output)("out", p.get("out", f16), shape.extents(shape.M, shape.N))),
        bias_(input("bias", p.get("bias", f32), {has_bias_ ? shape.N : cast(i32, 0)})),
        type_(out_.dtype() == i32 || out_.dtype() == f64 ? out_.dtype() : f32),
        alpha_(scalar("alpha", type_)),
        beta_(scalar("beta", type_)) {}

  void store(const Tiling& tiling, const Tile& sums, const Place& place) const {
    const Tensor out = shape_.matrix(out_, place.batch);
    tiling.for_each(sums, [&](Value sum, Value i, Value j) {
      const Value row = place.row + i, column = place.column + j;
      // Integers wrap, as their sums do.
      const auto term = [&](Value x) { return type_ == i32 ? cast(u32, x) : cast(type_, x); };
      Value result = scales_ ? term(alpha_) * term(sum) : term(sum);
      if (accumulates_) result = result + term(beta_) * term(out(row, column));
      if (has_bias_) result = result + term(bias_(column));
      out(row, column) = result;
    });
  }

 private:
  const Shape& shape_;
  bool scales_, accumulates_, has_bias_;
  Tensor out_, bias_;
  DType type_;
  Value alpha_, beta_;
};

std::vector<Value> extents_of_parts(const Shape& shape, Value splits) {
  return {shape.L, splits, shape.M, ceil_div(shape.N, part_columns) * part_columns};
}

}  // namespace

Kernel gemm_kernel(const Params& p) {
  return kernel("gemm", [&] {
    const bool is_split = p.get("split", false);
    const Multiplication product(p, is_split);
    const auto& [batch, row, column, split] = product.place;
    const Tiling& tiling = product.tiling;
    const Epilogue epilogue(p, product.shape);
    const auto finish = [&] { epilogue.store(tiling, product.sums, product.place); };
    if (!is_split) return finish();

    const Value across = ceil_div(product.shape.N, tiling.n), down = ceil_div(product.shape.M, tiling.m);
    const Value tile = (batch * down + row / tiling.m) * across + column / tiling.n;
    merge_splits(product.sums, tiling.threads, tile, product.shape.L * down * across, split, product.splits, finish);
  });
}

Kernel gemm_parts_kernel(const Params& p) {
  return kernel("gemm", [&] {
    const Multiplication product(p, /*is_split=*/true);
    const Place& place = product.place;
    const Tensor parts = output("parts", product.sums.dtype(), extents_of_parts(product.shape, product.splits));
    product.tiling.for_each(product.sums, [&](Value sum, Value i, Value j) {
      parts(place.batch, place.split, place.row + i, place.column + j) = sum;
    });
  });
}

Kernel gemm_merge_kernel(const Params& p) {
  return kernel("gemm", [&] {
    const Tiling tiling = {.m = 4, .n = 32 * part_columns, .threads = 128};
    const Shape shape(p);
    const Value splits = dim("splits");
    const Tensor parts = input("parts", p.get("sum", f32), extents_of_parts(shape, splits));
    const Epilogue epilogue(p, shape);
    const Place place = open_grid(shape, tiling, /*is_split=*/false, splits);
    const Tile sums = tiling.accumulator(parts.dtype());
    sum_parts(sums, tiling.threads, splits, [&](Value split, Value i, Value j) -> Value {
      return parts(place.batch, split, place.row + i, place.column + j);
    });
    epilogue.store(tiling, sums, place);
  });
}

}  // namespace kiln::ops

#include "nested/kernels.h"

#include <kiln/language.h>

#include <bit>
#include <utility>

#include "common/tile_order.h"

namespace kiln::ops {
namespace {

constexpr int vector_bytes = 16;

// Declares the arguments and the grid, and finds the record that this block's tile belongs to.
template <template <class> class Record>
std::pair<Record<Value>, Value> find_record(int capacity, int threads) {
  Tensor firsts = table("firsts", i32, {capacity}), records = table("records", i64, {capacity, words_of<Record>});
  Value count = scalar("count", i32), tiles = scalar("tiles", i32);
  auto [tile] = grid({tiles}, threads);  // they come longest first

  Value index = cast(i32, 0);
  for (int step = static_cast<int>(std::bit_floor(capacity - 1U)); step > 0; step /= 2) {
    index = select(index + step < count && firsts(index + step) <= tile, index + step, index);
  }
  const Record<Value> record = [&]<int... Word>(std::integer_sequence<int, Word...>) {
    return Record<Value>{records(index, Word)...};
  }(std::make_integer_sequence<int, words_of<Record>>());
  Value own_tile = tile - firsts(index);
  return {record, own_tile};
}

// No extent passes 2^30 by much. Knowing that, the compiler keeps the indices in 32 bits.
Value extent(Value stored) { return min(cast(i32, stored), 3 << 29); }

Tensor matrix_at(Value address, DType type, Value rows, Value columns, Value pitch, bool transposed, bool aligned) {
  Value start = aligned ? multiple_of(address, vector_bytes) : address;
  Value step = aligned ? multiple_of(pitch, 8 * vector_bytes / bit_width(type)) : pitch;
  return transposed ? tensor_at(start, type, {rows, columns}, {1, step})
                    : tensor_at(start, type, {rows, columns}, {step, 1});
}

// Neighbouring threads take neighbouring elements of a row, which keeps accesses together whatever their alignment.
Loop<2> element_by_element(int rows, int columns, int threads) {
  constexpr int lanes = 32;
  const int warps = threads / lanes;
  return parallel(rows, columns)
      .with_layout({.reg = {{ceil_div(columns, lanes), 1, lanes}, {ceil_div(rows, warps), 0, warps}},
                    .lane = {{lanes, 1, 1}},
                    .warp = {{warps, 0, 1}}});
}

}  // namespace

Kernel nested_kernel(const Params& p) {
  constexpr int band = 8;
  const DType type = p.get("type", f16);
  const int bm = p.get("block_m", 128), bn = p.get("block_n", 128), bk = p.get("block_k", 64);
  const int threads = p.get("threads", 256), store_n = p.get("store_n", bn), bytes = bit_width(type) / 8;
  if (store_n < 1 || bn % store_n != 0) throw Error({}, "store_n of nested_bmm must divide its block_n");

  return kernel("nested_bmm", [&] {
    const auto found = find_record<ProductRecord>(p.get("capacity", 64), threads);
    const ProductRecord<Value>& member = found.first;
    Value M = extent(member.m), N = extent(member.n), K = extent(member.k);
    Tensor A = matrix_at(member.a, type, M, K, member.a_pitch, p.get("a_transposed", false), bytes == 2);
    Tensor B = matrix_at(member.b, type, K, N, member.b_pitch, p.get("b_transposed", false), bytes == 2);
    const auto place = tile_in_bands(found.second, ceil_div(M, bm), ceil_div(N, bn), band);
    Value row = place[0] * bm, column = place[1] * bn;

    Tile a = alloc_shared(type, {bm, bk}), b = alloc_shared(type, {bk, bn});
    Tile sums = fragment(type == f64 ? f64 : f32, {bm, bn});
    clear(sums);
    for (Value k : pipelined(ceil_div(K, bk), p.get("stages", 3))) {
      copy(A.at(row, k * bk), a);
      copy(B.at(k * bk, column), b);
      gemm(a, b, sums);
    }

    Value aligned =
        member.out_column_stride == 1 && ((member.out | member.out_row_stride * bytes) & (vector_bytes - 1)) == 0;
    auto aligned_out = [&] { return matrix_at(member.out, type, M, N, member.out_row_stride, false, true); };
    Tensor out = tensor_at(member.out, type, {M, N}, {member.out_row_stride, member.out_column_stride});
    if (bytes > 2) {
      return if_(aligned, [&] { copy(sums, aligned_out().at(row, column)); }, [&] { copy(sums, out.at(row, column)); });
    }
    // A thread's own sums would make short stores, so they pass through shared memory.
    Tile staged = alloc_shared(type, {bm, store_n});
    for (int first = 0; first < bn; first += store_n) {
      copy(sums.slice(all, span(first, store_n)), staged);
      if_(
          aligned, [&] { copy(staged, aligned_out().at(row, column + first)); },
          [&] {
            for (const auto& [i, j] : element_by_element(bm, store_n, threads))
              out(row + i, column + first + j) = staged(i, j);
          });
    }
  });
}

Kernel repack_kernel(const Params& p) {
  const DType type = p.get("type", f16);
  const int rows = p.get("rows", 32), columns = p.get("columns", 128), threads = 256;

  return kernel("repack", [&] {
    const auto [job, tile] = find_record<RepackRecord>(p.get("capacity", 64), threads);
    Value M = extent(job.rows), N = extent(job.columns), across = ceil_div(N, columns);
    Value row = max(tile / across, 0) * rows, column = max(tile % across, 0) * columns;
    Tensor from = tensor_at(job.from, type, {M, N}, {job.row_stride, job.column_stride});
    Tile held = alloc_shared(type, {rows, columns});
    for (const auto& [i, j] : element_by_element(rows, columns, threads)) held(i, j) = from(row + i, column + j);
    copy(held, matrix_at(job.to, type, M, extent(job.pitch), job.pitch, false, true).at(row, column));
  });
}

}  // namespace kiln::ops

// 2:4 sparsity. A dense (M, K) matrix becomes values (M, K / 2) and metadata (M, K / `meta_factor`) of `i8`, `i16` or
// `i32` words. Elements are `f16`, `bf16`, `f32` (which is 1:2), `i8`, `u8`, `e4m3` or `e5m2`.
#pragma once

#include <kiln/ops/options.h>

#include <optional>

namespace kiln::ops {

struct CompressOptions {
  /// Waits for the result, and throws an `Error` that names the first group with too many non-zeros. Without it nothing
  /// waits or allocates, and such a group keeps its first ones.
  bool check = true;
  /// One `i64` on the device. It receives row * K + column of the start of that group, or -1 if there is none.
  std::optional<TensorView> status;
  CallOptions call;
};

struct SparseOptions {
  CallOptions call;
};

struct Compressed {
  Array values, meta;
};

/// `i32` for 8-bit integers, else `i16`.
constexpr DType default_meta_type(DType type) { return type == i8 || type == u8 ? i32 : i16; }

/// Minus zero counts as zero. A group with too few non-zeros keeps its last free positions as well.
void compress(const TensorView& a, const TensorView& values, const TensorView& meta,
              const CompressOptions& options = {});
/// The same into new arrays.
Compressed compress(const TensorView& a, std::optional<DType> meta_type = {}, const CompressOptions& options = {});

void decompress(const TensorView& values, const TensorView& meta, const TensorView& out,
                const SparseOptions& options = {});

/// Keeps each group's largest magnitudes, the earlier of equal ones, and zeroes the rest. NaN is the largest. K may be
/// anything, and `out` may be `a`.
void prune(const TensorView& a, const TensorView& out, const SparseOptions& options = {});

/// `out = A b`, where `b` is (K, N) and has A's type, or the other 8-bit type of its kind. `out` is `i32` for integers,
/// else `f32`, `f16` or `bf16`. `f32` operands are cut to tf32.
void sparse_gemm(const TensorView& values, const TensorView& meta, const TensorView& b, const TensorView& out,
                 const SparseOptions& options = {});

/// The same results bit for bit, by plain loops over views of host memory. They compile nothing.
namespace host {

void compress(const TensorView& a, const TensorView& values, const TensorView& meta);
/// Refuses a nibble that the format does not allow.
void decompress(const TensorView& values, const TensorView& meta, const TensorView& out);
void prune(const TensorView& a, const TensorView& out);

}  // namespace host
}  // namespace kiln::ops

#include "sparse/format.h"

#include <fmt/format.h>
#include <kiln/tile.h>

namespace kiln::ops {

void check_sparse_matrix(const Checks& check, std::string_view name, const TensorView& matrix) {
  check.rank(name, matrix, {2});
  check.type(name, matrix, {f16, bf16, f32, i8, u8, e4m3, e5m2});
}

void check_whole_words(const Checks& check, std::string_view name, std::int64_t k, DType type, DType meta_type) {
  const int factor = meta_factor(type, meta_type);
  if (k % factor == 0) return;
  check.refuse(name,
               fmt::format("has K = {}, which does not fill whole {} words of metadata, each for {} elements of {}", k,
                           dtype_name(meta_type), factor, dtype_name(type)),
               meta_type == i8 ? "pad K with zeros" : "pad K with zeros, or use narrower metadata");
}

void check_compressed(const Checks& check, std::string_view name, std::int64_t m, std::int64_t k,
                      const TensorView& values, const TensorView& meta) {
  check.type("meta", meta, {i8, i16, i32});
  check_whole_words(check, name, k, values.dtype(), meta.dtype());
  check.shape("values", values, {m, k / 2}, "(M, K / 2)");
  check.shape("meta", meta, {m, k / meta_factor(values.dtype(), meta.dtype())}, "(M, K / meta_factor)");
}

void check_compressed(const Checks& check, std::string_view name, const TensorView& dense, const TensorView& values,
                      const TensorView& meta) {
  check_sparse_matrix(check, name, dense);
  check.same_type("values", values, name, dense);
  check_compressed(check, name, dense.extent(0), dense.extent(1), values, meta);
}

void refuse_crowded(const Checks& check, DType type, std::int64_t row, std::int64_t column) {
  const int group = group_size(type);
  check.refuse("a",
               fmt::format("is not {}:{} sparse: row {} has more than {} non-zero{} in columns {} to {}", group / 2,
                           group, row, group / 2, group == 2 ? "" : "s", column, column + group - 1),
               "prune it first");
}

}  // namespace kiln::ops

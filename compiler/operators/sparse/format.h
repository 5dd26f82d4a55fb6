// The rules of the 2:4 format that its operators share.
#pragma once

#include <kiln/ops/define/checks.h>
#include <kiln/view.h>

#include <cstdint>
#include <string_view>

namespace kiln::ops {

/// How many dense elements one nibble of metadata describes. Half of them are kept.
constexpr int group_size(DType type) { return type == f32 ? 2 : 4; }

/// Refuses all but a matrix of a type that has a sparse form.
void check_sparse_matrix(const Checks& check, std::string_view name, const TensorView& matrix);

/// Refuses a K that does not fill whole words. `name` is the operand that K was taken from.
void check_whole_words(const Checks& check, std::string_view name, std::int64_t k, DType type, DType meta_type);

/// Refuses `values` and `meta` unless they have the types and shapes of a compressed (m, k) matrix.
void check_compressed(const Checks& check, std::string_view name, std::int64_t m, std::int64_t k,
                      const TensorView& values, const TensorView& meta);
/// The same for a compressed `dense`.
void check_compressed(const Checks& check, std::string_view name, const TensorView& dense, const TensorView& values,
                      const TensorView& meta);

/// Reports the group of `a` that starts there, which has too many non-zeros.
[[noreturn]] void refuse_crowded(const Checks& check, DType type, std::int64_t row, std::int64_t column);

}  // namespace kiln::ops

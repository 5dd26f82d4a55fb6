// The kernels of `nested_bmm`. Each takes (firsts, records, count, tiles): a table of `capacity` records of which
// `count` are in use, the number of each one's first tile, and the number of all tiles.
#pragma once

#include <kiln/kernel.h>

#include <cstdint>

namespace kiln::ops {

/// One product. The lines of `a` and `b` lie `pitch` elements apart: rows, or columns if the kernel is told that the
/// operand is transposed. For 16-bit types every line starts at a multiple of 16 bytes.
template <class Number>
struct ProductRecord {
  Number m, n, k, a, a_pitch, b, b_pitch, out, out_row_stride, out_column_stride;
};

/// One copy of a matrix with any strides into aligned rows.
template <class Number>
struct RepackRecord {
  Number rows, columns, from, row_stride, column_stride, to, pitch;
};

template <template <class> class Record>
constexpr int words_of = sizeof(Record<std::int64_t>) / sizeof(std::int64_t);

Kernel nested_kernel(const Params& p);
Kernel repack_kernel(const Params& p);

}  // namespace kiln::ops

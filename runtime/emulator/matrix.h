// The tensor-core instructions that exist, and their arithmetic.
#pragma once

#include <kiln/dtype.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace kiln::runtime::emulator {

struct MatrixInstruction {
  const char* spelling = nullptr;
  bool warpgroup = false, sparse = false, saturates = false;
  int m = 0, n = 0, k = 0;          // k counts dense elements
  DType a = f16, b = f16, d = f32;  // f32 operands are tf32
  int first_version = 0;            // the oldest architecture that has it

  /// The elements of a row of A that are stored.
  int a_columns() const { return sparse ? k / 2 : k; }
  /// The rows that one warp computes.
  int warp_rows() const { return warpgroup ? m / 4 : m; }
};

/// Reads the PTX spelling of an mma or wgmma. Gives nothing if no architecture has it, or if its sums are f16.
std::optional<MatrixInstruction> parse_matrix_instruction(const char* spelling);

/// The values of the codes of a type of at most 16 bits.
const float* value_table(DType type);

/// Decodes `count` packed elements, as the tensor cores read them, to `to[0]`, `to[stride]` and so on.
void unpack(DType type, const void* from, int count, double* to, std::ptrdiff_t stride = 1);

/// One warp's share of an instruction, in row-major matrices.
struct Product {
  static constexpr std::size_t max_a = std::size_t{16} * 64, max_b = std::size_t{64} * 256;

  /// Sizes the matrices for any instruction.
  void prepare();
  /// Adds A B to the accumulators. `lanes` has each lane's registers, in which value i is in row l / 4, or 8 lower if
  /// i / 2 is odd, and in column 8 * (i / 4) + 2 * (l % 4) + i % 2.
  void add_to(const MatrixInstruction& instruction, void* const* lanes, bool accumulate);

  std::vector<double> a, b;
  std::vector<int> b_row;  // that each element of `a` multiplies

 private:
  void sum_exactly(const MatrixInstruction& instruction, int row, int column, double* sums) const;
  void sum_as_fp8(const MatrixInstruction& instruction, int row, int column, double* sums) const;

  std::vector<int> a_exponents_, b_exponents_;
};

}  // namespace kiln::runtime::emulator

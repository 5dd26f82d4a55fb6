// The tensor-core instructions, and the layouts of their operands.
#pragma once

#include <kiln/dtype.h>

#include <optional>

#include "compiler/prelude/prelude.h"
#include "compiler/targets/target.h"
#include "dialects/layout/fragment.h"

namespace kiln::compiler {

/// Element types that one instruction takes in any mix.
enum class Family : std::uint8_t { half, brain, tensor_float, real64, float8, integer8, integer4 };

std::optional<Family> family_of(DType type);

struct Instruction {
  int first_version;
  Family family;
  bool warpgroup, sparse;
  int m, n, k;  // for a warpgroup, n is the widest; k counts dense elements

  DType accumulator() const;
  /// Whether a wgmma has this `n`.
  bool has_width(int width) const;
};

/// The best instruction of that kind on `target`, if it has one.
std::optional<Instruction> find_instruction(const Target& target, Family family, bool warpgroup, bool sparse);

MatrixCall matrix_call(const Instruction& instruction, int n, DType a, DType b, bool a_in_registers);

/// How a gemm's warps share its accumulator. For wgmma the counts are of warpgroups.
struct WarpSplit {
  int along_m = 1, along_n = 1;
  int copies = 1;        // warps left over, which repeat the others' work
  int tiles_m = 1;       // instructions along M in each
  int width = 8;         // columns in each
  bool widened = false;  // K is permuted, in both operands alike, so that a lane holds one run of it
  int interleaved = 1;   // instructions that take turns at the columns, so that ldmatrix can transpose pairs of bytes
};

/// Registers count an instruction's own, then its steps along N, then along M.
layout::Fragment accumulator_layout(const Instruction& instruction, const WarpSplit& split);
/// For a (rows, `depth`) tile of kept values. Registers count an instruction's own, then steps along K, then along M.
layout::Fragment a_layout(const Instruction& instruction, const WarpSplit& split, int bits, int depth);
/// For a (`depth`, columns) tile. Registers count an instruction's own, then steps along K, then along N.
layout::Fragment b_layout(const Instruction& instruction, const WarpSplit& split, int bits, int depth);

/// Sparse metadata is held as `i32` words for 8-bit elements and as `i16` words otherwise, two words for each
/// instruction along K. Registers count steps along K, then along M.
DType meta_word(const Instruction& instruction);
/// Where an instruction reads only half of the lanes, the next reads the others.
int steps_per_meta_register(const Instruction& instruction, int steps);
layout::Fragment meta_layout(const Instruction& instruction, const WarpSplit& split, int steps);

}  // namespace kiln::compiler

// Chooses how to tile a dense product.
#pragma once

#include <cstdint>
#include <vector>

#include "common/cost_model.h"

namespace kiln::ops {

/// How a kernel adds up its products. Those of fp8 lose bits in the tensor cores, so most kernels add them apart.
enum class Sums : std::uint8_t {
  plain,
  promoted,  // by the compiler
  in_blocks  // by the kernel, with their scales
};

/// All that the choice depends on.
struct GemmProblem {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  DType a = f16, out = f16;
  bool tf32 = false;
  bool a_along_k = true, b_along_k = true;  // whether K is the operand's axis of stride 1
  double straddling = 0;                    // as in `Product`
  bool aligned = true;                      // whether both operands' rows start at multiples of 16 bytes
  Sums sums = Sums::plain;
  bool gated = false;  // whether half the columns are the others' partners
  bool batch_invariant = false;

  Product product(const Machine& machine) const;
  bool operator==(const GemmProblem&) const = default;
};

/// A few tiles that suit a problem, largest first, for the compiler to place. They do not depend on M beyond whether it
/// is tiny.
std::vector<GemmChoice> gemm_candidates(const Machine& machine, const GemmProblem& problem);

/// The best of the menu, where there is one, or else of those and their splits. Each thread remembers its recent
/// answers.
GemmChoice choose_gemm(const Machine& machine, const GemmProblem& problem);

}  // namespace kiln::ops

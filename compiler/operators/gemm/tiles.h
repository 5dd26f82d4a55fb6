// Chooses how to tile a dense product.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/operators/common/cost_model.h"
#include "compiler/operators/common/settings.h"

namespace kiln::ops {

/// All that the choice depends on.
struct GemmProblem {
  std::int64_t m = 0, n = 0, k = 0, batch = 1;
  DType a = f16, out = f16;
  bool tf32 = false;
  bool a_along_k = true, b_along_k = true;  // whether K is the operand's axis of stride 1
  double straddling = 0;                    // as in `Product`
  bool aligned = true;                      // whether both operands' rows start at multiples of 16 bytes

  bool operator==(const GemmProblem&) const = default;
};

struct GemmChoice {
  TileShape tile;  // of the output
  int stages = 0;
  bool swapped = false;
  int splits = 1;
  int cluster_m = 0, cluster_n = 0;  // as in a `Schedule`, like the next two
  bool merge_in_cluster = false;
  int warm_trips = 0;

  /// `splits` and the four after it.
  Settings placement() const;
  /// Those, `block_m`, `block_n`, `block_k`, `stages`, `threads` and `swap`.
  Settings settings() const;
};

/// The tiles that suit a problem, without splits. They do not depend on M beyond whether it is tiny, so that a caller
/// whose M keeps changing compiles few kernels.
std::vector<GemmChoice> gemm_candidates(const Machine& machine, const GemmProblem& problem);

/// The candidate and split that the cost model likes best. Each thread remembers its recent answers.
GemmChoice choose_gemm(const Machine& machine, const GemmProblem& problem);

}  // namespace kiln::ops

// The kernels among which a product chooses on sm_90a, and their times as an H100 has them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "gemm/tiles.h"

namespace kiln::ops {

/// Whether products of this kind were measured: wgmma reads their operands where TMA has put them.
bool has_menu(const Machine& machine, const GemmProblem& problem);

/// One kernel.
struct Form {
  static constexpr int in_workspace = 1;

  int m, n, depth;  // the tile of the output, and a step's bytes along K
  int threads, stages;
  bool swapped;
  int cluster_m, cluster_n;
  int merge;  // 0 for a whole K, `in_workspace` for any number of parts, or the parts that merge in a cluster

  /// For operands of `type`. Parts that merge in the workspace are left at 1.
  GemmChoice choice(DType type) const;
  /// Adds the ways in which it can serve a problem, if any.
  void add_choices(const Machine& machine, const GemmProblem& problem, std::vector<GemmChoice>& choices) const;
};

/// One of them serves any problem.
std::span<const Form> menu_for(Sums sums);

/// The fastest by `estimate_cycles`, as corrected from the `traits_of` each.
GemmChoice best_of_menu(const Machine& machine, const GemmProblem& problem);

using Traits = std::array<float, 33>;

/// What the error of an estimate of `cycles` may depend on.
Traits traits_of(const Machine& machine, const GemmProblem& problem, const GemmChoice& choice, double cycles);

}  // namespace kiln::ops

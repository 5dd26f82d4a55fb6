// The choice of instruction, operand types and warp split for one gemm.
#pragma once

#include <optional>

#include "compiler/targets/instructions.h"
#include "dialects/tile/ops.h"

namespace kiln::compiler {

struct GemmPlan {
  Instruction instruction;  // with the `n` that is issued
  DType a = f16, b = f16;   // the types that it takes
  WarpSplit split;
  int depth = 0;  // of K that `mma.sync` operands are loaded in at a time
};

/// Nothing where no tensor-core instruction gives the right result.
std::optional<GemmPlan> plan_gemm(tile::GemmOp gemm);

/// A wgmma of 8 columns has less work than waiting for it costs, so a left operand in registers stays with mma.sync.
bool is_too_narrow_for_wgmma(tile::GemmOp gemm);

}  // namespace kiln::compiler

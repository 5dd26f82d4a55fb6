// From what a block does to what a thread does.
#pragma once

#include <mlir/IR/OwningOpRef.h>

#include "compiler/prelude/prelude.h"
#include "dialects/simt/ops.h"
#include "dialects/tile/ops.h"
#include "runtime/launch/program.h"

namespace kiln::compiler {

/// Needs: all of `tile_passes` run, and `program.signature` set. Fills in the rest of `program` but for its text, and
/// lists in `calls` the tensor-core instructions used.
mlir::OwningOpRef<simt::KernelOp> lower_to_simt(tile::KernelOp kernel, runtime::Program& program,
                                                std::vector<MatrixCall>& calls);

}  // namespace kiln::compiler

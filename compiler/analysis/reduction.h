// Whether several blocks may share one block's loop of gemms.
#pragma once

#include <mlir/Dialect/SCF/IR/SCF.h>

#include <string>

#include "dialects/tile/ops.h"

namespace kiln::compiler {

struct Reduction {
  /// The kernel's first loop of gemms that stands in no other loop or branch, if there is one.
  mlir::scf::ForOp loop;
  /// The fragments that it adds to. They have one type, and nothing else passes from a trip to what follows it.
  llvm::SmallVector<mlir::Value> sums;
  /// Why it cannot be split; empty if it can.
  std::string obstacle;

  /// For a kernel in the author's forms.
  static Reduction of(tile::KernelOp kernel);

  /// The elements that one part takes in memory. Each fragment starts at 16 bytes.
  std::int64_t part_size() const { return start_of(sums); }
  /// Where the fragment after `earlier` starts.
  static std::int64_t start_of(mlir::ValueRange earlier);
  /// A rough time for one trip, on an H100's SM.
  int trip_cycles() const;
};

}  // namespace kiln::compiler

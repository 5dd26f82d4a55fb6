// How far a traced program's indices can reach in one call.
//
// An index is an integer that comes from dims, scalar arguments, block and loop indices and constants. Each gets a
// least and a greatest value that the host can compute. They take no notice of branches, so they may be too far apart,
// which costs a call the wide variant and never a wrong result. Integers from memory or from an earlier trip are data.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <optional>

#include "compiler/analysis/host_terms.h"
#include "dialects/tile/ops.h"

namespace kiln::compiler {

/// A window may start this far below the greatest number of its type, and still have room for any tile.
inline constexpr std::int64_t window_room = 1 << 22;

class IndexRanges {
 public:
  /// Outside the `wide` variant, no extent of an argument passes 2^30.
  IndexRanges(tile::KernelOp kernel, bool wide);

  /// Steps of which the last gives 1 if a call's `i32` indices cannot overflow. There are none if they never can.
  std::vector<runtime::Expr> narrow_test();
  /// Whether `op` computes an `i32` index that some call could make overflow.
  bool may_overflow(mlir::Operation* op) const;
  /// Whether a window's start or a loop's end leaves room for what is added to it, in every call of the variant.
  bool has_room(mlir::Value start) const;
  bool has_room(mlir::Value end, mlir::Value step) const;

 private:
  struct Range {
    int low, high;
  };
  using Known = std::optional<Range>;
  using Op = HostTerms::Op;

  void visit(mlir::Operation* op);
  void enter(mlir::Operation* op);
  void note_extents(mlir::Operation* op);
  Known of(mlir::Value value) const;
  Known of_result(mlir::OpResult result);
  Known of_arithmetic(mlir::Operation* op, Range a, Range b);
  Range exactly(int term) const { return {term, term}; }
  Range number(std::int64_t value) { return exactly(terms_.constant(value)); }
  Range either(Range a, Range b);
  Range corners(Op op, Range a, Range b);
  Range clamped(Range a, std::int64_t least, std::int64_t most);
  Range wrapped(Range exact, mlir::Type type);
  int magnitude(Range a);
  bool is_natural(Range a) const { return terms_.span(a.low).low >= 0; }
  bool is_exact(mlir::Operation* op) const;
  bool fits(Range a, mlir::Type type, double room = 0) const;
  void require(Range a);

  bool wide_;
  HostTerms terms_;
  llvm::DenseMap<mlir::Value, Range> ranges_;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Known, 4>> extents_;  // of tensors
  std::map<int, std::int64_t> lows_, highs_;  // terms that, with an offset added, must stay inside `i32`
};

/// Whether `op` is signed arithmetic that must not overflow.
bool is_signed_arithmetic(mlir::Operation* op);

}  // namespace kiln::compiler

// What can be proved of an integer from the ops that compute it.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Value.h>

#include <cstdint>

#include "dialects/tile/types.h"

namespace kiln::compiler {

/// Of the value read as signed; an `i1` is 0 or 1.
struct Facts {
  std::int64_t low = 0, high = 0;
  std::int64_t multiple = 1;  // a power of two that divides it

  bool is_constant() const { return low == high; }
  bool within(std::int64_t begin, std::int64_t end) const { return low >= begin && high < end; }
  /// The bits that may be set.
  std::int64_t bits() const;
};

inline constexpr auto range_attribute = tile::TileDialect::RangeAttrHelper::getNameStr();

using Assumptions = llvm::SmallDenseMap<mlir::Value, Facts, 16>;

/// `known` holds facts to assume.
Facts facts_of(mlir::Value value, Assumptions known = Assumptions());

void set_range(mlir::Value result, std::int64_t low, std::int64_t high);

}  // namespace kiln::compiler

// Turns an element and its place into unsigned words that rise in the order of a sort, and back.
#pragma once

#include "compiler/support/builder.h"

namespace kiln::compiler {

class SortKey {
 public:
  /// For elements of `type` at places below `extent`.
  SortKey(Builder& builder, DType type, bool descending, std::int64_t extent);

  /// Their types. There are two only where one cannot hold both the element and the place.
  llvm::SmallVector<DType, 2> words() const;
  llvm::SmallVector<mlir::Value, 2> encode(mlir::Value element, mlir::Value place) const;
  mlir::Value element_of(mlir::Value first_word) const;
  mlir::Value place_of(mlir::Value last_word) const;

 private:
  /// Flips the bits that make those of `coded_` rise with the element, or flips them back.
  Int reordered(Int bits, bool back) const;
  Int number(std::uint64_t bits, DType type) const;

  Builder& builder_;
  DType type_;
  DType coded_;  // holds each element exactly, and has a sign if it has a NaN
  DType rank_;   // unsigned, and at least as wide
  bool descending_;
  bool has_places_;
  DType first_word_;
  int shift_ = 0;  // of the rank in that word; the place has the bits below
};

}  // namespace kiln::compiler

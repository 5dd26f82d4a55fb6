// Tensors and tiles as the interpreter sees them.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/reference/codes.h"

namespace kiln::reference {

using Indices = llvm::SmallVector<std::int64_t, 8>;

/// A tensor or a view of one.
struct TensorState {
  /// Indices from `begin` to `end` are in range, in this view and in all of its parents.
  struct Axis {
    std::int64_t extent = 0, stride = 0, begin = 0, end = 0;
  };

  /// The element's address in half bytes, or nothing if it is out of range.
  std::optional<std::uint64_t> locate(llvm::ArrayRef<std::int64_t> indices) const;
  Code read(std::uint64_t place) const;
  void write(std::uint64_t place, Code code) const;
  /// Takes `kinds` and `bounds` as `tile.view` does.
  TensorState view(llvm::ArrayRef<int> kinds, llvm::ArrayRef<std::int64_t> bounds) const;

  DType type = f32;
  std::uint64_t origin = 0;  // in half bytes
  llvm::SmallVector<Axis, 8> axes;
  bool empty = false;   // an index that dropped an axis was out of range
  bool trusted = true;  // the launcher has checked its memory
};

/// Whether `place`, as `locate` gives it, lies in this process's memory.
bool is_mapped(std::uint64_t place);

struct Cell {
  Code code = 0;
  Code written = 0;  // a mask of its bits
};

/// A tile or a view of one.
struct TileState {
  /// Is given a cell, the first of its bits that are meant, how many, and how far into the request they lie.
  using Visit = llvm::function_ref<void(Cell& cell, int first, int count, int at)>;

  /// All of `cells`, or all of `source` in row-major order.
  static TileState whole(DType type, llvm::ArrayRef<std::int64_t> shape, Cell* cells, const TileState* source);

  std::int64_t place_of(llvm::ArrayRef<std::int64_t> indices) const;
  /// Visits the cells that hold an element.
  void visit(llvm::ArrayRef<std::int64_t> indices, Visit visitor) const;
  /// Nothing unless each of its bits has been written.
  std::optional<Code> read(llvm::ArrayRef<std::int64_t> indices) const;
  void write(llvm::ArrayRef<std::int64_t> indices, Code code) const;

  DType type = f32;
  // Places count elements of this type, in `cells`, or else in the bits of `source`.
  Cell* cells = nullptr;
  const TileState* source = nullptr;
  std::int64_t origin = 0;
  Indices shape, strides;
};

/// Calls `visit` with the indices of each element, in row-major order.
template <class Visit>
void for_each_index(llvm::ArrayRef<std::int64_t> shape, const Visit& visit) {
  Indices indices(shape.size(), 0);
  for (std::size_t axis = 1; axis > 0;) {
    visit(llvm::ArrayRef(indices));
    for (axis = shape.size(); axis > 0 && ++indices[axis - 1] == shape[axis - 1]; --axis) indices[axis - 1] = 0;
  }
}

}  // namespace kiln::reference

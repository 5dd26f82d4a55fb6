// Guards the integers that neither the compiler nor the launch can bound.
// Needs: indices widened. Guarantees: a tile's index is in range or stops the kernel. Neither a loop's step nor a
// window's elements overflow, but for a window along a view's span, which is `resolve-views`' to guard.
#include "compiler/analysis/facts.h"
#include "compiler/analysis/index_ranges.h"
#include "compiler/analysis/indexing.h"
#include "compiler/passes/indices/shift.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "dialects/simt/ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// `sizes` are a slice's.
void check_tile_indices(Operation* op, Value tile, ValueRange indices, ArrayRef<int64_t> sizes = {}) {
  for (auto [axis, index, extent] : llvm::enumerate(indices, shape_of(tile))) {
    const int64_t last = extent - (sizes.empty() ? 1 : std::max<int64_t>(sizes[axis], 1));
    if (!facts_of(index).within(0, last + 1))
      Builder(op).make<tile::CheckOp>(index, int64_t{0}, last, "a tile is indexed out of range");
  }
}

// The root's axis that is `axis` of a tensor, unless a view has a span along it.
std::optional<int> whole_axis_of(Value tensor, int axis) {
  for (tile::ViewOp view; (view = tensor.getDefiningOp<tile::ViewOp>()); tensor = view.getSource()) {
    int source_axis = 0;
    while (view.getKinds()[source_axis] == 1 || axis-- > 0) ++source_axis;
    if (view.getKinds()[source_axis] != 0) return std::nullopt;
    axis = source_axis;
  }
  return axis;
}

template <typename Copy>
void guard_window(Copy copy, const IndexRanges& ranges) {
  Builder builder(copy);
  const int rank = tile::rank_of(copy.getTensor().getType());
  for (int axis = rank - tile::rank_of(copy.getTile().getType()); axis < rank; ++axis) {
    OpOperand& start = copy.getIndicesMutable()[axis];
    if (const std::optional<int> whole = whole_axis_of(copy.getTensor(), axis); whole && !ranges.has_room(start.get()))
      start.set(shifted_index(root_of(copy.getTensor()), *whole, builder.number(0), builder(start.get())));
  }
}

}  // namespace

void guard_indices(tile::KernelOp kernel) {
  const IndexRanges ranges(kernel, kernel->hasAttr(wide_attribute));
  for (Operation* op : collect<Operation*>(kernel)) {
    if (const auto access = ElementAccess::of(op); access && !is_tensor(access->memory))
      check_tile_indices(op, access->memory, access->indices);
    if (auto slice = dyn_cast<tile::SliceOp>(op))
      check_tile_indices(op, slice.getSource(), slice.getOffsets(), slice.getSizes());
    if (auto copy = dyn_cast<tile::CopyInOp>(op)) guard_window(copy, ranges);
    if (auto copy = dyn_cast<tile::CopyOutOp>(op)) guard_window(copy, ranges);
    auto loop = dyn_cast<scf::ForOp>(op);
    if (loop && getConstantIntValue(loop.getStep()) != 1 && !ranges.has_room(loop.getUpperBound(), loop.getStep()))
      loop->setAttr(simt::saturating_attribute, UnitAttr::get(kernel.getContext()));
  }
}

}  // namespace kiln::compiler

#include "compiler/analysis/operands.h"

#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

MatrixView MatrixView::of(Value tile, int depth_axis) {
  MatrixView view{tile, depth_axis, 1 - depth_axis, SmallVector<SmallVector<Value>>(2)};
  while (auto slice = view.root.getDefiningOp<tile::SliceOp>()) {
    MatrixView outer{slice.getSource()};
    int inner = 0;
    for (auto [axis, size, offset] : llvm::enumerate(slice.getSizes(), slice.getOffsets())) {
      outer.offsets.push_back({offset});
      if (size == 0) continue;
      llvm::append_range(outer.offsets.back(), view.offsets[inner]);
      if (inner == view.depth_axis) outer.depth_axis = static_cast<int>(axis);
      if (inner == view.other_axis) outer.other_axis = static_cast<int>(axis);
      ++inner;
    }
    view = outer;
  }
  return view;
}

std::optional<layout::Shared> readable_layout(const MatrixView& view, int width, int depth_bytes) {
  if (!is_shared(view.root)) return std::nullopt;
  layout::Shared layout = shared_layout_of(view.root);
  const bool depth_major = layout.unit_axis == view.depth_axis;
  if (!depth_major && (layout.unit_axis != view.other_axis || layout.bits != 16)) return std::nullopt;
  if (layout.line_stride(depth_major ? view.other_axis : view.depth_axis) != 1) return std::nullopt;

  // The view must start at a multiple of eight lines, and at a whole step of K or a whole panel.
  int64_t aligned_bytes = 128;
  for (auto [axis, offsets] : llvm::enumerate(view.offsets)) {
    for (const Value offset : offsets) {
      const int64_t multiple = facts_of(offset).multiple;
      if (std::cmp_equal(axis, layout.unit_axis)) {
        aligned_bytes = std::min(aligned_bytes, multiple * layout.bits / 8);
      } else if (multiple * layout.line_stride(static_cast<int>(axis)) % 8 != 0) {
        return std::nullopt;
      }
    }
  }
  const bool pinned = view.root.getDefiningOp()->hasAttr(pinned_attribute);
  for (int line = layout.swizzle_bytes(); line >= layout::vector_bytes; line /= 2) {
    const bool fits = depth_major ? aligned_bytes >= depth_bytes : aligned_bytes >= line && 2 * width % line == 0;
    if (!fits || layout.row_bytes() % line != 0 || (pinned && line != layout.line_bytes)) continue;
    layout.line_bytes = line;
    layout.swizzled = line > layout::vector_bytes;
    return layout;
  }
  return std::nullopt;
}

}  // namespace kiln::compiler

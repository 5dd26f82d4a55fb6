#include "compiler/analysis/transfers.h"

#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int longest_box = 256, most_map_axes = 5, box_alignment = 128;

}  // namespace

Bounds bounds_of(Value tensor, int axis) {
  Operation* root = root_of(tensor).getDefiningOp();
  const Value extent = isa<tile::TensorOp>(root) ? cast<tile::TensorOp>(root).getExtents()[axis]
                                                 : cast<tile::TensorAtOp>(root).getExtents()[axis];
  auto clip = tensor.getDefiningOp<tile::ClipOp>();
  return clip ? Bounds{clip.getLows()[axis], clip.getHighs()[axis], extent} : Bounds{{}, extent, extent};
}

Transfer Transfer::of(tile::FetchOp fetch) {
  const layout::Shared root = shared_layout_of(fetch.getTile());
  Transfer transfer{fetch.getTensor(), fetch.getIndices(), fetch.getAxes(), root};
  auto slice = fetch.getTile().getDefiningOp<tile::SliceOp>();
  if (!slice) return transfer;
  transfer.layout.shape = shape_of(slice).vec();
  transfer.layout.unit_axis = 0;
  const int alignment = root.swizzle_bytes() == box_alignment ? box_alignment : root.alignment();
  bool has_lines = false;
  for (auto [number, offset, size] : llvm::enumerate(slice.getOffsets(), slice.getSizes())) {
    const int axis = static_cast<int>(number);
    const int64_t multiple = facts_of(offset).multiple, taken = std::max<int64_t>(size, 1);
    if (axis < root.unit_axis && size > 0 && slice.getSizes()[root.unit_axis] > 0) ++transfer.layout.unit_axis;
    if (taken == root.shape[axis] && size > 0) {
      has_lines |= axis != root.unit_axis && size > 1;
    } else if (axis == root.unit_axis) {
      transfer.aligned_run = static_cast<int>(std::gcd(multiple, taken));
      transfer.has_whole_lines &= int64_t{transfer.aligned_run} * root.bits % (8 * root.line_bytes) == 0;
    } else if (root.shape[axis] > 1) {
      transfer.has_whole_lines &= !has_lines && multiple * root.line_stride(axis) * root.line_bytes % alignment == 0;
      has_lines |= size > 1;
    }
  }
  return transfer;
}

bool Transfer::is_straight() const {
  return aligned_run > 1 && axes[layout.unit_axis] == tensor_facts(tensor).unit_axis;
}

SmallVector<int> Transfer::sliding_axes() const {
  return llvm::filter_to_vector(axes, [&](int axis) { return bounds_of(tensor, axis).is_clipped(); });
}

SmallVector<int> Transfer::box() const {
  SmallVector<int> box(layout.shape.begin(), layout.shape.end());
  box[layout.unit_axis] = layout.line_bytes * 8 / layout.bits;
  // Boxes follow each other in shared memory only along the outermost axis.
  int& outer = box[layout.unit_axis == 0 && box.size() > 1 ? 1 : 0];
  const int limit = box.size() == 1 && layout.bits == 4 ? 2 * longest_box : longest_box;
  const int64_t whole = outer,
                step_bits = box.size() == 1 ? layout.bits : int64_t{8} * layout.lines() / whole * layout.line_bytes;
  if (whole <= limit) return box;
  outer = limit;
  while (outer > 0 && (whole % outer != 0 || outer * step_bits % (8 * layout.alignment()) != 0)) --outer;
  return box;
}

std::optional<SmallVector<int>> Transfer::shared_box(int blocks) const {
  SmallVector<int> part = box();
  if (part.size() != 2) return std::nullopt;
  const int64_t boxes = layout.shape[0] / part[0] * (layout.shape[1] / part[1]);
  const int cuts = blocks / static_cast<int>(std::gcd<int64_t>(boxes, blocks));
  int& lines = part[1 - layout.unit_axis];
  if (cuts > 1 && lines % (layout.swizzle_bytes() == box_alignment ? cuts : 8 * cuts) != 0) return std::nullopt;
  lines /= cuts;
  return part;
}

bool Transfer::folds_axes() const {
  const size_t sliding = sliding_axes().size();
  return indices.size() + (sliding > 0 ? sliding + 1 : 0) > most_map_axes;
}

std::string Transfer::obstacle_to_tma() const {
  auto declared = root_of(tensor).getDefiningOp<tile::TensorOp>();
  const runtime::TensorFacts facts = tensor_facts(tensor);
  const std::string name = name_of(tensor);
  if (!declared || declared.getKind() == tile::TensorKind::table)
    return name + " is no argument in global memory; help: pass it as an input";
  if (facts.alignment < layout::vector_bytes)
    return "the rows of " + name + " do not start at multiples of 16 bytes; help: pad them";
  if (facts.long_axis) return "an extent of " + name + " passes 2^30; help: give it one more axis";
  if (!is_straight())
    return "the tile is not contiguous along the axis that " + name + " is; help: let it cover that axis";
  if (!has_whole_lines)
    return "the slice is not made of whole lines of its tile; help: cut the first axis at multiples of 8, or the last "
           "at 32 bytes";
  if (layout.line_bytes % layout::vector_bytes != 0 || layout.shape[layout.unit_axis] * layout.bits % 8 != 0)
    return "the tile's rows are no multiple of 16 bytes; help: widen the tile";
  const bool fits = llvm::all_of(llvm::enumerate(box()), [&](auto extent) {
    const bool packed = layout.bits == 4 && std::cmp_equal(extent.index(), layout.unit_axis);
    return extent.value() > 0 && extent.value() <= longest_box * (packed ? 2 : 1);
  });
  if (!fits || (layout.panels() > 1 && layout.panel_bytes() % box_alignment != 0))
    return "the tile cannot be cut into boxes of at most 256 a side; help: give it extents that are multiples of 8";
  if (folds_axes() && axes.size() + 2 > most_map_axes)
    return "a tensor map has too few axes; help: use a tile of at most three";
  return {};
}

Int Transfer::tma_condition(Builder& builder, bool store) const {
  const int unit_axis = axes[layout.unit_axis], per_vector = 8 * layout::vector_bytes / layout.bits;
  const Bounds unit = bounds_of(tensor, unit_axis);
  Int holds = is_multiple(builder(indices[unit_axis]), per_vector);
  // Stores and sliding ends clip only to 16 bytes, and nothing clips within a byte.
  holds = holds & is_multiple(builder(unit.high), store || unit.is_clipped() ? per_vector : layout.bits == 4 ? 2 : 1);
  for (auto [axis, index] : llvm::enumerate(indices)) {
    const Bounds bounds = bounds_of(tensor, static_cast<int>(axis));
    const bool covered = llvm::is_contained(axes, static_cast<int>(axis));
    if (covered && bounds.is_clipped()) holds = holds & (builder(index) >= bounds.low);
    if (store) holds = holds & (builder(index) >= 0);
  }
  return holds;
}

int Transfer::async_run() const {
  const int alignment = tensor_facts(tensor).alignment;
  auto declared = root_of(tensor).getDefiningOp<tile::TensorOp>();
  if (declared && declared.getKind() == tile::TensorKind::table) return 0;
  if (is_straight() && layout.shape[layout.unit_axis] * layout.bits % 8 == 0) {
    const int bytes = std::gcd(layout.line_bytes, alignment == 0 ? layout::vector_bytes : alignment);
    const int run = std::gcd(bytes * 8 / layout.bits, aligned_run);
    if (run * layout.bits >= 32 && bytes >= 4) return run;
  }
  return layout.bits >= 32 ? 1 : 0;
}

Int Transfer::async_condition(Builder& builder, int run) const {
  if (run == 1) return builder.truth(true);
  const int unit_axis = axes[layout.unit_axis];
  const Bounds unit = bounds_of(tensor, unit_axis);
  const Int start = builder(indices[unit_axis]);
  Int holds = is_multiple(start, run);
  if (unit.low) holds = holds & (is_multiple(builder(unit.low), run) | (start >= unit.low));
  if (layout.bits == 4) holds = holds & is_multiple(builder(unit.high), 2);
  if (auto described = root_of(tensor).getDefiningOp<tile::TensorAtOp>()) {
    holds = holds & is_multiple(builder(described.getAddress()), run * layout.bits / 8);
    for (auto [axis, stride] : llvm::enumerate(described.getStrides())) {
      if (std::cmp_not_equal(axis, unit_axis)) holds = holds & is_multiple(builder(stride), run);
    }
  }
  return holds;
}

Batches::Batches(tile::FlushOp flush) {
  const layout::Fragment& layout = *layout_of(flush.getTile());
  const ArrayRef<int64_t> staged = shape_of(flush.getStaging());
  const int team = static_cast<int>(flush.getWarps()) * layout::warp_size;
  const int registers = static_cast<int>(llvm::product_of(staged.drop_front())) / team;
  size = static_cast<int>(staged[1]);
  count = (layout.registers() + registers - 1) / registers;
  buffers = static_cast<int>(staged[0]) * team / layout.threads();
  words = (registers * bits_of(flush.getTile()) + 31) / 32;
}

std::optional<bool> decide(Operation* at, function_ref<Int(Builder&)> condition) {
  Operation* before = at->getPrevNode();
  Builder builder(at);
  const std::optional<int64_t> known = condition(builder).constant();
  while (at->getPrevNode() != before) at->getPrevNode()->erase();
  return known ? std::optional(*known != 0) : std::nullopt;
}

}  // namespace kiln::compiler

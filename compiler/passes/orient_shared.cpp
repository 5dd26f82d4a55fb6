// Lays each shared tile out along the axis on which its tensor is contiguous, so that copies stay wide.
// Needs: views and slices resolved. Guarantees: every shared tile has a layout; the author's are marked as such.
// Once fragments have layouts, `reorient_shared` turns a tile that is written from one across its rows. The loops that
// read it are still free to transpose without bank conflicts.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The axis of `tile` that `user` moves along the unit axis of a tensor.
std::optional<int> wanted_axis(Value tile, Operation* user) {
  if (auto fetch = dyn_cast<tile::FetchOp>(user)) {
    const auto* found = llvm::find(fetch.getAxes(), unit_axis_of(fetch.getTensor()));
    if (found == fetch.getAxes().end()) return std::nullopt;
    int axis = static_cast<int>(found - fetch.getAxes().begin());
    if (auto slice = fetch.getTile().getDefiningOp<tile::SliceOp>()) {
      for (int earlier = 0; earlier <= axis; ++earlier) axis += slice.getSizes()[earlier] == 0 ? 1 : 0;
    }
    return axis;
  }
  auto loop = user->getParentOfType<tile::ParallelOp>();
  const auto own = ElementAccess::of(user);
  if (!loop || !own) return std::nullopt;
  const LoopIndexing indexing(loop);
  const unsigned all = (1U << loop.getShape().size()) - 1;
  for (const ElementAccess& other : accesses_in(loop)) {
    unsigned axes = 0;
    for (const Value index : other.indices) axes |= indexing.axes_of(index);
    if (!is_tensor(other.memory) || axes != all) continue;
    for (int axis = 0; std::cmp_less(axis, loop.getShape().size()); ++axis) {
      if (!indexing.is_contiguous(other, unit_axis_of(other.memory), axis, 2)) continue;
      for (int tile_axis = 0; tile_axis < tile::rank_of(tile.getType()); ++tile_axis) {
        if (indexing.is_contiguous(*own, tile_axis, axis, 2)) return tile_axis;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void orient_shared(tile::KernelOp kernel) {
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    if (!is_shared(alloc)) continue;
    if (alloc.getLayout()) {
      alloc->setAttr(pinned_attribute, UnitAttr::get(kernel.getContext()));
      continue;
    }
    const ArrayRef<int64_t> shape = shape_of(alloc);
    int unit_axis = static_cast<int>(shape.size()) - 1;
    for (Operation* user : users_of(alloc)) {
      const std::optional<int> axis = wanted_axis(alloc, user);
      if (!axis || shape[*axis] == 1) continue;
      unit_axis = *axis;
      if (isa<tile::FetchOp>(user)) break;
    }
    set_layout(alloc, layout::Shared::choose(shape, bits_of(alloc), unit_axis));
    // Panels are narrowed to the slices that are fetched.
    int64_t widest = 128;
    for (Operation* user : users_of(alloc)) {
      auto fetch = dyn_cast<tile::FetchOp>(user);
      const int64_t bytes = fetch ? int64_t{Transfer::of(fetch).aligned_run} * bits_of(alloc) / 8 : 0;
      if (bytes > layout::vector_bytes) widest = std::min(widest, bytes);
    }
    set_layout(alloc, layout::Shared::choose(shape, bits_of(alloc), unit_axis, static_cast<int>(widest)));
  }
}

void reorient_shared(tile::KernelOp kernel) {
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    if (!is_shared(alloc) || shape_of(alloc).size() != 2 || alloc->hasAttr(pinned_attribute) || ring_of(alloc) ||
        alloc->use_empty())
      continue;
    const int across = 1 - unit_axis_of(alloc), run = 8 * layout::vector_bytes / bits_of(alloc);
    auto gains = [&](Operation* user) {
      auto loop = user->getParentOfType<tile::ParallelOp>();
      if (!loop || !isa<tile::LoadOp, tile::StoreOp>(user)) return false;
      if (!loop.getLayout()) return isa<tile::LoadOp>(user);
      const layout::Digits& digits = layout_of(loop)->reg;
      return !digits.empty() && digits[0].stride == 1 && digits[0].extent % run == 0 &&
             LoopIndexing(loop).is_contiguous(*ElementAccess::of(user), across, digits[0].axis, run);
    };
    if (llvm::all_of(users_of(alloc), gains))
      set_layout(alloc, layout::Shared::choose(shape_of(alloc), bits_of(alloc), across));
  }
}

}  // namespace kiln::compiler

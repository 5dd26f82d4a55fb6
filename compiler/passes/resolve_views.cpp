// Turns accesses to parts of tensors and tiles into accesses to the whole.
// Needs: a normalised program. Guarantees, of `resolve_views`: every tensor is a declared one, a `tile.tensor_at` or a
// `tile.clip` of one, and its extents carry what the variant knows. Of `resolve_slices`: elements are taken from whole
// tiles.
#include "compiler/analysis/indexing.h"
#include "compiler/passes/indices/shift.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

struct View {
  Value root, clipped;
  SmallVector<Value> starts, lows, highs;  // for each of the root's axes
  SmallVector<int> axes;                   // for each of the view's axes, the root's
  SmallVector<Value> extents;              // likewise
  unsigned spans = 0;                      // a bit for each of the root's axes along which a view has one
  unsigned early = 0;                      // and for each along which one may start below 0
  SmallVector<Value> ends;                 // the root's extents
};

View whole_of(Operation* root) {
  Builder builder(root);
  const Value tensor = root->getResult(0);
  const runtime::TensorFacts facts = tensor_facts(tensor);
  auto declared = dyn_cast<tile::TensorOp>(root);
  View view{tensor, tensor};
  for (OpOperand& extent : declared ? declared.getExtentsMutable() : cast<tile::TensorAtOp>(root).getExtentsMutable()) {
    const int axis = static_cast<int>(view.axes.size());
    if (!declared) {
      extent.set(max(builder(extent.get()), 0));
    } else if (!builder(extent.get()).constant()) {
      const int64_t factor =
          axis == facts.unit_axis && facts.whole_rows ? 8 * layout::vector_bytes / bits_of(tensor) : 1;
      extent.set(builder.promise(extent.get(), factor));
      set_range(extent.get(), 0, llvm::maxIntN(extent.get().getType().getIntOrFloatBitWidth()));
    }
    view.axes.push_back(axis);
    view.starts.push_back(builder.number(0));
    view.extents.push_back(extent.get());
  }
  view.lows = view.starts;
  view.ends = view.highs = view.extents;
  return view;
}

View part_of(const View& parent, tile::ViewOp op) {
  Builder builder(op);
  View view = parent;
  view.axes.clear();
  view.extents.clear();
  auto bound = op.getBounds().begin();
  for (auto [kind, axis, whole] : llvm::zip(op.getKinds(), parent.axes, parent.extents)) {
    Value extent = whole;
    if (kind > 0) {
      const Int start = builder(*bound++), outer = builder(parent.starts[axis]);
      const Int first = outer.is(0) ? start : shifted_index(view.root, axis, outer, start);
      view.starts[axis] = first;
      if (kind == 1) continue;
      // No length passes the greatest number, so what is left of the parent need not either.
      const Int length = builder(*bound++);
      const bool is_wide =
          llvm::any_of(ValueRange{start, length, whole}.getTypes(), [](Type type) { return type.isInteger(64); });
      const Int all = is_wide ? builder(whole).wide() : builder(whole);
      extent = max(min(length, all - max(start, all - (is_wide ? INT64_MAX : INT32_MAX))), 0);
      view.spans |= 1U << axis;
      view.early |= facts_of(start).low < 0 ? 1U << axis : 0;
      view.lows[axis] = max(first, parent.lows[axis]);
      // An empty span may start past its parent's end; it is empty all the same.
      view.highs[axis] = max(first + extent, 0);
    }
    view.axes.push_back(axis);
    view.extents.push_back(extent);
  }
  if (view.highs != parent.highs || view.lows != parent.lows) {
    view.clipped = builder.make<tile::ClipOp>(view.root.getType(), view.root, view.lows, view.highs);
  }
  return view;
}

template <typename Op>
void redirect(Op op, OpOperand& tensor, const View& view) {
  Builder builder(op);
  SmallVector<Value> indices = view.starts, lows = view.lows, highs = view.highs;
  for (auto [axis, index] : llvm::zip(view.axes, op.getIndices())) {
    if ((view.spans >> axis & 1) == 0) {
      indices[axis] = index;
      continue;
    }
    // What cannot lie before the view's start needs no test for that, and TMA no fallback.
    if ((view.early >> axis & 1) == 0 && facts_of(index).low >= 0 && !builder(lows[axis]).is(0))
      std::tie(lows[axis], highs[axis]) = std::pair(builder.number(0), min(builder(highs[axis]), view.ends[axis]));
    indices[axis] = shifted_index(view.root, axis, builder(indices[axis]), builder(index));
  }
  tensor.set(lows == view.lows ? view.clipped
                               : builder.make<tile::ClipOp>(view.root.getType(), view.root, lows, highs));
  op.getIndicesMutable().assign(indices);
}

template <typename Op>
void unslice(Op op) {
  if (is_tensor(op.getMemory())) return;
  op.getIndicesMutable().assign(Builder(op).in_root(op.getMemory(), op.getIndices()));
  op.getMemoryMutable().set(root_of(op.getMemory()));
}

}  // namespace

void resolve_views(tile::KernelOp kernel) {
  DenseMap<Value, View> views;
  for (Operation* op : collect<Operation*>(kernel)) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<tile::TensorOp, tile::TensorAtOp>([&](Operation* root) { views[root->getResult(0)] = whole_of(root); })
        .Case([&](tile::ViewOp view) { views.try_emplace(view, part_of(views.at(view.getSource()), view)); })
        .Case([&](tile::ExtentOp extent) {
          Builder builder(extent);
          const Int size = builder(views.at(extent.getSource()).extents[extent.getAxis()]);
          extent.replaceAllUsesWith((extent.getType().isInteger(64) ? size.wide() : size.narrow()).value);
        })
        .Case([&](tile::FetchOp fetch) {
          const View& view = views.at(fetch.getTensor());
          fetch.setAxes(llvm::map_to_vector(fetch.getAxes(), [&](int axis) { return view.axes[axis]; }));
          redirect(fetch, fetch.getTensorMutable(), view);
        })
        .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>([&](auto access) {
          if (is_tensor(access.getMemory())) redirect(access, access.getMemoryMutable(), views.at(access.getMemory()));
        });
  }
  for (Operation* op : collect_backwards<Operation*>(kernel)) {
    if (isa<tile::ViewOp, tile::ExtentOp>(op)) op->erase();
  }
}

void resolve_slices(tile::KernelOp kernel) {
  for (const ElementAccess& access : accesses_in(kernel)) {
    llvm::TypeSwitch<Operation*>(access.op).Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>(
        [](auto op) { unslice(op); });
  }
  for (tile::SliceOp slice : collect_backwards<tile::SliceOp>(kernel)) {
    if (slice.use_empty()) slice.erase();
  }
}

}  // namespace kiln::compiler

// Gives each reshaped tile the shape and element type of the view that needs them most, and makes its own a view.
// Needs: indices guarded. Guarantees: no operand of a gemm is reshaped, and nothing writes only a part of an element of
// a whole tile.
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int never = 128;  // more bits than any element has

// The narrowest element that a write passes on its way up to `view`. That of a whole tile does not count for its
// reshapes, which can start from any other.
int narrowest_write(Value view) {
  int narrowest = never;
  for (Operation* user : view.getUsers()) {
    if (isa<tile::SliceOp, tile::ReshapeOp>(user)) {
      const int below = narrowest_write(user->getResult(0));
      const bool counts = below != never && (isa<tile::SliceOp>(user) || root_of(view) != view);
      narrowest = std::min({narrowest, below, counts ? bits_of(view) : never});
    } else if (hasEffect<MemoryEffects::Write>(user, view)) {
      narrowest = std::min(narrowest, bits_of(view));
    }
  }
  return narrowest;
}

// How much is lost unless `view` is the whole tile, or a slice of it.
enum class Need : std::uint8_t { none, fetch, layout, operand, accumulator };

Need need_of(Value view) {
  auto alloc = view.getDefiningOp<tile::AllocOp>();
  Need most = alloc && alloc.getLayout() ? Need::layout : Need::none;
  for (Operation* user : view.getUsers()) {
    if (isa<tile::SliceOp>(user)) most = std::max(most, need_of(user->getResult(0)));
    if (isa<tile::CopyInOp>(user) && is_shared(view)) most = std::max(most, Need::fetch);
    if (auto gemm = dyn_cast<tile::GemmOp>(user))
      most = std::max(most, gemm.getC() == view ? Need::accumulator : Need::operand);
  }
  return most;
}

tile::BufferType best_type(tile::AllocOp alloc, ArrayRef<Value> views) {
  const int widest = narrowest_write(alloc);
  SmallVector<Value> wholes{alloc};
  llvm::append_range(wholes, views);
  llvm::erase_if(wholes, [&](Value whole) { return bits_of(whole) > widest; });
  if (!wholes.empty())
    return cast<tile::BufferType>(
        llvm::max_element(wholes, [](Value a, Value b) { return need_of(a) < need_of(b); })->getType());
  SmallVector<int64_t> shape(shape_of(alloc));
  shape.back() *= bits_of(alloc) / widest;
  return tile::BufferType::get(alloc.getContext(), shape, IntegerType::get(alloc.getContext(), widest),
                               is_shared(alloc));
}

void choose_shape(tile::AllocOp alloc) {
  SmallVector<Value> views;
  for (Operation* user : alloc->getUsers()) {
    if (auto view = dyn_cast<tile::ReshapeOp>(user)) views.push_back(view);
  }
  const tile::BufferType own = alloc.getType(), best = best_type(alloc, views);
  if (best != own) {
    if (alloc.getLayout())
      remark(alloc, "this layout is not used, since a view of the tile needs another shape or type");
    alloc.removeLayoutAttr();
    Builder builder(alloc);
    builder.setInsertionPointAfter(alloc);
    auto as_declared = builder.make<tile::ReshapeOp>(own, alloc);
    alloc.getResult().replaceUsesWithIf(as_declared,
                                        [](OpOperand& use) { return !isa<tile::ReshapeOp>(use.getOwner()); });
    alloc.getResult().setType(best);
  }
  for (Value view : views) {
    if (view.getType() != best) continue;
    view.replaceAllUsesWith(alloc.getResult());
    view.getDefiningOp()->erase();
  }
}

void copy_reshaped_operands(tile::GemmOp gemm) {
  for (OpOperand& operand : gemm->getOpOperands()) {
    const Value view = operand.get();
    Value whole = view;
    while (auto slice = whole.getDefiningOp<tile::SliceOp>()) whole = slice.getSource();
    if (!whole.getDefiningOp<tile::ReshapeOp>()) continue;
    remark(gemm,
           name_of(view) + " is copied for this gemm, since its memory cannot have the shape and type of this view");
    Builder builder(gemm);
    const Value copy = builder.alloc(dtype_of(view), shape_of(view), is_shared(view), name_of(view) + "_reshaped");
    builder.make<tile::CopyOp>(view, copy);
    operand.set(copy);
    builder.setInsertionPointAfter(gemm);
    if (&operand == &gemm.getCMutable()) builder.make<tile::CopyOp>(copy, view);
  }
}

}  // namespace

void choose_shapes(tile::KernelOp kernel) {
  llvm::SetVector<Operation*> reshaped;
  for (tile::ReshapeOp view : collect<tile::ReshapeOp>(kernel)) {
    if (auto inner = view.getSource().getDefiningOp<tile::ReshapeOp>()) view.getSourceMutable().set(inner.getSource());
    reshaped.insert(root_of(view).getDefiningOp());
  }
  for (Operation* alloc : reshaped) choose_shape(cast<tile::AllocOp>(alloc));
  for (const tile::GemmOp gemm : collect<tile::GemmOp>(kernel)) copy_reshaped_operands(gemm);
}

}  // namespace kiln::compiler

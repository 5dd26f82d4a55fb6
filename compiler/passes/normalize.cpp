// Rewrites the author's many forms into a few.
// Needs: a verified program. Guarantees: outside `tile.parallel`, only loads, copies of a window into a whole shared
// tile of its type, fills of whole fragments, gemms, reductions and merges touch memory; a reduction is between two
// whole fragments of one type.
#include "compiler/analysis/effects.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Names each unnamed tile after the tensor that it is copied from or to, else by its kind.
void name_tiles(tile::KernelOp kernel) {
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    if (alloc.getTitle()) continue;
    std::string title = is_shared(alloc) ? "shared" : "fragment";
    for (Operation* user : alloc->getUsers()) {
      if (auto in = dyn_cast<tile::CopyInOp>(user)) title = name_of(in.getTensor()) + "_tile";
      if (auto out = dyn_cast<tile::CopyOutOp>(user)) title = name_of(out.getTensor()) + "_tile";
    }
    alloc.setTitle(title);
  }
}

SmallVector<Value> window_indices(Builder& builder, ValueRange start, ValueRange at) {
  SmallVector<Value> indices(start);
  for (auto [index, step] : llvm::zip(MutableArrayRef(indices).take_back(at.size()), at)) index = builder(index) + step;
  return indices;
}

bool rewrite(Builder& builder, tile::CopyInOp op) {
  const Value tile = op.getTile(), tensor = op.getTensor();
  if (is_shared(tile) && root_of(tile) == tile && dtype_of(tile) == dtype_of(tensor)) {
    const int rank = tile::rank_of(tensor.getType());
    builder.fetch(tensor, op.getIndices(), tile,
                  llvm::to_vector(llvm::seq(rank - tile::rank_of(tile.getType()), rank)));
    return true;
  }
  builder.parallel(shape_of(tile), "copy " + name_of(tensor) + " to " + name_of(tile), [&](ValueRange at) {
    builder.make<tile::StoreOp>(builder.load(tensor, window_indices(builder, op.getIndices(), at), dtype_of(tile)),
                                tile, at);
  });
  return true;
}

bool rewrite(Builder& builder, tile::CopyOutOp op) {
  const Value tile = op.getTile(), tensor = op.getTensor();
  builder.parallel(shape_of(tile), "copy " + name_of(tile) + " to " + name_of(tensor), [&](ValueRange at) {
    const Value element = builder.load(tile, at, dtype_of(tensor));
    builder.make<tile::StoreOp>(element, tensor, window_indices(builder, op.getIndices(), at));
  });
  return true;
}

bool rewrite(Builder& builder, tile::CopyOp op) {
  Value from = op.getFrom();
  if (root_of(from) == root_of(op.getTo())) {
    const Value held = builder.alloc(dtype_of(from), shape_of(from), /*shared=*/false, "held");
    builder.copy(std::exchange(from, held), held);
  }
  builder.copy(from, op.getTo());
  return true;
}

bool rewrite(Builder& builder, tile::FillOp op) {
  if (is_fragment(op.getTile()) && root_of(op.getTile()) == op.getTile()) return false;
  builder.parallel(shape_of(op.getTile()), "fill " + name_of(op.getTile()),
                   [&](ValueRange at) { builder.make<tile::StoreOp>(op.getValue(), op.getTile(), at); });
  return true;
}

// A statement with effects is done once for the block: it becomes a parallel loop of one iteration.
bool do_once(Builder& builder, Operation* op) {
  if (op->getParentOfType<tile::ParallelOp>()) return false;
  if (is_ordering_atomic(op)) op->setAttr(ordering_attribute, builder.getUnitAttr());
  Value result = op->use_empty() ? Value() : op->getResult(0);
  const Value slot = result ? builder.alloc(dtype_of(result), {1}, /*shared=*/true, "broadcast") : Value();
  builder.parallel({1}, op->getName().stripDialect() + ", once for the block", [&](ValueRange at) {
    Operation* copy = builder.clone(*op);
    if (slot) builder.make<tile::StoreOp>(copy->getResult(0), slot, at);
  });
  if (slot) result.replaceAllUsesWith(builder.load(slot, {builder.number(0)}));
  return true;
}

}  // namespace

void normalize(tile::KernelOp kernel) {
  name_tiles(kernel);
  for (Operation* op : collect<Operation*>(kernel)) {
    if (op == kernel) continue;
    Builder builder(op);
    const bool replaced = llvm::TypeSwitch<Operation*, bool>(op)
                              .Case<tile::CopyInOp, tile::CopyOutOp, tile::CopyOp, tile::FillOp>(
                                  [&](auto typed) { return rewrite(builder, typed); })
                              .Case<tile::StoreOp, tile::AtomicOp, tile::PrintOp, tile::AssertOp, tile::InlineOp>(
                                  [&](Operation* statement) { return do_once(builder, statement); })
                              .Default([&](Operation* other) { return rewrite_collective(builder, other); });
    if (replaced) op->erase();
  }
}

}  // namespace kiln::compiler

// Where a load takes its address from a tile that only keeps numbers computed from inputs, computes them again in place
// of reading the tile. The load then needs nothing from other threads, and may run ahead of all of them.
// Needs: views and slices resolved. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/windows.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int deepest = 4;  // of tiles that are computed from each other

Value stored_value(tile::ParallelOp loop, Value tile) {
  auto stores = loop.getBody()->getOps<tile::StoreOp>();
  return (*llvm::find_if(stores, [&](tile::StoreOp store) { return store.getMemory() == tile; })).getValue();
}

// The one statement that writes what `read` reads, if its work can be done again there.
Operation* origin_of(tile::LoadOp read, int depth) {
  const Value tile = read.getMemory();
  const auto writers =
      llvm::filter_to_vector(users_of(tile), [&](Operation* user) { return writes(effects_of(user), tile); });
  if (writers.size() != 1 || depth > deepest) return nullptr;
  Operation *origin = statement_of(writers[0]), *reader = origin->getBlock()->findAncestorOpInBlock(*read);
  if (!overwrites(origin, tile) || !reader || !origin->isBeforeInBlock(reader)) return nullptr;
  if (auto fetch = dyn_cast<tile::FetchOp>(origin)) return is_read_only(fetch.getTensor()) ? origin : nullptr;
  auto loop = dyn_cast<tile::ParallelOp>(origin);
  if (!loop) return nullptr;
  llvm::SetVector<Operation*> slice;
  add_backward_slice(writers[0], loop, slice);
  auto can_repeat = [&](const Effect& effect) {
    if (effect.writes) return false;
    return is_tensor(effect.root) ? is_read_only(effect.root)
                                  : origin_of(cast<tile::LoadOp>(effect.op), depth + 1) != nullptr;
  };
  auto is_pure = [&](Operation* op) { return !has_hidden_effects(op) && llvm::all_of(effects_of(op), can_repeat); };
  return llvm::all_of(slice, is_pure) ? origin : nullptr;
}

Value recall(tile::LoadOp read, Operation* origin) {
  Builder builder(read);
  const auto at = llvm::map_to_vector(read.getIndices(), [&](Value index) { return builder(index).narrow().value; });
  if (auto loop = dyn_cast<tile::ParallelOp>(origin))
    return values_at(builder, loop, stored_value(loop, read.getMemory()), at)[0];
  auto fetch = cast<tile::FetchOp>(origin);
  SmallVector<Value> indices(fetch.getIndices());
  for (auto [axis, step] : llvm::zip(fetch.getAxes(), at)) indices[axis] = builder(indices[axis]) + step;
  return builder.load(fetch.getTensor(), indices);
}

// The reads of tiles that decide where the loads of pipelined loops go, and how often.
llvm::SetVector<Operation*> reads_for_addresses(tile::KernelOp kernel) {
  llvm::SetVector<Operation*> slice;
  for (Operation* op : collect<Operation*>(kernel)) {
    if (!pipeline_around(op) || (!isa<tile::FetchOp>(op) && !CopyLoop::of(op))) continue;
    add_backward_slice(op, kernel, slice);
    slice.insert(op);
    for (Operation* outer = op->getParentOp(); outer != kernel; outer = outer->getParentOp()) {
      for (Value control : outer->getOperands()) {
        if (!control.getDefiningOp()) continue;
        add_backward_slice(control.getDefiningOp(), kernel, slice);
        slice.insert(control.getDefiningOp());
      }
    }
  }
  llvm::SetVector<Operation*> reads;
  for (Operation* op : slice) {
    op->walk([&](tile::LoadOp read) {
      if (!is_tensor(read.getMemory())) reads.insert(read);
    });
  }
  return reads;
}

// Erases what fills `tile`, if nothing reads it.
void drop_if_unread(Value tile) {
  const SmallVector<Operation*> users = users_of(tile);
  if (users.size() != 1) return;
  Operation* statement = statement_of(users[0]);
  users[0]->erase();
  if (statement != users[0] && writes_of(statement).empty() && !has_hidden_effects(statement) &&
      !holds<tile::CheckOp>(statement))
    statement->erase();
}

}  // namespace

void recall_indices(tile::KernelOp kernel) {
  llvm::SetVector<Value> tiles;
  for (size_t known = 0, round = 0; round <= deepest; ++round) {
    for (Operation* op : reads_for_addresses(kernel)) {
      auto read = cast<tile::LoadOp>(op);
      Operation* origin = origin_of(read, 0);
      if (!origin) continue;
      tiles.insert(read.getMemory());
      read.replaceAllUsesWith(recall(read, origin));
      read.erase();
    }
    if (std::exchange(known, tiles.size()) == tiles.size()) break;
  }
  for (const Value tile : tiles) drop_if_unread(tile);
}

}  // namespace kiln::compiler

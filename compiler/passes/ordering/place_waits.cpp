// Places each wait for a wgmma as late as its dependences allow.
// Needs: releases sunk. Guarantees: no op touches an operand of a wgmma that may still run, none outlives its tiles,
// and each wait lists the tiles that it frees.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// For each wgmma that may be running, the fewest that were issued after it.
using Running = llvm::MapVector<Operation*, int>;

bool merge(Running& into, const Running& other) {
  bool changed = false;
  for (auto [mma, age] : other) {
    auto [entry, added] = into.try_emplace(mma, age);
    changed |= added || age < entry->second;
    entry->second = std::min(entry->second, age);
  }
  return changed;
}

// Whatever must wait for one must wait for the other.
bool are_alike(Operation* first, Operation* second) {
  auto a = cast<tile::MmaOp>(first), b = cast<tile::MmaOp>(second);
  auto same_root = [](const Effect& x, const Effect& y) { return x.root == y.root; };
  return a->getBlock() == b->getBlock() && a.getC() == b.getC() && a.getShape() == b.getShape() &&
         llvm::equal(effects_of(a), effects_of(b), same_root);
}

bool must_wait(Operation* op, tile::MmaOp mma) {
  if (op->hasTrait<OpTrait::IsTerminator>()) {
    Operation* loop = op->getParentOp();
    if (isa<LoopLikeOpInterface>(loop) && loop->isAncestor(mma))
      return isa<scf::WhileOp>(loop) || !may_outlast_trip(mma, loop);
    return llvm::any_of(effects_of(mma), [&](Effect effect) { return effect.root.getParentBlock() == op->getBlock(); });
  }
  auto next = is_wgmma(op) ? cast<tile::MmaOp>(op) : nullptr;
  const bool chained = next && next.getC() == mma.getC() && next.getShape() == mma.getShape() &&
                       root_of(next.getA()) != mma.getC() && next.getMeta() != mma.getC();
  Effects effects = effects_of(op);
  llvm::erase_if(effects, [&](const Effect& effect) {
    return isa<tile::WaitOp, tile::MmaWaitOp>(effect.op) || effect.op->hasAttr(settled_attribute) ||
           (chained && effect.root == mma.getC());
  });
  return conflict(effects, effects_of(mma));
}

// The wait must come before the path of no trips joins in: ptxas serialises every wgmma if that merges a running one's
// accumulator with other values.
void wait_on_exit(scf::ForOp loop, ValueRange freed) {
  Builder builder(loop);
  const Int runs = builder(loop.getLowerBound()) < loop.getUpperBound();
  if (runs.is(1)) {
    builder.setInsertionPointAfter(loop);
    builder.make<tile::MmaWaitOp>(0, freed);
    return;
  }
  const bool carries = loop.getNumResults() > 0;
  auto guard =
      builder.make<scf::IfOp>(loop.getResultTypes(), runs.value, /*addThenBlock=*/true, /*addElseBlock=*/carries);
  loop.replaceAllUsesWith(guard.getResults());
  loop->moveBefore(guard.thenBlock(), guard.thenBlock()->end());
  builder.setInsertionPointAfter(loop);
  builder.make<tile::MmaWaitOp>(0, freed);
  builder.make<scf::YieldOp>(loop.getResults());
  if (!carries) return;
  builder.setInsertionPointToEnd(guard.elseBlock());
  builder.make<scf::YieldOp>(loop.getInitArgs());
}

class Waits {
 public:
  void visit(Block& block, Running& running) {
    for (Operation& op : block) {
      const bool descend =
          op.getNumRegions() > 0 && !isa<tile::ParallelOp>(op) && holds<tile::MmaOp, tile::MmaWaitOp>(&op);
      if (auto wait = dyn_cast<tile::MmaWaitOp>(op)) {
        waits_[&op].pending = static_cast<int>(wait.getPending());
      } else if (!descend) {
        for (auto [mma, age] : running) {
          if (must_wait(&op, cast<tile::MmaOp>(mma))) waits_[&op].pending = std::min(waits_[&op].pending, age);
        }
      }
      if (auto* wait = waits_.find(&op); wait != waits_.end()) apply(wait->second, running);
      if (is_wgmma(&op)) issue(&op, running);
      if (descend) visit_regions(&op, running);
      if (auto loop = dyn_cast<scf::ForOp>(op); loop && descend) drain(loop, running);
    }
  }

  void insert() {
    for (auto& [op, wait] : waits_) {
      Builder(op).make<tile::MmaWaitOp>(wait.pending, wait.freed.getArrayRef());
      if (isa<tile::MmaWaitOp>(op)) op->erase();
    }
    for (auto& [loop, freed] : drains_) wait_on_exit(cast<scf::ForOp>(loop), freed.getArrayRef());
  }

 private:
  static constexpr int most_pending = 7;

  struct Wait {
    int pending = most_pending;
    llvm::SetVector<Value> freed;
  };

  // Of those that are alike and too old to tell apart, one stands for all.
  static void issue(Operation* next, Running& running) {
    SmallVector<Operation*> old;
    for (auto& [mma, age] : running) age = std::min(age + 1, most_pending);
    running[next] = 0;
    running.remove_if([&](const std::pair<Operation*, int>& entry) {
      if (entry.second < most_pending) return false;
      if (llvm::any_of(old, [&](Operation* other) { return are_alike(entry.first, other); })) return true;
      old.push_back(entry.first);
      return false;
    });
  }

  static void apply(Wait& wait, Running& running) {
    running.remove_if([&](const std::pair<Operation*, int>& entry) {
      if (entry.second < wait.pending) return false;
      for (const Effect& effect : effects_of(entry.first)) wait.freed.insert(effect.root);
      return true;
    });
  }

  void drain(scf::ForOp loop, Running& running) {
    running.remove_if([&](const std::pair<Operation*, int>& entry) {
      if (!loop->isAncestor(entry.first)) return false;
      for (const Effect& effect : effects_of(entry.first)) drains_[loop].insert(effect.root);
      return true;
    });
  }

  void visit_regions(Operation* op, Running& running) {
    if (!isa<LoopLikeOpInterface>(op)) {
      Running after;
      for (Region& region : op->getRegions()) {
        Running inside = running;
        if (!region.empty()) visit(region.front(), inside);
        merge(after, inside);
      }
      running = after;
      return;
    }
    // Starting from what earlier visits found keeps the cost from doubling with each level of nesting.
    merge(running, at_head_[op]);
    Running at_exit = running;
    for (bool changed = true; changed;) {
      Running inside = running;
      for (Region& region : op->getRegions()) {
        visit(region.front(), inside);
        merge(at_exit, inside);
      }
      changed = merge(running, inside);
    }
    at_head_[op] = running;
    running = at_exit;
  }

  llvm::MapVector<Operation*, Wait> waits_;
  DenseMap<Operation*, Running> at_head_;
  llvm::MapVector<Operation*, llvm::SetVector<Value>> drains_;
};

}  // namespace

void place_waits(tile::KernelOp kernel) {
  Waits waits;
  Running running;
  waits.visit(*kernel.getBody(), running);
  waits.insert();
  if (running.empty()) return;
  llvm::SetVector<Value> freed;
  for (auto [mma, age] : running) {
    for (const Effect& effect : effects_of(mma)) freed.insert(effect.root);
  }
  Builder builder(running.back().first);
  builder.setInsertionPointToEnd(kernel.getBody());
  builder.make<tile::MmaWaitOp>(0, freed.getArrayRef());
}

}  // namespace kiln::compiler

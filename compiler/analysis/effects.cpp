#include "compiler/analysis/effects.h"

#include <mlir/IR/Matchers.h>

#include <mlir/Dialect/SCF/IR/SCF.h>
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

Effects effects_of(Operation* op) {
  Effects effects;
  op->walk([&](Operation* inner) {
    if (isa<tile::AcquireOp, tile::CommitOp, tile::WaitOp, tile::ReleaseOp>(inner)) {
      effects.push_back({inner->getOperand(0), true, inner});
      if (isa<tile::WaitOp, tile::ReleaseOp>(inner)) {
        for (const Value tile : inner->getOperand(0).getDefiningOp()->getOperands())
          effects.push_back({tile, true, inner});
      }
    } else if (isa<tile::CopyWaitOp, tile::MmaWaitOp>(inner)) {
      for (const Value tile : inner->getOperands())
        effects.push_back({root_of(tile), isa<tile::CopyWaitOp>(inner), inner});
    } else if (auto stated = dyn_cast<MemoryEffectOpInterface>(inner)) {
      SmallVector<MemoryEffects::EffectInstance> instances;
      stated.getEffects(instances);
      for (const auto& instance : instances) {
        if (instance.getValue() && isa<MemoryEffects::Read, MemoryEffects::Write>(instance.getEffect())) {
          effects.push_back({root_of(instance.getValue()), isa<MemoryEffects::Write>(instance.getEffect()), inner});
        }
      }
    }
  });
  return effects;
}

Effects writes_of(Operation* op) {
  Effects effects = effects_of(op);
  DenseSet<Value> seen;
  llvm::erase_if(effects, [&](const Effect& effect) { return !effect.writes || !seen.insert(effect.root).second; });
  return effects;
}

bool is_read_only(Value memory) {
  auto declared = root_of(memory).getDefiningOp<tile::TensorOp>();
  return declared && (declared.getKind() == tile::TensorKind::input || declared.getKind() == tile::TensorKind::table);
}

bool may_alias(Value a, Value b) {
  return a == b || (a.getDefiningOp<tile::TensorAtOp>() && b.getDefiningOp<tile::TensorAtOp>());
}

bool conflict(const Effect& a, const Effect& b) { return (a.writes || b.writes) && may_alias(a.root, b.root); }

bool conflict(const Effects& a, const Effects& b) {
  return llvm::any_of(
      a, [&](const Effect& x) { return llvm::any_of(b, [&](const Effect& y) { return conflict(x, y); }); });
}

bool touches(const Effects& effects, Value root) {
  return llvm::any_of(effects, [&](const Effect& effect) { return may_alias(effect.root, root); });
}

bool writes(const Effects& effects, Value root) {
  return llvm::any_of(effects, [&](const Effect& effect) { return effect.writes && may_alias(effect.root, root); });
}

bool adds_floats(Operation* op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && atomic.getKind() == tile::AtomicKind::add && atomic.use_empty() && is_tensor(atomic.getMemory()) &&
         llvm::is_contained({f32, f16, bf16}, dtype_of(atomic.getMemory())) && !is_ordering_atomic(op);
}

bool holds_atomics(Operation* op) {
  return holds<tile::AtomicOp>(op) ||
         llvm::any_of(collect<tile::FlushOp>(op), [](tile::FlushOp flush) { return flush.getAdds(); });
}

bool is_ordering_atomic(Operation* op) {
  auto atomic = dyn_cast<tile::AtomicOp>(op);
  return atomic && is_tensor(atomic.getMemory()) && (op->hasAttr(ordering_attribute) || statement_of(op) == op);
}

bool has_hidden_effects(Operation* op) {
  return op
      ->walk([](Operation* inner) {
        const bool hidden =
            isa<tile::PrintOp, tile::AssertOp, tile::InlineOp, tile::BarrierOp>(inner) || is_ordering_atomic(inner);
        return hidden ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

bool overwrites(Operation* op, Value root) {
  if (auto fill = dyn_cast<tile::FillOp>(op)) return fill.getTile() == root;
  if (auto fetch = dyn_cast<tile::FetchOp>(op)) return fetch.getTile() == root;
  auto loop = dyn_cast<tile::ParallelOp>(op);
  if (!loop || loop.getShape() != shape_of(root)) return false;
  const bool reads =
      llvm::any_of(effects_of(op), [&](const Effect& effect) { return effect.root == root && !effect.writes; });
  return !reads && llvm::any_of(loop.getBody()->getOps<tile::StoreOp>(), [&](tile::StoreOp store) {
    return store.getMemory() == root && llvm::equal(store.getIndices(), loop.getBody()->getArguments());
  });
}

bool updates_in_place(Operation* earlier, Operation* later) {
  auto load = dyn_cast<tile::LoadOp>(earlier);
  auto store = dyn_cast<tile::StoreOp>(later);
  return load && store && earlier->getBlock() == later->getBlock() && earlier->isBeforeInBlock(later) &&
         load.getMemory() == store.getMemory() && llvm::equal(load.getIndices(), store.getIndices());
}

Operation* clear_before(Operation* op, Value root) {
  const Value whole = root_of(root);
  auto uses = [&](Operation* inner) {
    const bool found = !isa<tile::SliceOp>(inner) &&
                       llvm::any_of(inner->getOperands(), [&](Value operand) { return root_of(operand) == whole; });
    return found ? WalkResult::interrupt() : WalkResult::advance();
  };
  Operation* last = op->getPrevNode();
  while (last && last != whole.getDefiningOp() && !last->walk(uses).wasInterrupted()) last = last->getPrevNode();
  auto fill = dyn_cast_if_present<tile::FillOp>(last);
  Attribute value;
  return fill && fill.getTile() == root && matchPattern(fill.getValue(), m_Constant(&value)) &&
                 tile::bits_of_constant(value) == 0
             ? last
             : nullptr;
}

SmallVector<Operation*> users_of(Value root) {
  SmallVector<Operation*> users;
  for (Operation* user : root.getUsers()) {
    if (isa<tile::SliceOp, tile::ReshapeOp, tile::ViewOp, tile::ClipOp>(user)) {
      llvm::append_range(users, users_of(user->getResult(0)));
    } else {
      users.push_back(user);
    }
  }
  return users;
}

bool may_outlast_trip(Operation* mma, Operation* loop) {
  // ptxas only lets a running wgmma's operands be written again behind another wgmma of the same trip.
  auto follows_gemm = [&](Operation* user) {
    Operation* op = loop->getRegions().back().front().findAncestorOpInBlock(*user);
    while (op && !is_wgmma(op)) op = op->getPrevNode();
    return op != nullptr && mma->getParentOp() == loop;
  };
  return llvm::none_of(effects_of(mma), [&](const Effect& effect) {
    auto interferes = [&](Operation* user) {
      return loop->isAncestor(user) && !isa<tile::MmaOp, tile::MmaWaitOp>(user) &&
             (effect.writes || !follows_gemm(user));
    };
    return loop->isAncestor(effect.root.getDefiningOp()) ||
           (is_fragment(effect.root) && llvm::any_of(users_of(effect.root), interferes));
  });
}

llvm::SetVector<Operation*> tensor_writers_in(Operation* op) {
  llvm::SetVector<Operation*> writers;
  for (const Effect& effect : effects_of(op)) {
    if (effect.writes && is_tensor(effect.root)) writers.insert(statement_of(effect.op));
  }
  return writers;
}

Operation* feeder_of(Operation* op) {
  auto flush = dyn_cast_if_present<tile::FlushOp>(op);
  Operation* loop = flush ? op->getPrevNode() : nullptr;
  if (!loop || !isa<tile::ParallelOp>(loop) || !overwrites(loop, flush.getTile())) return nullptr;
  auto is_other_write = [&](const Effect& effect) { return effect.writes && effect.root != flush.getTile(); };
  return llvm::none_of(effects_of(loop), is_other_write) ? loop : nullptr;
}

bool is_fallback(Operation* statement) {
  auto branch = dyn_cast<scf::IfOp>(statement->getParentOp());
  return branch && statement->getBlock() == branch.elseBlock() &&
         llvm::any_of(collect<Operation*>(branch), [&](Operation* op) {
           return isa<tile::FlushOp, tile::FetchOp>(op) && op->getLoc() == without_name(statement->getLoc());
         });
}

Operation* statement_of(Operation* op) {
  Operation* loop = op->getParentOfType<tile::ParallelOp>();
  return loop ? loop : op;
}

void add_backward_slice(Operation* op, Operation* scope, llvm::SetVector<Operation*>& slice) {
  // An explicit stack, since a chain of values may be as long as the program.
  SmallVector<std::pair<Operation*, bool>> stack{{op, false}};
  while (!stack.empty()) {
    const auto [next, expanded] = stack.pop_back_val();
    if (expanded) {
      if (next != op) slice.insert(next);
    } else if (next == op || !slice.contains(next)) {
      stack.emplace_back(next, true);
      next->walk([&](Operation* inner) {
        for (const Value operand : llvm::reverse(inner->getOperands())) {
          Operation* source = operand.getDefiningOp();
          if (source && !isa<tile::AllocOp>(source) && scope->isProperAncestor(source) && !next->isAncestor(source)) {
            stack.emplace_back(source, false);
          }
        }
      });
    }
  }
}

}  // namespace kiln::compiler

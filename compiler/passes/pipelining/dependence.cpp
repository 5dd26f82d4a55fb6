#include "compiler/passes/pipelining/dependence.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool feeds(Operation* source, Operation* user) {
  return llvm::any_of(source->getUsers(), [&](Operation* each) { return user->isAncestor(each); });
}

// Hidden effects leave tiles alone, but for those of a barrier.
bool reaches_out(Operation* op) {
  return has_hidden_effects(op) ||
         llvm::any_of(effects_of(op), [](const Effect& effect) { return is_tensor(effect.root); });
}

}  // namespace

Statements statements_between(Operation* first, Operation* end) {
  Statements statements;
  for (Operation* op = first; op != end; op = op->getNextNode()) statements.push_back(op);
  return statements;
}

bool are_ordered(Operation* a, Operation* b) {
  if (feeds(a, b) || feeds(b, a) || holds<tile::BarrierOp, tile::MeetOp>(a) || holds<tile::BarrierOp, tile::MeetOp>(b))
    return true;
  if (isMemoryEffectFree(a) || isMemoryEffectFree(b)) return false;
  return (has_hidden_effects(a) && reaches_out(b)) || (has_hidden_effects(b) && reaches_out(a)) ||
         conflict(effects_of(a), effects_of(b));
}

Statements tied_to(ArrayRef<Operation*> seeds, ArrayRef<Operation*> candidates) {
  Statements tied(seeds);
  for (Operation* op : candidates) {
    if (llvm::any_of(tied, [&](Operation* other) { return are_ordered(op, other); })) tied.push_back(op);
  }
  return Statements(ArrayRef(tied).drop_front(seeds.size()));
}

}  // namespace kiln::compiler

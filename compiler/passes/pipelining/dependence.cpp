#include "compiler/passes/pipelining/dependence.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool feeds(Operation* source, Operation* user) {
  return llvm::any_of(source->getUsers(), [&](Operation* each) { return user->isAncestor(each); });
}

}  // namespace

Statements statements_between(Operation* first, Operation* end) {
  Statements statements;
  for (Operation* op = first; op != end; op = op->getNextNode()) statements.push_back(op);
  return statements;
}

bool are_ordered(Operation* a, Operation* b) {
  if (feeds(a, b) || feeds(b, a)) return true;
  if (isMemoryEffectFree(a) || isMemoryEffectFree(b)) return false;
  return has_hidden_effects(a) || has_hidden_effects(b) || conflict(effects_of(a), effects_of(b));
}

Statements tied_to(ArrayRef<Operation*> seeds, ArrayRef<Operation*> candidates) {
  Statements tied(seeds);
  for (Operation* op : candidates) {
    if (llvm::any_of(tied, [&](Operation* other) { return are_ordered(op, other); })) tied.push_back(op);
  }
  return Statements(ArrayRef(tied).drop_front(seeds.size()));
}

}  // namespace kiln::compiler

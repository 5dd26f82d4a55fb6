#include "compiler/frontend/order.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

#include <algorithm>
#include <tuple>

#include "compiler/frontend/accesses.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

bool floats(Operation* op) {
  if (isa<tile::LoadOp, tile::AllocOp>(op)) return true;
  return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() && isMemoryEffectFree(op);
}

// A scalar that is declared among a tensor's extents goes before that tensor.
void add_with_needs(Operation* op, llvm::SetVector<Operation*>& ordered) {
  for (const Value operand : op->getOperands()) {
    if (!ordered.contains(operand.getDefiningOp())) add_with_needs(operand.getDefiningOp(), ordered);
  }
  ordered.insert(op);
}

void hoist_declarations(Block& body, std::vector<Declaration> declarations) {
  auto key = [](const Declaration& d) {
    return std::tuple(!isa<tile::DimOp>(d.op), d.expression, d.line, d.column,
                      d.op->getAttrOfType<StringAttr>("title").getValue());
  };
  std::ranges::sort(declarations, {}, key);
  llvm::SetVector<Operation*> ordered;
  for (const Declaration& declaration : declarations) add_with_needs(declaration.op, ordered);
  add_with_needs(*body.getOps<tile::GridOp>().begin(), ordered);
  for (Operation* op : llvm::reverse(ordered)) op->moveBefore(&body, body.begin());
}

bool may_change(Operation* statement, Value root) {
  return statement
      ->walk([&](Operation* op) {
        if (isa<tile::AtomicOp, tile::InlineOp>(op)) return WalkResult::interrupt();
        for (const Value written : accesses_of(op).writes) {
          if (may_overlap(root_of(written), root)) return WalkResult::interrupt();
        }
        return WalkResult::advance();
      })
      .wasInterrupted();
}

class Sorter {
 public:
  explicit Sorter(const Ordering& ordering) : ordering_(ordering) {}

  // Numbers the floating ops in the order in which statements need them, operands first.
  void rank(Block& block) {
    for (Operation& statement : block) {
      if (floats(&statement)) continue;
      rank_needs(&statement);
      for (Region& region : statement.getRegions()) {
        if (!region.empty()) rank(region.front());
      }
    }
  }

  void sort(Block& block) {
    for (Operation& op : block) {
      for (Region& region : op.getRegions()) {
        if (!region.empty()) sort(region.front());
      }
    }
    // An op's slot is the number of statements before it.
    SmallVector<Operation*> statements, live, dead;
    DenseMap<Operation*, size_t> slots;
    for (Operation& op : block) {
      slots[&op] = statements.size();
      (!floats(&op) ? statements : ranks_.contains(&op) ? live : dead).push_back(&op);
    }
    DenseMap<Operation*, size_t> ends;
    for (Operation* op : live) {
      if (Operation* last = ordering_.load_ends.lookup(op)) ends[op] = slots[last] + (floats(last) ? 0 : 1);
    }
    for (Operation* op : llvm::reverse(dead)) op->erase();

    std::ranges::sort(live, {}, [&](Operation* op) { return ranks_[op]; });
    for (Operation* op : llvm::reverse(live)) {
      size_t slot = statements.size();
      for (Operation* user : op->getUsers()) slot = std::min(slot, slots[block.findAncestorOpInBlock(*user)]);
      if (auto load = dyn_cast<tile::LoadOp>(op)) {
        const size_t latest = std::min(slot, ends.lookup(op));
        const Value root = root_of(load.getMemory());
        for (slot = slots[op]; slot < latest && !may_change(statements[slot], root);) ++slot;
      }
      slots[op] = slot;
    }
    for (Operation* op : live) op->moveBefore(statements[slots[op]]);
  }

 private:
  void rank_needs(Operation* statement) {
    SmallVector<std::pair<Operation*, unsigned>> path{{statement, 0}};
    while (!path.empty()) {
      auto& [op, next] = path.back();
      if (next == op->getNumOperands()) {
        ranks_.try_emplace(op, ranks_.size());
        path.pop_back();
      } else if (Operation* need = op->getOperand(next++).getDefiningOp();
                 need && floats(need) && !ranks_.contains(need)) {
        path.emplace_back(need, 0);
      }
    }
  }

  const Ordering& ordering_;
  DenseMap<Operation*, size_t> ranks_;
};

}  // namespace

void put_in_order(tile::KernelOp kernel, const Ordering& ordering) {
  Block& body = *kernel.getBody();
  hoist_declarations(body, ordering.declarations);
  Sorter sorter(ordering);
  sorter.rank(body);
  sorter.sort(body);

  IRRewriter rewriter(kernel.getContext());
  DominanceInfo dominance(kernel);
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
}

void give_name(Value value, StringAttr name) {
  Operation* op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1 || is_declaration(op) || op->hasTrait<OpTrait::ConstantLike>()) return;
  if (!isa<NameLoc>(op->getLoc())) op->setLoc(NameLoc::get(name, op->getLoc()));
}

}  // namespace kiln::frontend

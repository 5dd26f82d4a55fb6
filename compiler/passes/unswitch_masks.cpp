// Gives a parallel loop that selects by a bound on its indices a second form, for tiles that lie wholly within the
// bound. Needs: barriers placed. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The greatest or least that a value of the loop can be, as it is known before the loop.
class Extremes {
 public:
  Extremes(tile::ParallelOp loop, Builder& builder) : loop_(loop), builder_(builder) {}

  // Nothing unless it is a sum of values from outside and of small terms that only the indices decide.
  std::optional<Int> of(Value value, bool greatest) {
    if (!loop_.getBodyRegion().isAncestor(value.getParentRegion())) return builder_(value);
    Operation* op = value.getDefiningOp();
    if (is_own(value)) {
      constexpr int small = 1 << 24;
      const Facts facts = facts_of(value);
      if (!facts.is_constant() && !facts.within(-small, small)) return std::nullopt;
      // An index does reach its bounds. Another term may not, so a sum with its bound could overflow.
      const Int bound = builder_.number(greatest ? facts.high : facts.low, value.getType());
      return op == nullptr || facts.is_constant() ? bound : bound.wide();
    }
    if (isa<arith::ExtSIOp>(op) && op->getOperand(0).getType().isInteger(32)) {
      const auto narrow = of(op->getOperand(0), greatest);
      return narrow ? std::optional(narrow->wide()) : std::nullopt;
    }
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
        !cast<arith::ArithIntegerOverflowFlagsInterface>(op).hasNoSignedWrap())
      return std::nullopt;
    if (isa<arith::MulIOp>(op)) {
      const auto factor = builder_(op->getOperand(1)).constant();
      const auto other = factor ? of(op->getOperand(0), greatest == (*factor > 0)) : std::nullopt;
      return other ? std::optional(*other * *factor) : std::nullopt;
    }
    const auto left = of(op->getOperand(0), greatest),
               right = of(op->getOperand(1), greatest == isa<arith::AddIOp>(op));
    if (!left || !right) return std::nullopt;
    return isa<arith::AddIOp>(op) ? *left + *right : *left - *right;
  }

  // Whether it is the same in every block and trip.
  bool is_own(Value value) {
    if (builder_(value).constant()) return true;
    if (!loop_.getBodyRegion().isAncestor(value.getParentRegion())) return false;
    Operation* op = value.getDefiningOp();
    if (const auto known = own_.find(value); known != own_.end()) return known->second;
    const bool own = op == nullptr || (isa<arith::ArithDialect>(op->getDialect()) &&
                                       llvm::all_of(op->getOperands(), [&](Value operand) { return is_own(operand); }));
    return own_[value] = own;
  }

 private:
  tile::ParallelOp loop_;
  Builder& builder_;
  DenseMap<Value, bool> own_;
};

// A test, before the loop, that shows the comparison to hold in all iterations.
std::optional<Int> holds_throughout(tile::ParallelOp loop, Builder& builder, arith::CmpIOp compare) {
  using enum arith::CmpIPredicate;
  Extremes extremes(loop, builder);
  const arith::CmpIPredicate predicate = compare.getPredicate();
  const bool less = predicate == slt || predicate == sle;
  if ((!less && predicate != sgt && predicate != sge) || !compare.getLhs().getType().isInteger() ||
      compare.getLhs().getType().getIntOrFloatBitWidth() < 32 || extremes.is_own(compare))
    return std::nullopt;
  const auto left = extremes.of(compare.getLhs(), less), right = extremes.of(compare.getRhs(), !less);
  if (!left || !right) return std::nullopt;
  const Int low = less ? *left : *right, high = less ? *right : *left;
  return predicate == slt || predicate == sgt ? low < high : low <= high;
}

// Whether each store only puts back what the loop loaded from the same place.
bool does_nothing(tile::ParallelOp loop) {
  const SmallVector<ElementAccess> accesses = accesses_in(loop);
  return !has_hidden_effects(loop) && llvm::all_of(accesses, [](const ElementAccess& access) {
    if (!access.writes) return true;
    auto load = isa<tile::StoreOp>(access.op) ? cast<tile::StoreOp>(access.op).getValue().getDefiningOp<tile::LoadOp>()
                                              : nullptr;
    return load && load.getMemory() == access.memory && llvm::equal(load.getIndices(), access.indices);
  });
}

// Where all that the masked form adds is one last select, it does only that, after the plain form.
bool mask_afterwards(tile::ParallelOp masked, tile::ParallelOp plain, const IRMapping& mapping) {
  const auto stores =
      llvm::filter_to_vector(accesses_in(masked), [](const ElementAccess& access) { return access.writes; });
  auto store =
      stores.size() == 1 && stores[0].op == &masked.getBody()->back() ? dyn_cast<tile::StoreOp>(stores[0].op) : nullptr;
  auto choice = store && is_fragment(store.getMemory()) ? store.getValue().getDefiningOp<arith::SelectOp>() : nullptr;
  if (!choice || !masked->isAncestor(choice) || !choice->hasOneUse() ||
      !LoopIndexing(masked).is_arithmetic(choice.getFalseValue()) ||
      !LoopIndexing(masked).is_arithmetic(choice.getCondition()) ||
      cast<tile::StoreOp>(plain.getBody()->back()).getValue() != mapping.lookupOrDefault(choice.getTrueValue()))
    return false;
  choice->moveBefore(store);
  choice.getTrueValueMutable().set(Builder(choice).load(store.getMemory(), store.getIndices()));
  llvm::SetVector<Operation*> needed;
  add_backward_slice(store, masked, needed);
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(*masked.getBody()))) {
    if (&op != store && !needed.contains(&op)) op.erase();
  }
  return true;
}

// A reduction that follows the mask is done before it, among the work that it reduces, and again after it.
void reduce_early(scf::IfOp choice, tile::ParallelOp masked) {
  SmallVector<Operation*> moved;
  Operation* next = choice->getNextNode();
  for (; isa_and_present<tile::AllocOp>(next); next = next->getNextNode()) moved.push_back(next);
  auto reduce = dyn_cast_if_present<tile::WarpReduceOp>(next);
  if (!reduce || !writes(effects_of(masked), reduce.getFrom()) || touches(effects_of(masked), reduce.getTo())) return;
  moved.push_back(reduce);
  for (Operation* op : moved) op->moveBefore(choice);
  Builder(choice.elseYield()).clone(*reduce);
}

void unswitch(tile::ParallelOp loop) {
  const LoopIndexing indexing(loop);
  llvm::SetVector<Value> conditions;
  for (arith::SelectOp select : loop.getBody()->getOps<arith::SelectOp>()) {
    if (isa<FloatType>(select.getType()) && indexing.axes_of(select.getCondition()) != 0)
      conditions.insert(select.getCondition());
  }
  Builder builder(loop);
  Int interior = builder.truth(true);
  SmallVector<Value> settled;
  for (size_t next = 0; next < conditions.size(); ++next) {
    const Value condition = conditions[next];
    if (auto both = condition.getDefiningOp<arith::AndIOp>()) conditions.insert_range(both.getOperands());
    auto compare = condition.getDefiningOp<arith::CmpIOp>();
    const auto always = compare && loop->isAncestor(compare) ? holds_throughout(loop, builder, compare) : std::nullopt;
    if (!always) continue;
    interior = interior & *always;
    settled.push_back(condition);
  }
  if (settled.empty()) return;

  const Value always = builder.truth(true);
  auto choice = builder.make<scf::IfOp>(named(interior, "interior"), /*withElseRegion=*/true);
  builder.setInsertionPoint(choice.thenYield());
  IRMapping mapping;
  auto plain = cast<tile::ParallelOp>(builder.clone(*loop, mapping));
  loop->moveBefore(choice.elseYield());
  for (const Value condition : settled) mapping.lookup(condition).replaceAllUsesWith(always);
  for (Operation& op : llvm::make_early_inc_range(*plain.getBody())) {
    builder.setInsertionPoint(&op);
    SmallVector<Value> folded;
    if (isa<arith::AndIOp, arith::SelectOp>(op) && succeeded(builder.tryFold(&op, folded)) && !folded.empty())
      op.replaceAllUsesWith(folded);
  }
  if (does_nothing(plain)) {
    plain.erase();
  } else if (mask_afterwards(loop, plain, mapping)) {
    plain->moveBefore(choice);
    reduce_early(choice, loop);
  }
}

}  // namespace

void unswitch_masks(tile::KernelOp kernel) {
  constexpr int worthwhile = 8;  // iterations of each thread
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (loop->getParentOfType<scf::ForOp>() && loop.getLayout() && layout_of(loop)->registers() >= worthwhile)
      unswitch(loop);
  }
}

}  // namespace kiln::compiler

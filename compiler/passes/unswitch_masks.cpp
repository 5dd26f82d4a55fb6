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

constexpr int whole_axis = 1 << 30;

// For each axis, whether the comparison is nearest to failing at its end. Nothing unless both sides are affine.
std::optional<SmallVector<bool>> worst_corner(tile::ParallelOp loop, const LoopIndexing& indexing,
                                              arith::CmpIOp compare) {
  using enum arith::CmpIPredicate;
  const bool less = llvm::is_contained({slt, sle}, compare.getPredicate());
  if ((!less && !llvm::is_contained({sgt, sge}, compare.getPredicate())) || !indexing.is_arithmetic(compare))
    return std::nullopt;
  SmallVector<bool> corner;
  for (int axis = 0; std::cmp_less(axis, loop.getShape().size()); ++axis) {
    const auto left = indexing.slope(compare.getLhs(), axis, whole_axis),
               right = indexing.slope(compare.getRhs(), axis, whole_axis);
    if (!left || !right) return std::nullopt;
    corner.push_back((*left > *right) == less);
  }
  return corner;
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
    const auto corner = compare && loop->isAncestor(compare) ? worst_corner(loop, indexing, compare) : std::nullopt;
    llvm::SetVector<Operation*> slice;
    if (corner) add_backward_slice(compare, loop, slice);
    // A bound that is the same in every block and trip gives nothing to choose.
    auto is_outside = [&](Value operand) {
      return !loop.getBodyRegion().isAncestor(operand.getParentRegion()) && !builder(operand).constant();
    };
    if (corner) slice.insert(compare);
    if (llvm::none_of(slice, [&](Operation* op) { return llvm::any_of(op->getOperands(), is_outside); })) continue;
    IRMapping mapping;
    for (auto [index, at_end, extent] : llvm::zip(loop.getBody()->getArguments(), *corner, loop.getShape())) {
      mapping.map(index, builder.number(at_end ? extent - 1 : 0).value);
    }
    for (Operation* op : slice) builder.clone(*op, mapping);
    interior = interior & mapping.lookup(condition);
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

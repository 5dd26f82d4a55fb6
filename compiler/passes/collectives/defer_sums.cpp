// Where each trip of a loop adds a reduction to a running total, which it may shrink first, lets each thread keep
// its own share of that total. The threads then meet once, after the loop.
// Needs: layouts inferred. Guarantees: nothing new; it only saves time.
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// `total(i) = total(i) * factor + part(i)`, with or without the factor.
struct Update {
  tile::ParallelOp loop;
  tile::LoadOp part, total;
  tile::StoreOp store;
  llvm::SetVector<Operation*> slice;  // all that the store needs within the loop
};

template <class Op>
Op only_user(Value value) {
  return value.hasOneUse() ? dyn_cast<Op>(*value.user_begin()) : nullptr;
}

SmallVector<Operation*> users_in(Operation* scope, Value tile) {
  return llvm::filter_to_vector(users_of(tile), [&](Operation* user) { return scope->isAncestor(user); });
}

// Such as `(a - max(a, b)) * 2`.
bool is_never_positive(Value value) {
  APFloat number(0.0);
  if (auto product = value.getDefiningOp<arith::MulFOp>()) {
    return matchPattern(product.getRhs(), m_ConstantFloat(&number)) && !number.isNegative() &&
           is_never_positive(product.getLhs());
  }
  auto difference = value.getDefiningOp<arith::SubFOp>();
  auto most = difference ? difference.getRhs().getDefiningOp<arith::MaxNumFOp>() : nullptr;
  return most && llvm::is_contained(most->getOperands(), difference.getLhs());
}

// Whether a computed value lies from 0 to 1, or is a NaN.
bool is_fraction(Value value) {
  APFloat number(0.0);
  if (matchPattern(value, m_ConstantFloat(&number))) return !number.isNegative() && number.convertToDouble() <= 1;
  if (auto choice = value.getDefiningOp<arith::SelectOp>())
    return is_fraction(choice.getTrueValue()) && is_fraction(choice.getFalseValue());
  Operation* op = value.getDefiningOp();
  return isa_and_present<math::ExpOp, math::Exp2Op>(op) && is_never_positive(op->getOperand(0));
}

// A greater factor could make shares infinite whose total is not, and their sum a NaN.
bool only_shrinks(Value factor) {
  auto load = factor.getDefiningOp<tile::LoadOp>();
  if (!load || !is_fragment(load.getMemory())) return is_fraction(factor);
  return llvm::all_of(users_of(load.getMemory()), [](Operation* user) {
    if (auto fill = dyn_cast<tile::FillOp>(user)) return is_fraction(fill.getValue());
    auto store = dyn_cast<tile::StoreOp>(user);
    return store ? is_fraction(store.getValue()) : isa<tile::LoadOp>(user);
  });
}

// The statements of the loop that touch the reduction's result, from the one after it round to the reduction itself.
SmallVector<Operation*> later_users(tile::ReduceOp reduce) {
  SmallVector<Operation*> users;
  for (Operation& op : *reduce->getBlock()) {
    if (touches(effects_of(&op), reduce.getTo())) users.push_back(&op);
  }
  std::ranges::rotate(users, llvm::find(users, reduce) + 1);
  return users;
}

// The update that is all that ever reads the reduction's result.
std::optional<Update> update_by(tile::ReduceOp reduce, scf::ForOp trips) {
  const Value part = reduce.getTo();
  const SmallVector<Operation*> later = later_users(reduce);
  Update update{dyn_cast<tile::ParallelOp>(later[0])};
  auto next = update.loop ? dyn_cast<tile::ReduceOp>(later[1]) : nullptr;
  if (!next || next.getTo() != part || !reduce->isBeforeInBlock(update.loop) || has_hidden_effects(update.loop) ||
      update.loop.getShape() != shape_of(part) || users_in(trips, part).size() != users_of(part).size() ||
      users_in(update.loop, part).size() != 1)
    return std::nullopt;
  auto is_own = [&](auto access) {
    return access && access->getParentOp() == update.loop &&
           llvm::equal(access.getIndices(), update.loop.getBody()->getArguments());
  };
  update.part = dyn_cast<tile::LoadOp>(users_in(update.loop, part)[0]);
  auto sum = is_own(update.part) ? only_user<arith::AddFOp>(update.part) : nullptr;
  update.store = sum ? only_user<tile::StoreOp>(sum) : nullptr;
  if (!is_own(update.store) || !is_fragment(update.store.getMemory())) return std::nullopt;

  SmallVector<Operation*> others = users_in(trips, update.store.getMemory());
  llvm::erase(others, update.store);
  update.total = others.size() == 1 ? dyn_cast<tile::LoadOp>(others[0]) : nullptr;
  if (!is_own(update.total)) return std::nullopt;
  auto product = only_user<arith::MulFOp>(update.total);
  if (only_user<arith::AddFOp>(product ? product.getResult() : update.total.getResult()) != sum) return std::nullopt;
  if (product && !only_shrinks(product.getLhs() == update.total ? product.getRhs() : product.getLhs()))
    return std::nullopt;
  add_backward_slice(update.store, update.loop, update.slice);
  return update;
}

// Whether each thread that shares a result can compute the update, just before its loop.
bool may_be_shared(Update& update, const layout::Fragment& source, int axis) {
  auto is_at_hand = [&](Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (!load) return op->getNumRegions() == 0 && isMemoryEffectFree(op);
    if (load == update.part || load == update.total) return true;
    return *layout_of(update.loop) == layout::without_axis(source, axis) &&
           llvm::none_of(llvm::make_range(op->getBlock()->begin(), op->getIterator()),
                         [&](Operation& earlier) { return writes(writes_of(&earlier), root_of(load.getMemory())); });
  };
  return llvm::all_of(update.slice, is_at_hand);
}

void defer(tile::ReduceOp reduce, scf::ForOp trips) {
  std::optional<Update> update = update_by(reduce, trips);
  const int axis = static_cast<int>(reduce.getAxis());
  layout::Fragment layout = *layout_of(reduce.getFrom());
  if (!update || !may_be_shared(*update, layout, axis)) return;
  const Value total = update->store.getMemory();
  Operation* clear = clear_before(trips, total);

  // The threads that share a result are counted along the axis.
  SmallVector<int64_t> shape(shape_of(reduce.getFrom()));
  int threads = 1;
  std::erase_if(layout.reg, [&](const layout::Digit& digit) { return digit.axis == axis; });
  for (layout::Digit& digit : llvm::concat<layout::Digit>(layout.lane, layout.warp)) {
    if (digit.axis == axis) digit.stride = std::exchange(threads, threads * digit.extent);
  }
  if (!clear || threads == 1 || shape_of(total) != shape_of(reduce.getTo())) return;
  shape[axis] = threads;

  Builder builder(trips);
  const Value shares = builder.alloc(f32, shape, layout, name_of(total) + "_shares");
  builder.make<tile::FillOp>(shares, builder.constant(f32, 0));
  Builder within(reduce);
  const Value terms = within.alloc(f32, shape, layout, name_of(reduce.getTo()) + "_shares");
  within.make<tile::WarpReduceOp>(reduce.getKind(), reduce.getFrom(), terms, Value(), axis);
  Builder adding(update->loop);
  auto loop = adding.parallel(shape, "add to this thread's share of " + name_of(total), [&](ValueRange at) {
    IRMapping values;
    values.map(update->loop.getBody()->getArguments(), reduced_indices(adding, at, axis));
    values.map(update->part.getResult(), adding.load(terms, at));
    values.map(update->total.getResult(), adding.load(shares, at));
    for (Operation* op : update->slice) {
      if (op != update->part && op != update->total) adding.clone(*op, values);
    }
    adding.make<tile::StoreOp>(values.lookup(update->store.getValue()), shares, at);
  });
  set_layout(loop, layout);

  reduce->moveAfter(trips);
  reduce.getFromMutable().set(shares);
  reduce.getToMutable().set(total);
  clear->erase();
  update->store.erase();
  for (Operation* op : llvm::reverse(update->slice)) {
    if (op->use_empty()) op->erase();
  }
  if (writes_of(update->loop).empty()) update->loop.erase();
}

}  // namespace

void defer_sums(tile::KernelOp kernel) {
  if (kernel->hasAttr(precise_attribute)) return;
  for (tile::ReduceOp reduce : collect<tile::ReduceOp>(kernel)) {
    auto trips = dyn_cast<scf::ForOp>(reduce->getParentOp());
    if (trips && reduce.getKind() == tile::Reduction::sum && !reduce.getCombiner() && dtype_of(reduce.getFrom()) == f32)
      defer(reduce, trips);
  }
}

}  // namespace kiln::compiler

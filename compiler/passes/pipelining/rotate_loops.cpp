// Where a trip is wgmmas, other work and further wgmmas, moves the last ones into the next trip, behind that one's
// first. Both then run during the other work: for attention, QK(k), PV(k-1), softmax(k). Dependence alone decides
// which statements go where.
// Needs: roles split. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"
#include "compiler/passes/pipelining/dependence.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr size_t most_statements = 400;  // of a trip, since each is compared with each

// The producer is at most one trip behind what the consumer waits for, so each ring needs two slots and one use a trip.
bool rings_allow_lag(scf::ForOp loop) {
  DenseSet<Value> seen;
  return llvm::all_of(collect<tile::WaitOp>(loop), [&](tile::WaitOp wait) {
    auto ring = wait.getRing().getDefiningOp<tile::RingOp>();
    return wait->getParentOp() == loop && ring.getHanded() && ring.getStages() >= 2 && seen.insert(ring).second;
  });
}

// What may stand among the wgmmas of a run.
bool is_light(Operation* op) {
  return isa<tile::WaitOp, tile::ReleaseOp, tile::AllocOp>(op) || (op->getNumRegions() == 0 && isMemoryEffectFree(op));
}

struct Trip {
  Statements head, middle, tail;  // the head ends with the first run of wgmmas, and the tail is the last run
  Statements trailing;            // what follows the tail
};

std::optional<Trip> parts_of(scf::ForOp loop) {
  const Statements body = statements_between(&loop.getBody()->front(), loop.getBody()->getTerminator());
  auto is_work = [](Operation* op) { return !is_wgmma(op) && !is_light(op); };
  const auto* head_end = std::find_if(llvm::find_if(body, is_wgmma), body.end(), is_work);
  const auto last = llvm::find_if(llvm::reverse(body), is_wgmma);
  if (body.size() > most_statements || last.base() <= head_end) return std::nullopt;
  const auto *tail_begin = std::find_if(last, body.rend(), is_work).base(), *tail_end = last.base();
  while (!is_wgmma(head_end[-1]) && !isa<tile::ReleaseOp>(head_end[-1])) --head_end;
  while (!is_wgmma(*tail_begin) && !isa<tile::WaitOp>(*tail_begin)) ++tail_begin;
  while (tail_end != body.end() && isa<tile::ReleaseOp>(*tail_end)) ++tail_end;
  Trip trip{{body.begin(), head_end}, {head_end, tail_begin}, {}, {tail_end, body.end()}};
  for (Operation* op : ArrayRef(tail_begin, tail_end)) (op->getNumResults() > 0 ? trip.middle : trip.tail).push_back(op);
  return trip;
}

// Whether the tail can be done after the next trip's head, from values that the loop's index gives.
bool may_rotate(scf::ForOp loop, const Trip& trip) {
  llvm::SetVector<Operation*> inputs;
  for (Operation* op : trip.tail) add_backward_slice(op, loop, inputs);
  auto is_from_index = [&](Operation* op) {
    return op->getNumRegions() == 0 && isMemoryEffectFree(op);
  };
  auto is_input = [&](Operation* op) { return inputs.contains(op) || llvm::is_contained(trip.tail, op); };
  auto feeds_tail = [&](Value carried) { return llvm::any_of(carried.getUsers(), is_input); };
  auto with_effects = [](ArrayRef<Operation*> ops) {
    return llvm::filter_to_vector(ops, [](Operation* op) { return !isa<tile::AllocOp>(op) && !isMemoryEffectFree(op); });
  };
  Statements rest = trip.middle;
  llvm::append_range(rest, trip.trailing);
  const Statements waiting = tied_to(trip.tail, with_effects(rest));
  auto overlaps = [&](Operation* op) { return isa<tile::ParallelOp, tile::WarpReduceOp>(op) && !llvm::is_contained(waiting, op); };
  return llvm::any_of(rest, overlaps) && rings_allow_lag(loop) &&
         llvm::all_of(inputs, is_from_index) && llvm::none_of(loop.getRegionIterArgs(), feeds_tail) &&
         tied_to(trip.tail, with_effects(trip.head)).empty() && tied_to(trip.tail, trip.trailing).empty();
}

void clone_tail(Builder& builder, scf::ForOp loop, Value index, ArrayRef<Operation*> tail) {
  IRMapping mapping = values_in_trip(builder, loop, index, tail);
  for (Operation* op : tail) builder.clone(*op, mapping);
}

void rotate(scf::ForOp loop, Trip trip) {
  llvm::append_range(trip.middle, trip.trailing);
  // The tail's tiles live into the next trip.
  for (Operation* op : trip.tail) {
    for (const Effect& effect : effects_of(op)) {
      Operation* alloc = effect.root.getDefiningOp();
      if (alloc->getParentOp() == loop) alloc->moveBefore(loop);
    }
  }
  for (Statements* part : {&trip.head, &trip.middle})
    llvm::erase_if(*part, [&](Operation* op) { return op->getParentOp() != loop; });

  Builder builder(loop);
  Operation* yield = loop.getBody()->getTerminator();
  const Int begin = builder(loop.getLowerBound()), step = builder(loop.getStep());
  const bool carries = loop.getNumResults() > 0;
  auto outer = builder.make<scf::IfOp>(loop.getResultTypes(), (begin < loop.getUpperBound()).value, /*addThenBlock=*/true, /*addElseBlock=*/carries);
  loop.replaceAllUsesWith(outer.getResults());
  if (carries) {
    builder.setInsertionPointToEnd(outer.elseBlock());
    builder.make<scf::YieldOp>(loop.getInitArgs());
  }
  builder.setInsertionPointToEnd(outer.thenBlock());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), begin.value);
  mapping.map(loop.getRegionIterArgs(), loop.getInitArgs());
  for (Operation* op : llvm::concat<Operation* const>(trip.head, trip.middle)) builder.clone(*op, mapping);
  loop.getInitArgsMutable().assign(llvm::map_to_vector(yield->getOperands(), [&](Value value) { return mapping.lookupOrDefault(value); }));
  loop.setLowerBound(begin + step);
  loop->moveBefore(outer.thenBlock(), outer.thenBlock()->end());
  loop->setAttr(rotated_attribute, builder.getUnitAttr());
  clone_tail(builder, loop, begin + (builder(loop.getUpperBound()) - begin - 1) / step * step, trip.tail);
  builder.make<scf::YieldOp>(loop.getResults());

  builder.setInsertionPointAfter(trip.head.back());
  clone_tail(builder, loop, builder(loop.getInductionVar()) - step, trip.tail);
  // What must wait for the tail comes last.
  const Statements moved = statements_between(trip.head.back()->getNextNode(), &*builder.getInsertionPoint());
  for (Operation* op : trip.tail) op->erase();
  for (Operation* op : tied_to(moved, trip.middle)) op->moveBefore(yield);
}

}  // namespace

void rotate_loops(tile::KernelOp kernel) {
  for (scf::ForOp loop : collect_backwards<scf::ForOp>(kernel)) {
    const auto trip = stages_of(loop) >= 2 && loop->getParentOfType<tile::RolesOp>() ? parts_of(loop) : std::nullopt;
    if (trip && may_rotate(loop, *trip)) rotate(loop, *trip);
  }
}

}  // namespace kiln::compiler

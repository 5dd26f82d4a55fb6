// Where a trip is wgmmas, other work and further wgmmas, moves the last ones into the next trip, behind that one's
// first. Both then run during the other work: for attention, QK(k), PV(k-1), softmax(k). Dependence alone decides
// which statements go where.
// Needs: roles split. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/pipelining/peel.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr size_t most_statements = 400;  // of a trip, since each is compared with each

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
  for (Operation* op : ArrayRef(tail_begin, tail_end))
    (op->getNumResults() > 0 ? trip.middle : trip.tail).push_back(op);
  return trip;
}

// The tail must be able to pass the next trip's head and what follows it in its own, and leave some work to overlap.
bool may_rotate(const Trip& trip) {
  auto with_effects = [](ArrayRef<Operation*> ops) {
    return llvm::filter_to_vector(ops,
                                  [](Operation* op) { return !isa<tile::AllocOp>(op) && !isMemoryEffectFree(op); });
  };
  Statements rest = trip.middle;
  llvm::append_range(rest, trip.trailing);
  const Statements waiting = tied_to(trip.tail, with_effects(rest));
  auto overlaps = [&](Operation* op) {
    return isa<tile::ParallelOp, tile::WarpReduceOp>(op) && !llvm::is_contained(waiting, op);
  };
  return llvm::any_of(rest, overlaps) && tied_to(trip.tail, with_effects(trip.head)).empty() &&
         tied_to(trip.tail, trip.trailing).empty();
}

void rotate(scf::ForOp loop, const Trip& trip) {
  const Statements tail = lag(loop, trip.tail, trip.head.back()->getNextNode());
  // What must wait for the tail comes last.
  Operation* end = loop.getBody()->getTerminator();
  for (Operation* op : tied_to(tail, statements_between(tail.back()->getNextNode(), end))) op->moveBefore(end);
}

}  // namespace

void rotate_loops(tile::KernelOp kernel) {
  for (scf::ForOp loop : collect_backwards<scf::ForOp>(kernel)) {
    const auto trip = stages_of(loop) >= 2 && loop->getParentOfType<tile::RolesOp>() ? parts_of(loop) : std::nullopt;
    if (trip && may_rotate(*trip) && may_lag(loop, trip->tail)) rotate(loop, *trip);
  }
}

}  // namespace kiln::compiler

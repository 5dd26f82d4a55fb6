// Where a trip is a wgmma, other work and another wgmma, moves the last into the next trip, behind that one's first.
// Both then run during the other work: for attention, QK(k), PV(k-1), softmax(k).
// Needs: roles split. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

Effects effects_of_all(ArrayRef<Operation*> ops) {
  Effects effects;
  for (Operation* op : ops) llvm::append_range(effects, effects_of(op));
  return effects;
}

// The producer is at most one trip behind what the consumer waits for, so each ring needs two slots and one use a trip.
bool rings_allow_lag(scf::ForOp loop) {
  DenseSet<Value> seen;
  return llvm::all_of(collect<tile::WaitOp>(loop), [&](tile::WaitOp wait) {
    auto ring = wait.getRing().getDefiningOp<tile::RingOp>();
    return wait->getParentOp() == loop && ring.getHanded() && ring.getStages() >= 2 && seen.insert(ring).second;
  });
}

void rotate(scf::ForOp loop) {
  const SmallVector<Operation*> body(llvm::make_pointer_range(loop.getBody()->without_terminator()));
  const auto* first = llvm::find_if(body, is_wgmma);
  const auto* tail_begin = body.end();
  while (tail_begin != body.begin() && isa<tile::ReleaseOp>(tail_begin[-1])) --tail_begin;
  if (tail_begin == body.begin()) return;
  --tail_begin;
  if (!is_wgmma(*tail_begin) || tail_begin == first) return;
  while (isa<tile::WaitOp>(tail_begin[-1])) --tail_begin;
  const auto* head_end = first + 1;
  while (isa<tile::ReleaseOp>(*head_end)) ++head_end;
  const ArrayRef<Operation*> head(body.begin(), head_end), middle(head_end, std::max(head_end, tail_begin)),
      tail(tail_begin, body.end());
  if (llvm::none_of(middle, llvm::IsaPred<tile::ParallelOp>)) return;

  llvm::SetVector<Operation*> inputs;
  for (Operation* op : tail) add_backward_slice(op, loop, inputs);
  const bool varies = llvm::any_of(inputs, [](Operation* op) { return !isa<arith::ConstantOp>(op); });
  if (varies || loop.getNumResults() > 0 || !rings_allow_lag(loop) ||
      conflict(effects_of_all(head), effects_of_all(tail))) {
    return remark(loop,
                  "the last gemm of a trip does not overlap the next trip's work, since they depend on each other");
  }

  for (Operation* op : body) {
    const bool in_tail = llvm::any_of(op->getUsers(), [&](Operation* user) { return llvm::is_contained(tail, user); });
    if (in_tail) op->moveBefore(loop);
  }
  Builder builder(loop);
  const Int begin = builder(loop.getLowerBound());
  auto outer = builder.make<scf::IfOp>((begin < loop.getUpperBound()).value, /*withElseRegion=*/false);
  builder.setInsertionPoint(outer.thenYield());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), begin.value);
  for (Operation* op : llvm::concat<Operation* const>(head, middle)) {
    if (op->getParentOp() == loop) builder.clone(*op, mapping);
  }
  loop.setLowerBound(begin + loop.getStep());
  loop->moveBefore(outer.thenYield());
  loop->setAttr(rotated_attribute, builder.getUnitAttr());
  Operation* resume = *llvm::find_if(middle, [&](Operation* op) { return op->getParentOp() == loop; });
  for (Operation* op : tail) {
    builder.clone(*op);
    op->moveBefore(resume);
  }
}

}  // namespace

void rotate_loops(tile::KernelOp kernel) {
  for (scf::ForOp loop : collect_backwards<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2 && loop->getParentOfType<tile::RolesOp>()) rotate(loop);
  }
}

}  // namespace kiln::compiler

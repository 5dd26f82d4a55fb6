// Where a trip would wait for its last wgmma as soon as it is issued, puts behind it what need not come before: other
// work and the next trip's first wgmma, or else an earlier wgmma whose sums the trip does not read.
// Needs: loops rotated. Guarantees: nothing new; it only saves time.
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/pipelining/peel.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The op after a wgmma and the releases that follow it.
Operation* end_of(Operation* mma) {
  Operation* next = mma->getNextNode();
  while (isa<tile::ReleaseOp>(next)) next = next->getNextNode();
  return next;
}

bool is_work(Operation* op) { return op->getNumRegions() > 0 || isa<tile::WarpReduceOp, tile::FlushOp>(op); }

void sink_work(Operation* earlier, Operation* last) {
  Statements before = statements_between(end_of(earlier), last);
  std::ranges::reverse(before);
  // Ring steps keep their order, and so do the statements that they guard.
  Statements seeds = llvm::filter_to_vector(before, llvm::IsaPred<tile::WaitOp, tile::ReleaseOp>);
  seeds.push_back(last);
  const Statements needed = tied_to(seeds, before);
  llvm::erase_if(before,
                 [&](Operation* op) { return llvm::is_contained(needed, op) || llvm::is_contained(seeds, op); });
  if (llvm::none_of(before, is_work)) return;
  Operation* end = end_of(last);
  for (Operation* op : llvm::reverse(before)) op->moveBefore(end);
}

void sink_gemm(Operation* earlier, Operation* last, scf::ForOp loop) {
  const Statements own = statements_between(earlier, end_of(earlier)),
                   passed = statements_between(end_of(earlier), end_of(last));
  auto is_sum_read = [&](Operation* user) { return user != earlier && loop->isAncestor(user); };
  if (llvm::any_of(users_of(cast<tile::MmaOp>(earlier).getC()), is_sum_read) || !tied_to(own, passed).empty()) return;
  Operation* end = end_of(last);
  for (Operation* op : own) op->moveBefore(end);
}

// ptxas only lets sums that other work touches be formed behind another wgmma within one trip. So the loop begins with
// the last wgmma of the trip before, and frees its slots once the first of this trip is issued.
void run_on(scf::ForOp loop, Operation* first, Operation* last) {
  Operation* begin = last;
  while (isa<tile::WaitOp>(begin->getPrevNode())) begin = begin->getPrevNode();
  const Statements tail = statements_between(begin, loop.getBody()->getTerminator());
  const Statements head = statements_between(&loop.getBody()->front(), first);
  if (threads_of(loop) != 256 || llvm::any_of(head, is_work) || !may_lag(loop, tail) ||
      conflict(effects_of(first), effects_of(last)))
    return;
  const Statements moved = lag(loop, tail, &loop.getBody()->front());
  Builder builder(first);
  builder.setInsertionPointAfter(first);
  builder.make<tile::MmaWaitOp>(1, ValueRange());
  for (Operation* op : moved) {
    if (!isa<tile::ReleaseOp>(op)) continue;
    builder.clone(*op)->setAttr(settled_attribute, builder.getUnitAttr());
    op->erase();
  }
}

void fill(scf::ForOp loop) {
  constexpr size_t most_statements = 400;
  const Statements body = statements_between(&loop.getBody()->front(), loop.getBody()->getTerminator());
  const Statements gemms = llvm::filter_to_vector(body, is_wgmma);
  if (gemms.size() < 2 || body.size() > most_statements || may_outlast_trip(gemms.back(), loop)) return;
  Operation *last = gemms.back(), *earlier = gemms.end()[-2];
  const Statements after = statements_between(last, loop.getBody()->getTerminator());
  const auto* work = llvm::find_if(after, is_work);
  if (work == after.end()) {
    sink_work(earlier, last);
    run_on(loop, gemms.front(), last);
  } else if (are_ordered(last, *work)) {
    sink_gemm(earlier, last, loop);
  }
}

}  // namespace

void fill_shadows(tile::KernelOp kernel) {
  for (const scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2 && loop->getParentOfType<tile::RolesOp>() && !loop->hasAttr(rotated_attribute)) fill(loop);
  }
}

}  // namespace kiln::compiler

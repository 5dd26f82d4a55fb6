// Lets the producer read a trip's numbers, such as those of its pages, during the trip before. One thread issues all
// copies, and would else spend a load's latency in each trip. Needs: roles split. Guarantees: nothing new; it only
// saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Whether its place follows from the loop's index by arithmetic, and nothing changes what is there.
bool is_known_early(tile::LoadOp load, scf::ForOp loop) {
  if (!is_read_only(load.getMemory())) return false;
  llvm::SetVector<Operation*> slice;
  add_backward_slice(load, loop, slice);
  auto is_carried = [&](Value operand) { return llvm::is_contained(loop.getRegionIterArgs(), operand); };
  return llvm::none_of(load->getOperands(), is_carried) && llvm::all_of(slice, [&](Operation* op) {
           return op->getNumRegions() == 0 && isMemoryEffectFree(op) && llvm::none_of(op->getOperands(), is_carried);
         });
}

void read_early(scf::ForOp loop) {
  constexpr size_t most_loads = 8;  // each takes a register
  SmallVector<Operation*> loads;
  for (tile::LoadOp load : loop.getBody()->getOps<tile::LoadOp>()) {
    if (loads.size() < most_loads && is_known_early(load, loop)) loads.push_back(load);
  }
  if (loads.empty()) return;
  Builder builder(loop);
  auto read_for = [&](Value index) {
    IRMapping mapping = values_in_trip(builder, loop, index, loads);
    return llvm::map_to_vector(loads,
                               [&](Operation* load) -> Value { return builder.clone(*load, mapping)->getResult(0); });
  };
  const SmallVector<Value> first = read_for(loop.getLowerBound());
  builder.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> next = read_for(trip_after(loop, builder(loop.getInductionVar())));
  IRRewriter rewriter(loop.getContext());
  auto longer = cast<scf::ForOp>(
      *loop.replaceWithAdditionalYields(rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
                                        [&](OpBuilder&, Location, ArrayRef<BlockArgument>) { return next; }));
  for (auto [load, carried] : llvm::zip(loads, longer.getRegionIterArgs().take_back(loads.size())))
    rewriter.replaceOp(load, carried);
}

}  // namespace

void read_ahead(tile::KernelOp kernel) {
  for (scf::ForOp loop : collect_backwards<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2 && in_producer(loop)) read_early(loop);
  }
}

}  // namespace kiln::compiler

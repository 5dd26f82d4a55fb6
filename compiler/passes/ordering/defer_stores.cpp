// Keeps in registers what a flush cannot hand to its buffers at once, and stores it during the next loop of gemms, a
// batch in each trip. All SMs finish their tiles together, and would otherwise wait for L2 to take them.
// Needs: barriers placed, registers planned. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// A loop that also computes has its own use for the time between its gemms, and small ones leave none.
bool has_time(scf::ForOp loop) {
  constexpr int large = 128 * 128;
  auto is_large = [](tile::MmaOp mma) { return mma.getWarpgroup() && mma.getC().getType().getSize() >= large; };
  return llvm::any_of(loop.getOps<tile::MmaOp>(), is_large) && !holds<tile::ParallelOp, tile::WarpReduceOp>(loop);
}

// The statement that holds `loop`, if that comes before the fragment is declared, and again before the next time.
Operation* statement_before(scf::ForOp loop, Operation* alloc) {
  for (Operation* op = alloc; isa<scf::IfOp>(op) || op == alloc; op = op->getParentOp()) {
    Operation* statement = op->getBlock()->findAncestorOpInBlock(*loop);
    if (!statement) continue;
    const bool comes_again = op->getParentOfType<LoopLikeOpInterface>() != nullptr;
    return comes_again && statement->isBeforeInBlock(op) ? statement : nullptr;
  }
  return nullptr;
}

}  // namespace

void defer_stores(tile::KernelOp kernel) {
  const SmallVector<tile::FlushOp> flushes = collect<tile::FlushOp>(kernel);
  // Whatever must see the stores has a barrier that drains them, or is an atomic.
  if (flushes.size() != 1 || holds_atomics(kernel) ||
      llvm::any_of(collect<tile::BarrierOp>(kernel), [](tile::BarrierOp barrier) { return barrier.getDrain(); }))
    return;
  tile::FlushOp flush = flushes[0];
  auto roles = flush->getParentOfType<tile::RolesOp>();
  const auto loops = llvm::filter_to_vector(collect<scf::ForOp>(roles), has_time);
  Operation* alloc = flush.getTile().getDefiningOp();
  Operation* statement = loops.empty() ? nullptr : statement_before(loops.back(), alloc);
  const Batches batches(flush);
  const int held = std::min(batches.count - batches.buffers, spare_registers(roles, flush.getTile()) / batches.words);
  if (!statement || held <= 0) return;

  flush.setHeld(held);
  Block& consumer = roles.getConsumer().front();
  alloc->moveBefore(&consumer.front());
  Builder builder(flush);
  builder.setInsertionPoint(scf::ForOp(loops.back()).getBody()->getTerminator());
  builder.make<tile::FlushHeldOp>(flush.getTile(), /*all=*/false);
  builder.setInsertionPointAfter(statement);
  builder.make<tile::FlushHeldOp>(flush.getTile(), /*all=*/true);
  builder.setInsertionPointToEnd(&consumer);
  builder.make<tile::FlushHeldOp>(flush.getTile(), /*all=*/true);
}

}  // namespace kiln::compiler

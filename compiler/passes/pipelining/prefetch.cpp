// In pipelined loops, runs the loads that have no ring one trip ahead, through registers.
// Needs: rings formed. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/fetch_loop.h"
#include "compiler/passes/pipelining/lookahead.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int most_registers = 80;  // of one thread, for all that a loop holds ahead

// The tile that `op` fills from tensors alone, if that is all it does.
Value loaded_tile(Operation* op) {
  if (auto fetch = dyn_cast<tile::FetchOp>(op))
    return fetch.getEngine() == tile::Engine::threads && !ring_of(fetch.getTile()) ? fetch.getTile() : Value();
  if (!isa<tile::ParallelOp>(op)) return {};
  Value written;
  bool loads = false;
  for (const Effect& effect : effects_of(op)) {
    if (effect.writes == is_tensor(effect.root) || (effect.writes && written)) return {};
    loads |= !effect.writes;
    if (effect.writes) written = effect.root;
  }
  return loads && written && overwrites(op, written) ? written : Value();
}

void prefetch_in(scf::ForOp loop) {
  SmallVector<Operation*> loads;
  SmallVector<Value> tiles;
  int64_t registers = 0;
  for (Operation& op : *loop.getBody()) {
    const Value tile = loaded_tile(&op);
    if (!tile) continue;
    const int64_t more = cast<tile::BufferType>(tile.getType()).getSize() * bits_of(tile) / 32 / threads_of(loop);
    const std::string obstacle =
        registers + more > most_registers ? "it would take too many registers" : obstacle_to_lookahead(&op, loop);
    if (!obstacle.empty()) {
      remark(&op, "this load does not run ahead: " + obstacle);
      continue;
    }
    registers += more;
    loads.push_back(&op);
    tiles.push_back(tile);
  }

  for (auto [load, tile] : llvm::zip(loads, tiles)) {
    Builder builder(load);
    builder.setInsertionPoint(loop);
    const Value next = builder.alloc(dtype_of(tile), shape_of(tile), /*shared=*/false, name_of(tile) + "_next");
    auto load_at = [&](Value index, int trips) {
      in_later_trip(builder, loop, builder(index), builder.number(trips, index.getType()), load,
                    [&](IRMapping& mapping) {
                      mapping.map(tile, next);
                      Operation* copy = builder.clone(*load, mapping);
                      if (auto fetch = dyn_cast<tile::FetchOp>(copy)) {
                        fetch_by_threads(builder, fetch, next);
                        fetch.erase();
                      }
                    });
    };
    load_at(loop.getLowerBound(), 0);
    builder.setInsertionPoint(load);
    builder.copy(next, tile);
    load_at(loop.getInductionVar(), 1);
  }
  for (Operation* load : loads) load->erase();
}

}  // namespace

void prefetch(tile::KernelOp kernel) {
  for (const scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2) prefetch_in(loop);
  }
}

}  // namespace kiln::compiler

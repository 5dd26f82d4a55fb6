// In pipelined loops, runs the loads that have no ring ahead through registers, into a ring of two slots if one fits.
// Needs: rings formed. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/fetch_loop.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "dialects/simt/ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int most_registers = 80;  // of one thread, for all that a loop holds ahead

// The tile that `op` fills from tensors alone, if that is all it does.
Value loaded_tile(Operation* op) {
  if (auto fetch = dyn_cast<tile::FetchOp>(op))
    return fetch.getEngine() == tile::Engine::threads ? fetch.getTile() : Value();
  if (!isa<tile::ParallelOp>(op) || op->hasAttr(gathers_attribute)) return {};
  Value written;
  bool loads = false;
  for (const Effect& effect : effects_of(op)) {
    if (effect.writes == is_tensor(effect.root) || (effect.writes && written)) return {};
    loads |= !effect.writes;
    if (effect.writes) written = effect.root;
  }
  return loads && written && overwrites(op, written) ? written : Value();
}

// Does `load` for the trip at `index`, into `tile` in place of its own.
void load_for(scf::ForOp loop, Int index, Operation* load, Value tile) {
  Builder& builder = *index.builder;
  IRMapping mapping = values_in_trip(builder, loop, index, load);
  // The slices that lead to its own tile came along, but what they slice may not be declared yet.
  for (Value part = loaded_tile(load); auto slice = part.getDefiningOp<tile::SliceOp>(); part = slice.getSource()) {
    if (const Value unused = mapping.lookupOrNull(part); unused && unused.use_empty()) unused.getDefiningOp()->erase();
  }
  mapping.map(loaded_tile(load), tile);
  Operation* copy = builder.clone(*load, mapping);
  if (auto fetch = dyn_cast<tile::FetchOp>(copy)) {
    copy = fetch_by_threads(builder, fetch, tile);
    fetch.erase();
  }
  copy->setAttr(ahead_attribute, builder.getUnitAttr());
}

Value registers_for(Builder& builder, Value tile) {
  return builder.alloc(dtype_of(tile), shape_of(tile), /*shared=*/false, name_of(tile) + "_next");
}

Int has_trips(Builder& builder, scf::ForOp loop) { return builder(loop.getLowerBound()) < loop.getUpperBound(); }

void hold_in_registers(scf::ForOp loop, Operation* load) {
  const Value tile = loaded_tile(load);
  Builder builder(load);
  builder.setInsertionPoint(loop);
  const Value next = registers_for(builder, tile);
  builder.branch(has_trips(builder, loop), [&] { load_for(loop, builder(loop.getLowerBound()), load, next); });
  builder.setInsertionPoint(load);
  builder.copy(next, tile);
  load_for(loop, trip_after(loop, builder(loop.getInductionVar())), load, next);
}

// Runs `body` once in each trip: after the first step of its first gemm, so that the others hide it, or else here.
void amid_work(Builder& builder, scf::ForOp loop, function_ref<void()> body) {
  for (scf::ForOp steps : loop.getBody()->getOps<scf::ForOp>()) {
    auto unroll = steps->getAttrOfType<IntegerAttr>(simt::unroll_attribute);
    if (!unroll || unroll.getInt() != 0 || !holds<tile::MmaOp>(steps)) continue;
    builder.setInsertionPoint(steps.getBody()->getTerminator());
    return builder.branch(equal(builder(steps.getInductionVar()), steps.getLowerBound()), body);
  }
  body();
}

// With two slots for each tile, a trip needs one barrier instead of two.
void pass_through_ring(scf::ForOp loop, ArrayRef<Operation*> loads) {
  const auto tiles = llvm::map_to_vector(loads, loaded_tile);
  Builder builder(loads.front());
  builder.setInsertionPoint(loop);
  const Int runs = has_trips(builder, loop);
  const auto held = llvm::map_to_vector(tiles, [&](Value tile) { return registers_for(builder, tile); });
  tile::RingOp ring = declare_ring(kernel_of(loop), tiles, 2, /*handed=*/false);
  auto load_all = [&](Int index) {
    for (auto [load, next] : llvm::zip(loads, held)) load_for(loop, index, load, next);
  };
  auto fill = [&](bool settled) {
    builder.make<tile::AcquireOp>(ring);
    for (auto [next, tile] : llvm::zip(held, tiles)) {
      tile::ParallelOp copy = builder.copy(next, tile);
      if (settled) copy->setAttr(settled_attribute, builder.getUnitAttr());
    }
    builder.make<tile::CommitOp>(ring);
  };
  builder.branch(runs, [&] {
    load_all(builder(loop.getLowerBound()));
    fill(/*settled=*/false);
    load_all(trip_after(loop, builder(loop.getLowerBound())));
  });
  builder.setInsertionPointToStart(loop.getBody());
  builder.make<tile::WaitOp>(ring);
  builder.make<tile::BarrierOp>();
  amid_work(builder, loop, [&] {
    fill(/*settled=*/true);
    load_all(trip_after(loop, trip_after(loop, builder(loop.getInductionVar()))));
  });
  // The last slot is filled in vain.
  builder.setInsertionPointAfter(loop);
  builder.branch(runs, [&] { builder.make<tile::WaitOp>(ring); });
  ring.setThroughRegisters(true);
}

// Whether what `load` writes is a shared tile that the threads only read, in the rest of its trip.
bool suits_ring(Operation* load) {
  const Value tile = loaded_tile(load);
  return is_shared(tile) && root_of(tile) == tile && llvm::all_of(users_of(tile), [&](Operation* user) {
           Operation* statement = load->getBlock()->findAncestorOpInBlock(*user);
           return statement == load ||
                  (statement && load->isBeforeInBlock(statement) && !is_wgmma(user) && !writes(effects_of(user), tile));
         });
}

void prefetch_in(scf::ForOp loop) {
  SmallVector<Operation*> loads;
  int64_t registers = 0;
  for (Operation& op : *loop.getBody()) {
    const Value tile = loaded_tile(&op);
    if (!tile || ring_of(tile)) continue;
    const int64_t more = cast<tile::BufferType>(tile.getType()).getSize() * bits_of(tile) / 32 / threads_of(loop);
    const std::string obstacle =
        registers + more > most_registers
            ? "it would take too many registers; help: copy it as it is to a shared tile, or use a smaller one"
            : obstacle_to_lookahead(&op, loop);
    if (!obstacle.empty()) {
      explain(&op, obstacle);
      continue;
    }
    registers += more;
    loads.push_back(&op);
  }
  tile::KernelOp kernel = kernel_of(loop);
  SmallVector<Operation*> ringed = llvm::filter_to_vector(loads, suits_ring);
  int64_t bytes = ringed.empty() ? 0 : plan_shared(kernel).bytes;
  for (Operation* load : ringed) bytes += shared_bytes_of(loaded_tile(load));
  if (bytes > target_of(kernel).shared_per_block || kernel->hasAttr(frugal_attribute)) ringed.clear();
  for (Operation* load : loads) {
    if (!llvm::is_contained(ringed, load)) hold_in_registers(loop, load);
  }
  if (!ringed.empty()) pass_through_ring(loop, ringed);
  for (Operation* load : loads) load->erase();
}

}  // namespace

void prefetch(tile::KernelOp kernel) {
  for (const scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2) prefetch_in(loop);
  }
}

}  // namespace kiln::compiler

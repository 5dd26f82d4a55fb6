// Takes slots from rings and buffers from staged stores until the kernel's shared memory fits. A store gives up its
// staging altogether before a short ring loses a slot for it.
// Needs: all shared tiles made, the schedule filled in. Guarantees: a ring that is not handed has at least two stages.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Halves a staging tile that has two buffers, if that frees at least `bytes`: by its batches, or else by a buffer.
bool shrink_staging(tile::KernelOp kernel, int64_t bytes) {
  constexpr int least_words = 8;
  for (tile::FlushOp flush : collect<tile::FlushOp>(kernel)) {
    Value staging = flush.getStaging();
    const Batches batches(flush);
    if (batches.buffers == 1 || batches.words <= least_words || shared_bytes_of(staging) < 2 * bytes) continue;
    SmallVector<int64_t> shape(shape_of(staging));
    int64_t& halved = shape[batches.size > 1 ? 1 : 0];
    halved -= halved / 2;
    staging.setType(tile::BufferType::get(kernel.getContext(), shape, tile::element_of(staging.getType()), true));
    return true;
  }
  return false;
}

// Stores the fragment from the registers.
void unstage(tile::FlushOp flush) {
  Builder builder(flush);
  auto loop = dyn_cast_if_present<tile::ParallelOp>(feeder_of(flush));
  const Value result = flush.getTile();
  if (!loop) {
    loop = builder.copy(result, result);
    set_layout(loop, *layout_of(result));
  }
  auto stores = loop.getBody()->getOps<tile::StoreOp>();
  tile::StoreOp store = *llvm::find_if(stores, [&](tile::StoreOp op) { return op.getMemory() == result; });
  builder.setInsertionPoint(store);
  SmallVector<Value> indices(flush.getIndices());
  for (auto [axis, step] : llvm::zip(flush.getAxes(), store.getIndices()))
    indices[axis] = builder(indices[axis]) + step;
  if (flush.getAdds()) {
    builder.make<tile::AtomicOp>(store.getValue().getType(), tile::AtomicKind::add, store.getValue(), flush.getTensor(),
                                 indices, Value());
  } else {
    builder.make<tile::StoreOp>(store.getValue(), flush.getTensor(), indices);
  }
  store.erase();
  flush.erase();
}

// Drops all staging, if the kernel then fits.
bool drop_staging(tile::KernelOp kernel) {
  const SmallVector<tile::FlushOp> flushes = collect<tile::FlushOp>(kernel);
  const auto types = llvm::map_to_vector(flushes, [](tile::FlushOp flush) { return flush.getStaging().getType(); });
  for (auto [flush, type] : llvm::zip(flushes, types))
    tile::FlushOp(flush).getStaging().setType(tile::BufferType::get(kernel.getContext(), {1}, type.getElement(), true));
  const bool fits = plan_shared(kernel).bytes <= target_of(kernel).shared_per_block;
  for (auto [flush, type] : llvm::zip(flushes, types)) tile::FlushOp(flush).getStaging().setType(type);
  if (fits) llvm::for_each(flushes, unstage);
  return fits;
}

// Whether the producer fills the ring only once.
bool is_filled_once(tile::RingOp ring) {
  const auto acquires = llvm::filter_to_vector(ring->getUsers(), llvm::IsaPred<tile::AcquireOp>);
  return schedule_of(ring).dispatch == Schedule::Dispatch::first_free && acquires.size() == 1 &&
         !acquires[0]->getParentOfType<LoopLikeOpInterface>();
}

}  // namespace

void fit_rings(tile::KernelOp kernel) {
  constexpr unsigned deep = 4;  // beyond this, staging shrinks only if that alone saves the slot
  SmallVector<tile::RingOp> rings = collect<tile::RingOp>(kernel);
  llvm::erase_if(rings, [](tile::RingOp ring) { return ring.getThroughRegisters(); });
  if (rings.empty()) return;
  for (tile::RingOp ring : rings) {
    if (ring.getSpare() && is_filled_once(ring)) ring.setStages(1);
  }
  const auto asked = llvm::map_to_vector(rings, [](tile::RingOp ring) { return ring.getStages(); });
  const int limit = target_of(kernel).shared_per_block;
  for (int64_t excess = 0; (excess = plan_shared(kernel).bytes - limit) > 0;) {
    auto urgency = [](tile::RingOp ring) {
      return std::pair(ring.getStages() > 1 && ring.getSpare(), ring.getStages());
    };
    tile::RingOp ring =
        *llvm::max_element(rings, [&](tile::RingOp a, tile::RingOp b) { return urgency(a) < urgency(b); });
    if (!urgency(ring).first && shrink_staging(kernel, ring.getStages() > deep ? excess : 0)) continue;
    if (!urgency(ring).first && ring.getStages() <= deep && drop_staging(kernel)) break;
    if (ring.getStages() == 1) break;
    ring.setStages(ring.getStages() - 1);
  }
  for (auto [ring, stages] : llvm::zip(rings, asked)) {
    if (ring.getStages() < stages && !ring.getSpare()) {
      remark(ring,
             fmt::format("shared memory has room for {} of the {} stages of {}", ring.getStages(), stages,
                         name_of(ring.getTiles().front())),
             "use smaller tiles, or ask for fewer stages");
    }
    if (ring.getStages() == 1 && !ring.getHanded()) ring.erase();
  }
}

}  // namespace kiln::compiler

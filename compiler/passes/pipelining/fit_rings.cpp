// Takes slots from rings and buffers from staged stores until the kernel's shared memory fits. Staging gets only what
// the stages that the author asked for leave over, but comes before a ring's spare slots.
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

// Halves a staging tile that has two buffers: by its batches, or else by a buffer.
bool shrink_staging(tile::KernelOp kernel) {
  constexpr int least_words = 8;
  for (tile::FlushOp flush : collect<tile::FlushOp>(kernel)) {
    Value staging = flush.getStaging();
    const Batches batches(flush);
    if (batches.buffers == 1 || batches.words <= least_words) continue;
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

bool fits(tile::KernelOp kernel) { return plan_shared(kernel).bytes <= target_of(kernel).shared_per_block; }

bool fits_without_staging(tile::KernelOp kernel) {
  const SmallVector<tile::FlushOp> flushes = collect<tile::FlushOp>(kernel);
  const auto types = llvm::map_to_vector(flushes, [](tile::FlushOp flush) { return flush.getStaging().getType(); });
  for (auto [flush, type] : llvm::zip(flushes, types))
    tile::FlushOp(flush).getStaging().setType(tile::BufferType::get(kernel.getContext(), {1}, type.getElement(), true));
  const bool would_fit = fits(kernel);
  for (auto [flush, type] : llvm::zip(flushes, types)) tile::FlushOp(flush).getStaging().setType(type);
  return would_fit;
}

// Whether the producer fills the ring only once.
bool is_filled_once(tile::RingOp ring) {
  const auto acquires = llvm::filter_to_vector(ring->getUsers(), llvm::IsaPred<tile::AcquireOp>);
  return schedule_of(ring).dispatch == Schedule::Dispatch::first_free && acquires.size() == 1 &&
         !acquires[0]->getParentOfType<LoopLikeOpInterface>();
}

}  // namespace

void fit_rings(tile::KernelOp kernel) {
  SmallVector<tile::RingOp> rings = collect<tile::RingOp>(kernel);
  llvm::erase_if(rings, [](tile::RingOp ring) { return ring.getThroughRegisters(); });
  if (rings.empty()) return;
  for (tile::RingOp ring : rings) {
    if (ring.getSpare() && is_filled_once(ring)) ring.setStages(1);
  }
  const auto asked = llvm::map_to_vector(rings, [](tile::RingOp ring) { return ring.getStages(); });
  while (!fits(kernel)) {
    auto urgency = [](tile::RingOp ring) {
      return std::pair(ring.getStages() > 1 && ring.getSpare(), ring.getStages());
    };
    tile::RingOp ring =
        *llvm::max_element(rings, [&](tile::RingOp a, tile::RingOp b) { return urgency(a) < urgency(b); });
    if (!urgency(ring).first && fits_without_staging(kernel)) {
      if (!shrink_staging(kernel)) llvm::for_each(collect<tile::FlushOp>(kernel), unstage);
    } else if (ring.getStages() > 1) {
      ring.setStages(ring.getStages() - 1);
    } else {
      break;
    }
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

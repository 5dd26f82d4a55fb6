// Spreads layouts from gemm operands and the author's annotations through the loops that touch them, and seeds the
// rest from their accesses to memory, largest first.
// Needs: instructions selected, slices resolved. Guarantees: every fragment, and every loop that touches one, has a
// layout.
#include <deque>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/locality.h"
#include "compiler/passes/layouts/seed.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// A fragment that is indexed in a way that no layout could keep in registers is better off in shared memory, unless a
// gemm or a reduction needs it, or it is large.
void demote_irregular(tile::KernelOp kernel) {
  if (kernel->hasAttr(frugal_attribute)) return;
  for (tile::AllocOp alloc : collect<tile::AllocOp>(kernel)) {
    const SmallVector<Operation*> users = users_of(alloc);
    if (!is_fragment(alloc) || alloc.getLayout() ||
        !llvm::all_of(users, llvm::IsaPred<tile::LoadOp, tile::StoreOp, tile::AtomicOp>))
      continue;
    const auto* irregular = llvm::find_if(users, [](Operation* user) {
      auto loop = user->getParentOfType<tile::ParallelOp>();
      return loop && !local_tables(loop, LoopIndexing(loop), *ElementAccess::of(user));
    });
    if (irregular == users.end()) continue;
    remark(*irregular,
           name_of(alloc) + " is kept in shared memory, since no thread can know here which register to use",
           "declare it with alloc_shared, or index it by the loop's indices alone");
    alloc.getResult().setType(
        tile::BufferType::get(kernel.getContext(), shape_of(alloc), alloc.getType().getElement(), true));
  }
}

SmallVector<ElementAccess> fragment_accesses(tile::ParallelOp loop) {
  return llvm::filter_to_vector(accesses_in(loop),
                                [](const ElementAccess& access) { return is_fragment(access.memory); });
}

class Inference {
 public:
  // Follows everything that the layout of a fragment or a loop decides.
  void spread_from(ArrayRef<Operation*> sources) {
    work_.insert(work_.end(), sources.begin(), sources.end());
    for (; !work_.empty(); work_.pop_front()) {
      if (auto loop = dyn_cast<tile::ParallelOp>(work_.front())) {
        give_to_fragments(loop);
        continue;
      }
      for (Operation* user : users_of(work_.front()->getResult(0))) {
        auto reduce = dyn_cast<tile::ReduceOp>(user);
        if (reduce && layout_of(reduce.getFrom()) && !layout_of(reduce.getTo())) {
          assign(reduce.getTo().getDefiningOp(),
                 layout::without_axis(*layout_of(reduce.getFrom()), static_cast<int>(reduce.getAxis())));
        }
        if (auto loop = user->getParentOfType<tile::ParallelOp>(); loop && !loop.getLayout()) take_from_fragments(loop);
      }
    }
  }

 private:
  void assign(Operation* op, const layout::Fragment& layout) {
    set_layout(op, layout);
    work_.push_back(op);
  }

  // Of the layouts that its fragments suggest, the loop takes the one that keeps the most bits in registers.
  void take_from_fragments(tile::ParallelOp loop) {
    const LoopIndexing indexing(loop);
    const SmallVector<ElementAccess> accesses = fragment_accesses(loop);
    SmallVector<layout::Fragment> candidates;
    for (const ElementAccess& access : accesses) {
      const auto tables = layout_of(access.memory) ? local_tables(loop, indexing, access) : std::nullopt;
      const auto candidate =
          tables ? layout::loop_for(*layout_of(access.memory), *tables, loop.getShape()) : std::nullopt;
      if (candidate && !llvm::is_contained(candidates, *candidate)) candidates.push_back(*candidate);
    }
    auto score = [&](const layout::Fragment& candidate) {
      int64_t bits = 0;
      for (const ElementAccess& access : accesses) {
        if (!local_registers(loop, candidate, indexing, access)) continue;
        bits += cast<tile::BufferType>(access.memory.getType()).getSize() * bits_of(access.memory) *
                (access.writes ? 2 : 1);
      }
      return bits;
    };
    if (candidates.empty()) return;
    assign(loop, *llvm::max_element(candidates, [&](const auto& a, const auto& b) { return score(a) < score(b); }));
  }

  void give_to_fragments(tile::ParallelOp loop) {
    const LoopIndexing indexing(loop);
    const layout::Fragment& own = *layout_of(loop);
    for (const ElementAccess& access : fragment_accesses(loop)) {
      const auto tables = layout_of(access.memory) ? std::nullopt : local_tables(loop, indexing, access);
      const auto layout = tables ? layout::fragment_for(own, *tables, shape_of(access.memory)) : std::nullopt;
      if (!layout) continue;
      // A loop over a small part of a fragment would pile the rest up in each thread.
      constexpr int affordable = 64, slack = 4;
      const int64_t fair_share = cast<tile::BufferType>(access.memory.getType()).getSize() / own.threads();
      if (layout->registers() <= std::max<int64_t>({affordable, own.registers(), slack * fair_share}))
        assign(access.memory.getDefiningOp(), *layout);
    }
  }

  std::deque<Operation*> work_;
};

}  // namespace

void infer_layouts(tile::KernelOp kernel) {
  demote_irregular(kernel);
  SmallVector<Operation*> known;
  struct Seed {
    int64_t size;
    int traffic, order;
    Operation* op;
  };
  SmallVector<Seed> seeds;
  for (Operation* op : collect<Operation*>(kernel)) {
    auto loop = dyn_cast<tile::ParallelOp>(op);
    if (loop ? fragment_accesses(loop).empty() : !isa<tile::AllocOp>(op) || !is_fragment(op->getResult(0))) continue;
    if (const layout::Fragment* given = layout_of(op)) {
      if (given->threads() != threads_of(kernel)) {
        emitError(op->getLoc()) << "this layout is for " << given->threads() << " threads, but the block has "
                                << threads_of(kernel);
        return;
      }
      known.push_back(op);
      continue;
    }
    int traffic = loop ? 1 : 0;
    for (const ElementAccess& access : accesses_in(op)) {
      if (!is_fragment(access.memory) && access.indices.size() >= loop.getShape().size())
        traffic = std::max(traffic, is_tensor(access.memory) ? 3 : 2);
    }
    seeds.push_back({llvm::product_of(loop ? loop.getShape() : shape_of(op->getResult(0))), traffic,
                     -static_cast<int>(seeds.size()), op});
  }
  llvm::sort(seeds, [](const Seed& a, const Seed& b) {
    return std::tie(a.size, a.traffic, a.order) > std::tie(b.size, b.traffic, b.order);
  });

  Inference inference;
  inference.spread_from(known);
  for (const Seed& seed : seeds) {
    if (layout_of(seed.op)) continue;
    if (auto loop = dyn_cast<tile::ParallelOp>(seed.op)) {
      set_layout(loop, seed_layout(loop));
    } else {
      const ArrayRef<int64_t> shape = shape_of(seed.op->getResult(0));
      set_layout(seed.op, layout::spread(shape, threads_of(kernel), static_cast<int>(shape.size()) - 1, 1));
    }
    inference.spread_from(seed.op);
  }
}

}  // namespace kiln::compiler

// Where a thread would store or add less than 16 bytes at a time while its neighbours hold the rest, the lanes first
// trade registers. That serves the stores that no staging does: scattered rows, atomics and transposes.
// Needs: rings fitted. Guarantees: nothing new; it only saves time.
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/passes/layouts/seed.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

struct Trade {
  layout::Fragment before, after;
  int axis, lanes, run;
};

std::optional<Trade> plan(const layout::Fragment& given, const LoopIndexing& indexing, const ElementAccess& write) {
  constexpr int sector_bits = 256;
  const layout::Digit quad = given.lane[0];
  const int axis = quad.axis, run = quad.stride, bits = bits_of(write.memory);
  if (axis == layout::replica || run * bits % 32 != 0) return std::nullopt;  // lanes trade whole words
  const bool is_short = isa<tile::AtomicOp>(write.op) || quad.extent * run * bits < sector_bits;
  const int lanes = std::min(tensor_facts(write.memory).alignment * 8 / (run * bits), quad.extent);
  const auto parts = layout::split(layout::with_run_first(given, axis).reg, run);
  if (!is_short || lanes < 2 || !parts || parts->first != layout::simplify({{run, axis, 1}}) ||
      !indexing.is_contiguous(write, unit_axis_of(write.memory), axis, run * lanes))
    return std::nullopt;
  layout::Digits rest = layout::factorize(parts->second);
  const int next = run * quad.extent;
  for (int bit = 1; bit < lanes; bit *= 2) {
    if (std::erase(rest, layout::Digit{2, axis, next * bit}) == 0) return std::nullopt;
  }
  Trade trade{{{{run, axis, 1}, {lanes, axis, next}}, given.lane, given.warp},
              {{{run * lanes, axis, 1}}, given.lane, given.warp},
              axis,
              lanes,
              run};
  llvm::append_range(trade.before.reg, rest);
  llvm::append_range(trade.after.reg, rest);
  trade.after.lane[0] = {quad.extent / lanes, axis, run * lanes};
  trade.after.lane.insert(trade.after.lane.begin(), {lanes, axis, next});
  return trade;
}

// The one access of a loop to a tensor that the kernel writes, if it has a wide form.
std::optional<ElementAccess> write_of(tile::ParallelOp loop) {
  const auto writes = llvm::filter_to_vector(accesses_in(loop), [](const ElementAccess& access) {
    return is_tensor(access.memory) && (access.writes || !is_read_only(access.memory));
  });
  if (writes.size() != 1 || !writes[0].writes || writes[0].op->getParentOp() != loop || has_hidden_effects(loop))
    return std::nullopt;
  const bool adds_vectors = adds_floats(writes[0].op) && target_of(loop).has_vector_atomics();
  return !writes[0].reads || adds_vectors ? std::optional(writes[0]) : std::nullopt;
}

void widen(tile::ParallelOp loop, const ElementAccess& write) {
  const LoopIndexing indexing(loop);
  const layout::Fragment given = loop.getLayout() ? *layout_of(loop) : seed_layout(loop);
  const std::optional<Trade> trade = plan(given, indexing, write);
  if (!trade || (given.has_replicas() && isa<tile::AtomicOp>(write.op))) return;
  SmallVector<Value> place(write.indices);
  place.push_back(write.memory);
  llvm::SetVector<Operation*> slice;
  for (const Value value : place) {
    if (Operation* source = value.getDefiningOp(); source && loop->isAncestor(source)) {
      add_backward_slice(source, loop, slice);
      slice.insert(source);
    }
  }
  auto needs_own_iteration = [&](Operation* op) {
    auto moves = [&](Value result) { return (indexing.axes_of(result) >> trade->axis & 1) != 0; };
    const Effects effects = effects_of(op);
    return !effects.empty() && (llvm::any_of(op->getResults(), moves) || conflict(effects, effects_of(loop)));
  };
  if (llvm::any_of(slice, needs_own_iteration)) return;

  Builder builder(write.op);
  builder.setInsertionPoint(loop);
  const std::string name = name_of(write.memory);
  const Value pieces = builder.alloc(dtype_of(write.memory), loop.getShape(), trade->before, name + "_pieces");
  const Value runs = builder.alloc(dtype_of(write.memory), loop.getShape(), trade->after, name + "_runs");
  builder.setInsertionPointAfter(loop);
  builder.make<tile::TradeOp>(pieces, runs, trade->lanes, trade->run);
  const char* verb = isa<tile::AtomicOp>(write.op) ? "add to " : "store ";
  set_layout(builder.parallel(loop.getShape(), verb + name,
                              [&](ValueRange at) {
                                IRMapping mapping;
                                mapping.map(place, values_at(builder, loop, place, at));
                                const Value value = builder.load(runs, at);
                                builder.clone(*write.op, mapping)->setOperand(0, value);
                              }),
             trade->after);
  builder.setInsertionPoint(write.op);
  builder.make<tile::StoreOp>(write.op->getOperand(0), pieces, loop.getBody()->getArguments());
  write.op->erase();
  for (Operation* op : llvm::reverse(slice)) {
    if (op->use_empty()) op->erase();
  }
  set_layout(loop, given);
}

}  // namespace

void widen_stores(tile::KernelOp kernel) {
  for (const tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (const auto write = write_of(loop); write && !is_fallback(loop)) widen(loop, *write);
  }
}

}  // namespace kiln::compiler

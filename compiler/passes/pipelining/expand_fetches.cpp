// Spells out each fetch: its fast engine, under the condition that only the device can check, and else a plain loop.
// Needs: barriers placed. Guarantees: every fetch left uses TMA, and every parallel loop has a layout.
#include "compiler/analysis/transfers.h"
#include "compiler/passes/layouts/seed.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/fetch_loop.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void expand(tile::FetchOp fetch) {
  const Transfer transfer = Transfer::of(fetch);
  Builder builder(fetch);
  auto by_threads = [&] {
    fetch_by_threads(builder, fetch, fetch.getTile());
    if (in_producer(fetch)) builder.make<tile::BarrierOp>(/*fence_shared=*/true);
  };
  auto by_async = [&](int run) {
    tile::ParallelOp loop = fetch_by_threads(builder, fetch, fetch.getTile());
    loop->setAttr(async_attribute, builder.getI32IntegerAttr(run));
    // Neighbouring lanes take neighbours in global memory.
    const auto* along = llvm::find(transfer.axes, tensor_facts(transfer.tensor).unit_axis);
    const int fast_axis =
        along == transfer.axes.end() ? transfer.layout.unit_axis : static_cast<int>(along - transfer.axes.begin());
    set_layout(loop, layout::spread(transfer.layout.shape, threads_of(fetch), fast_axis, run));
  };
  auto either = [&](Int condition, function_ref<void()> fast, function_ref<void()> slow) {
    if (!condition.constant())
      remark(fetch,
             "only the device knows whether this window is aligned and starts inside its view, so a slower copy stands "
             "by",
             "say what you know with multiple_of, and start the view at max(start, 0)");
    builder.branch(condition, fast, slow);
  };

  if (fetch.getEngine() == tile::Engine::tma) {
    either(transfer.tma_condition(builder, /*store=*/false), [&] { builder.clone(*fetch); }, by_threads);
  } else if (fetch.getEngine() == tile::Engine::async) {
    const int run = transfer.async_run();
    either(
        transfer.async_condition(builder, run), [&] { by_async(run); },
        [&] { transfer.layout.bits >= 32 ? by_async(1) : by_threads(); });
  } else {
    by_threads();
  }
  fetch.erase();
}

}  // namespace

void expand_fetches(tile::KernelOp kernel) {
  for (const tile::FetchOp fetch : collect<tile::FetchOp>(kernel)) expand(fetch);
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (!loop.getLayout()) set_layout(loop, seed_layout(loop));
  }
}

}  // namespace kiln::compiler

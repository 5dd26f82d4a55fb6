// Looks at the scheduled program for what will be slow, whichever pass declined to mend it and whether or not it said
// why. Lowering does the same for the width of accesses.
// Needs: barriers placed. Guarantees: each load in a pipelined loop that does not run ahead has a remark, as does each
// wgmma there that is waited for at once.
#include <fmt/format.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/influence.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/windows.h"
#include "compiler/support/module.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

std::string obstacle_on(Operation* statement) {
  auto obstacle = statement->getAttrOfType<StringAttr>(obstacle_attribute);
  return obstacle ? obstacle.str() : "";
}

void check_ringed(const Load& load, tile::RingOp ring) {
  constexpr int small = 1024;  // bytes that cp.async copies as quickly
  const std::string copy = "this copy of " + name_of(load.tensor);
  if (!ring.getHanded() && !obstacle_on(load.op).empty())
    remark(load.op, copy + " is not left to producer warps: " + obstacle_on(load.op));
  auto fetch = dyn_cast<tile::FetchOp>(load.op);
  if (!fetch || !ring.getHanded() || load.engine() == tile::Engine::tma || load.bytes() <= small) return;
  const std::string obstacle = Transfer::of(fetch).obstacle_to_tma();
  remark(fetch,
         copy + " cannot use TMA: " +
             (obstacle.empty() ? "it does not start or end at a multiple of 16 bytes; help: move the window to one"
                               : obstacle));
}

std::string obstacle_to(Operation* read, scf::ForOp loop) {
  Operation* statement = statement_of(read);
  if (!obstacle_on(statement).empty()) return obstacle_on(statement);
  if (const std::string obstacle = obstacle_to_address(read, loop); !obstacle.empty() && !Load::of(statement))
    return obstacle;
  if (statement->getParentOp() != loop || (read != statement && read->getParentOp() != statement))
    return "it stands in a branch or an inner loop; help: take it out, since out of range it reads zeros anyway";
  if (Load::of(statement) || kernel_of(read)->hasAttr(frugal_attribute))
    return "shared memory has no room for a second stage; help: use smaller tiles";
  return "it is part of other work, and there is no room to keep it apart; help: copy it to a shared tile at the top "
         "of the trip";
}

void check_read(const Effect& read, scf::ForOp loop) {
  Operation* statement = statement_of(read.op);
  const std::optional<Load> load = Load::of(statement);
  if (tile::RingOp ring = load ? ring_of(load->tile) : nullptr) {
    if (ring.getStages() > 1) return check_ringed(*load, ring);
    return remark(
        statement,
        "this load of " + name_of(read.root) + " does not run ahead: shared memory has no room for a second stage",
        "use smaller tiles");
  }
  if (statement->hasAttr(ahead_attribute) || in_producer(read.op)) return;
  // What is the same in each trip stays in L1, and an index goes with the load that it is for.
  Influence varying(loop.getInductionVar());
  varying.ops.insert_range(Influence(loop.getRegionIterArgs()).ops);
  auto is_load = [](Operation* op) { return statement_of(op)->hasAttr(ahead_attribute) || Load::of(statement_of(op)); };
  if (!load && (!varying.ops.contains(read.op) || llvm::any_of(Influence(read.op->getResults()).ops, is_load))) return;
  remark(read.op, "this load of " + name_of(read.root) + " does not run ahead: " + obstacle_to(read.op, loop));
}

void check_wait(tile::MmaWaitOp wait) {
  Operation *before = wait->getPrevNode(), *after = wait->getNextNode();
  while (before && before->getNumRegions() == 0 && (before->getNumResults() > 0 || isa<tile::WaitOp>(before)))
    before = before->getPrevNode();
  if (wait.getPending() > 0 || !before || !is_wgmma(before)) return;
  while (after && (after->getNumResults() > 0 || isa<tile::ReleaseOp, tile::BarrierOp>(after)))
    after = after->getNextNode();
  const bool ends_trip = !after || after->hasTrait<OpTrait::IsTerminator>();
  remark(before,
         "this gemm is waited for at once, since " +
             (ends_trip ? "the next trip needs its tiles"
                        : fmt::format("line {} needs its tiles", line_of(after->getLoc()).line)),
         "put a second gemm or other work between them, or use tiles so small that two blocks share an SM");
}

void check_window(Operation* copy, Value tensor, ArrayRef<int> axes, ArrayRef<int64_t> shape) {
  for (auto [axis, size] : llvm::zip(axes, shape)) {
    const Facts extent = axis < 0 ? Facts{} : facts_of(bounds_of(tensor, axis).extent);
    if (axis < 0 || !extent.is_constant() || 2 * extent.low >= size) continue;
    remark(copy,
           fmt::format("this copy takes {} along axis {} of {}, which has only {}; the rest is zeros", size, axis,
                       name_of(tensor), extent.low),
           "a tile covers the last axes; to run along another, drop those between with slice");
  }
}

}  // namespace

void check_windows(tile::KernelOp kernel) {
  kernel.walk(
      [](tile::FetchOp fetch) { check_window(fetch, fetch.getTensor(), fetch.getAxes(), shape_of(fetch.getTile())); });
  kernel.walk([](tile::LoadOp load) {
    auto loop = dyn_cast<tile::ParallelOp>(load->getParentOp());
    if (!loop || !loop->hasAttr(comment_attribute) || !is_tensor(load.getMemory())) return;
    if (const auto axes = window_axes(loop, LoopIndexing(loop), *ElementAccess::of(load)))
      check_window(loop, load.getMemory(), *axes, loop.getShape());
  });
}

void find_remarks(tile::KernelOp kernel) {
  for (const Effect& effect : effects_of(kernel)) {
    const scf::ForOp loop =
        isa<tile::LoadOp, tile::FetchOp>(effect.op) && is_tensor(effect.root) ? pipeline_around(effect.op) : nullptr;
    if (loop) check_read(effect, loop);
  }
  const bool has_wgmma = llvm::any_of(collect<tile::MmaOp>(kernel), is_wgmma), has_gemms = holds<tile::MmaOp>(kernel);
  kernel.walk([&](Operation* op) {
    if (auto wait = dyn_cast<tile::MmaWaitOp>(op); wait && pipeline_around(op)) check_wait(wait);
    auto tanh = dyn_cast<math::TanhOp>(op);
    if (tanh && tanh.getFastmath() != arith::FastMathFlags::afn && has_gemms && pipeline_around(op))
      remark(op, "tanh takes about 15 instructions for each element", "fast_tanh takes one, and is good to 11 bits");
    if (isa<tile::PrintOp, tile::AssertOp>(op) && has_wgmma)
      remark(op, "printing makes ptxas run each wgmma of the kernel alone", "take this out before you time it");
  });
}

}  // namespace kiln::compiler

#include "compiler/lowering/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/analysis/effects.h"
#include "compiler/support/attributes.h"
#include "compiler/support/module.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

std::string names_of(ValueRange tiles) {
  return fmt::to_string(fmt::join(llvm::map_to_vector(tiles, name_of), " and "));
}

std::string tiles_in(Operation* step) { return names_of(step->getOperand(0).getDefiningOp()->getOperands()); }

Description describe_loop(tile::ParallelOp loop) {
  llvm::SetVector<Value> written;
  std::string kind = "compute";
  for (const Effect& effect : effects_of(loop)) {
    if (effect.writes) written.insert(effect.root);
    if (is_tensor(effect.root) && kind != "store") kind = effect.writes ? "store" : "load";
  }
  if (auto comment = loop->getAttrOfType<StringAttr>(comment_attribute)) return {kind, comment.str()};
  return {kind, fmt::format("parallel({}){}{}", fmt::join(loop.getShape(), ", "), written.empty() ? "" : ", writing ",
                            names_of(written.getArrayRef()))};
}

runtime::TileReport describe_tile(tile::AllocOp alloc) {
  runtime::TileReport tile{name_of(alloc),
                           line_of(alloc.getLoc()),
                           dtype_of(alloc),
                           {shape_of(alloc).begin(), shape_of(alloc).end()},
                           is_shared(alloc)};
  if (!tile.shared) {
    const layout::Fragment& layout = *layout_of(alloc.getOperation());
    for (auto [to, from] : {std::pair(&tile.reg, &layout.reg), std::pair(&tile.lane, &layout.lane),
                            std::pair(&tile.warp, &layout.warp)}) {
      for (const layout::Digit& digit : *from) to->push_back({digit.extent, digit.axis, digit.stride});
    }
    return tile;
  }
  const layout::Shared layout = shared_layout_of(alloc);
  tile::RingOp ring = ring_of(alloc);
  tile.offset = static_cast<int>(alloc->getAttrOfType<IntegerAttr>(offset_attribute).getInt());
  tile.bytes = layout.bytes();
  tile.stages = ring ? static_cast<int>(ring.getStages()) : 1;
  tile.unit_axis = layout.unit_axis;
  tile.line_bytes = layout.line_bytes;
  tile.swizzle_bytes = layout.swizzle_bytes();
  return tile;
}

void describe_region(Region& region, const std::string& role, int depth, runtime::Report& report) {
  for (Operation& op : region.getOps()) {
    if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && !alloc->use_empty())
      report.tiles.push_back(describe_tile(alloc));
    if (auto roles = dyn_cast<tile::RolesOp>(op)) {
      describe_region(roles.getProducer(), "producer", depth, report);
      describe_region(roles.getConsumer(), "consumer", depth, report);
      continue;
    }
    const auto [kind, text] = describe(&op);
    if (kind.empty()) continue;
    report.schedule.push_back({role, depth, kind, {line_of(op.getLoc()), text}});
    if (isa<tile::ParallelOp>(op)) continue;
    for (Region& inner : op.getRegions()) describe_region(inner, role, depth + 1, report);
  }
}

}  // namespace

Description describe(Operation* op) {
  using namespace tile;
  return llvm::TypeSwitch<Operation*, Description>(op)
      .Case([](ParallelOp loop) { return describe_loop(loop); })
      .Case([](scf::ForOp loop) -> Description {
        if (loop->hasAttr(blocks_attribute)) return {"loop", "each of this block's share of the grid"};
        if (loop->hasAttr(rotated_attribute))
          return {"loop", "pipelined loop, which finishes each trip during the next"};
        return {"loop", loop->hasAttr(stages_attribute) ? "pipelined loop" : "loop"};
      })
      .Case([](scf::WhileOp) { return Description{"loop", "while"}; })
      .Case([](scf::IfOp) { return Description{"branch", "if"}; })
      .Case([](FillOp fill) { return Description{"compute", "fill " + name_of(fill.getTile())}; })
      .Case<MergeOp, ClusterMergeOp>(
          [](auto merge) { return Description{"barrier", "add up the parts of " + names_of(merge.getSums())}; })
      .Case([](FetchOp fetch) {
        if (fetch.getToCache()) return Description{"load", "ask L2 for " + name_of(fetch.getTensor())};
        return Description{"load", "copy " + name_of(fetch.getTensor()) + " to " + name_of(fetch.getTile())};
      })
      .Case([](FlushOp flush) {
        return Description{"store", (flush.getAdds() ? "add " : "copy ") + name_of(flush.getTile()) + " to " +
                                        name_of(flush.getTensor())};
      })
      .Case([](FlushHeldOp step) {
        return Description{"store",
                           (step.getAll() ? "store the rest of " : "store more of ") + name_of(step.getTile())};
      })
      .Case([](MmaOp mma) {
        return Description{"gemm",
                           fmt::format("{} += {} {}", name_of(mma.getC()), name_of(mma.getA()), name_of(mma.getB()))};
      })
      .Case([](WarpReduceOp reduce) {
        return Description{"compute", fmt::format("{} of {} along axis {}", stringifyReduction(reduce.getKind()).str(),
                                                  name_of(reduce.getFrom()), reduce.getAxis())};
      })
      .Case([](ScanOp scan) {
        return Description{"compute", fmt::format("running sums of {} along axis {}{}", name_of(scan.getTile()),
                                                  scan.getAxis(), scan.getBuffer() ? ", with a barrier" : "")};
      })
      .Case([](SortKeysOp sort) {
        return Description{
            "compute", fmt::format("sort along axis {}{}", sort.getAxis(), sort.getBuffer() ? ", with barriers" : "")};
      })
      .Case([](MmaWaitOp wait) {
        return Description{"wait", wait.getPending() == 0
                                       ? "wait for the gemms"
                                       : fmt::format("wait for all gemms but the last {}", wait.getPending())};
      })
      .Case([](CopyWaitOp wait) { return Description{"wait", "wait for the copies to " + names_of(wait.getTiles())}; })
      .Case([](AcquireOp step) { return Description{"wait", "take a free slot of " + tiles_in(step)}; })
      .Case([](WaitOp step) { return Description{"wait", "take the next slot of " + tiles_in(step)}; })
      .Case([](ReleaseOp step) { return Description{"signal", "free a slot of " + tiles_in(step)}; })
      .Case([](BarrierOp) { return Description{"barrier", "order the accesses before with those after"}; })
      .Case([](MeetOp) { return Description{"barrier", "the producer and the author's threads meet"}; })
      .Case([](TradeOp trade) {
        return Description{"compute", "gather runs of " + name_of(trade.getFrom()) + " from neighbouring lanes"};
      })
      .Case([](TakeTurnOp) { return Description{"wait", "wait for this warpgroup's turn at the tensor cores"}; })
      .Case([](PassTurnOp) { return Description{"signal", "pass the turn on"}; })
      .Default(Description{});
}

void describe_kernel(tile::KernelOp kernel, runtime::Report& report) {
  describe_region(kernel.getBodyRegion(), "block", 0, report);
}

}  // namespace kiln::compiler

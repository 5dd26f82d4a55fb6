// Gives each shared tile, and each handed ring's barriers, an offset.
// Needs: waits placed. Guarantees: tiles that are live together do not overlap, and all fit the target.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/analysis/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/module.h"

namespace kiln::compiler {

using namespace mlir;

void allocate_shared(tile::KernelOp kernel) {
  const SharedPlan plan = plan_shared(kernel);
  const Target target = target_of(kernel);
  SmallVector<Value> tiles;
  for (auto [op, offset] : plan.offsets) {
    if (auto ring = dyn_cast<tile::RingOp>(op)) {
      ring.setBarriers(offset);
    } else {
      op->setAttr(offset_attribute, OpBuilder(kernel).getI32IntegerAttr(offset));
      tiles.push_back(op->getResult(0));
    }
  }
  kernel->setAttr(shared_bytes_attribute, OpBuilder(kernel).getI32IntegerAttr(static_cast<int>(plan.bytes)));
  if (plan.bytes <= target.shared_per_block) return;

  auto kib = [](int64_t bytes) { return llvm::divideCeilSigned(bytes, 1024); };
  const Value largest =
      *llvm::max_element(tiles, [](Value a, Value b) { return shared_bytes_of(a) < shared_bytes_of(b); });
  constexpr size_t most_listed = 8;
  SmallVector<std::string> facts;
  for (const Value tile : tiles) {
    if (tile != largest && (facts.size() >= most_listed || shared_bytes_of(tile) * 16 < shared_bytes_of(largest)))
      continue;
    facts.push_back(fmt::format("{} takes {} KiB (line {})", name_of(tile), kib(shared_bytes_of(tile)),
                                line_of(tile.getLoc()).line));
  }
  InFlightDiagnostic error =
      emitError(largest.getLoc(), fmt::format("this kernel needs {} KiB of shared memory, but {} has {} KiB",
                                              kib(plan.bytes), target.arch, target.shared_per_block / 1024));
  error.attachNote() << fmt::format("{}, already at one stage", fmt::join(facts, ", "));
  error.attachNote() << "help: use a smaller tile";
}

}  // namespace kiln::compiler

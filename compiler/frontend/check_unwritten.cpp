// Finds reads of a tile that nothing can have written. It knows only whole tiles; the reference interpreter and the
// emulator know single elements.
#include <fmt/format.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

// The tiles that `op` writes without having to read them. A gemm or an atomic cannot be the first to write.
SmallVector<Value> initialised_by(Operation* op) {
  if (isa<tile::GemmOp, tile::AtomicOp>(op)) return {};
  return llvm::map_to_vector<6>(accesses_of(op).writes, root_of);
}

// Whether `region` runs each time that its op does, or never does.
bool runs_alike(Region* region) {
  Operation* op = region->getParentOp();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return matchPattern(loop.getLowerBound(), m_Constant()) && matchPattern(loop.getUpperBound(), m_Constant());
  if (auto loop = dyn_cast<scf::WhileOp>(op)) return region == &loop.getBefore();
  return !isa<scf::IfOp>(op);
}

}  // namespace

void check_unwritten_reads(tile::KernelOp kernel) {
  DenseSet<std::pair<Operation*, Value>> written_inside;
  for_each_op(kernel, [&](Operation* op) {
    for (const Value tile : initialised_by(op)) {
      for (Operation* outer = op->getParentOp(); outer != kernel; outer = outer->getParentOp())
        written_inside.insert({outer, tile});
    }
  });

  // A later write reaches a read only round a loop, and only if the loop's first trip can skip the read.
  auto may_follow_write = [&](Operation* read, Value tile) {
    bool may_skip = false;
    for (Region* region = read->getParentRegion(); region != tile.getParentRegion();
         region = region->getParentRegion()) {
      Operation* outer = region->getParentOp();
      if (may_skip && isa<scf::ForOp, scf::WhileOp>(outer) && written_inside.contains({outer, tile})) return true;
      may_skip |= !runs_alike(region);
    }
    return false;
  };

  DenseSet<Value> written;
  for_each_op(kernel, [&](Operation* op) {
    for (const Value memory : accesses_of(op).reads) {
      const Value tile = root_of(memory);
      if (!isa<tile::BufferType>(tile.getType()) || written.contains(tile) || may_follow_write(op, tile)) continue;
      auto gemm = dyn_cast<tile::GemmOp>(op);
      std::vector<std::string> notes;
      if (gemm && gemm.getC() == memory) notes.emplace_back("gemm adds to c, so it reads c");
      refuse_op(op, fmt::format("{} is read before anything has written it", describe(tile)),
                "clear it, fill it or copy into it first", notes);
    }
    written.insert_range(initialised_by(op));
  });
}

}  // namespace kiln::frontend

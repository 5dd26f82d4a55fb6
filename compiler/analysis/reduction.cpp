#include "compiler/analysis/reduction.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

int64_t size_of(Value tile) { return cast<tile::BufferType>(tile.getType()).getSize(); }

// The store to which `load` passes its element, with a term added, and which puts it back.
tile::StoreOp store_after_adding(tile::LoadOp load) {
  if (!load->hasOneUse()) return nullptr;
  OpOperand& use = *load->use_begin();
  Operation* sum = use.getOwner();
  const bool adds = isa<arith::AddFOp, arith::AddIOp>(sum) || (isa<math::FmaOp>(sum) && use.getOperandNumber() == 2);
  auto store = adds && sum->hasOneUse() ? dyn_cast<tile::StoreOp>(*sum->user_begin()) : nullptr;
  const bool puts_back = store && store.getValue() == sum->getResult(0) && store.getMemory() == load.getMemory() &&
                         llvm::equal(store.getIndices(), load.getIndices()) && store->getBlock() == load->getBlock();
  return puts_back ? store : nullptr;
}

bool only_adds(ArrayRef<Operation*> users, Value tile) {
  int unpaired_stores = 0;
  for (Operation* user : users) {
    if (auto gemm = dyn_cast<tile::GemmOp>(user)) {
      if (llvm::count_if(gemm->getOperands(), [&](Value operand) { return root_of(operand) == tile; }) == 1 &&
          root_of(gemm.getC()) == tile)
        continue;
    }
    auto load = dyn_cast<tile::LoadOp>(user);
    if (load ? !store_after_adding(load) : !isa<tile::StoreOp>(user)) return false;
    unpaired_stores += load ? -1 : 1;
  }
  return unpaired_stores == 0;
}

bool replaces_all_of(Operation* statement, Value tile) {
  if (auto copy = dyn_cast<tile::CopyInOp>(statement)) return copy.getTile() == tile;
  if (auto copy = dyn_cast<tile::CopyOp>(statement)) return copy.getTo() == tile && root_of(copy.getFrom()) != tile;
  return overwrites(statement, tile);
}

// Whether each trip that reads `tile` has first written all of it.
bool is_written_first(ArrayRef<Operation*> users, Value tile) {
  llvm::SetVector<Operation*> statements;
  for (Operation* user : users) statements.insert(statement_of(user));
  DenseMap<Block*, Operation*> first_writers;
  for (Operation* statement : statements) {
    if (!replaces_all_of(statement, tile)) continue;
    Operation*& first = first_writers[statement->getBlock()];
    if (!first || statement->isBeforeInBlock(first)) first = statement;
  }
  return llvm::all_of(statements, [&](Operation* statement) {
    for (Operation* op = statement; op; op = op->getParentOp()) {
      Operation* writer = first_writers.lookup(op->getBlock());
      if (writer && !op->isBeforeInBlock(writer)) return true;
    }
    return false;
  });
}

std::string find_sums(Reduction& reduction) {
  scf::ForOp loop = reduction.loop;
  if (getConstantIntValue(loop.getLowerBound()) != 0 || getConstantIntValue(loop.getStep()) != 1)
    return "it does not count from 0 in steps of 1";
  if (loop.getNumResults() > 0) return "it changes a Var";
  // Each part repeats what comes before the loop.
  for (Operation& op : llvm::make_range(loop->getBlock()->begin(), std::next(loop->getIterator()))) {
    if (has_hidden_effects(&op)) return "the block prints, asserts, runs its own CUDA or uses an atomic before its end";
    for (const Effect& write : writes_of(&op)) {
      if (is_tensor(write.root)) return "the block writes " + name_of(write.root) + " before its end";
    }
  }
  for (const Effect& write : writes_of(loop)) {
    const Value tile = write.root;
    if (loop->isAncestor(tile.getDefiningOp())) continue;
    SmallVector<Operation*> users = users_of(tile);
    const bool is_used_later = llvm::any_of(
        users, [&](Operation* user) { return loop->isBeforeInBlock(loop->getBlock()->findAncestorOpInBlock(*user)); });
    llvm::erase_if(users, [&](Operation* user) { return !loop->isAncestor(user); });
    if (!is_used_later && is_written_first(users, tile)) continue;
    if (!is_fragment(tile) || !only_adds(users, tile))
      return "it does more to " + name_of(tile) + " than add to a fragment";
    auto is_view = [&](tile::ReshapeOp view) { return root_of(view) == tile; };
    if (llvm::any_of(collect<tile::ReshapeOp>(kernel_of(loop)), is_view)) return name_of(tile) + " is reshaped";
    if (!llvm::is_contained({f32, f64, i32, i64}, dtype_of(tile)))
      return name_of(tile) + " is not f32, f64, i32 or i64";
    if (!reduction.sums.empty() && dtype_of(tile) != dtype_of(reduction.sums[0])) return "its sums differ in type";
    reduction.sums.push_back(tile);
  }
  return reduction.sums.empty() ? "it adds to no fragment that outlives it" : "";
}

}  // namespace

Reduction Reduction::of(tile::KernelOp kernel) {
  Reduction reduction{.obstacle = "the kernel has no loop of gemms outside other loops and branches"};
  auto loops = kernel.getBody()->getOps<scf::ForOp>();
  const auto found = llvm::find_if(loops, [](scf::ForOp loop) { return holds<tile::GemmOp>(loop); });
  if (found == loops.end()) return reduction;
  reduction.loop = *found;
  reduction.obstacle = find_sums(reduction);
  return reduction;
}

int64_t Reduction::start_of(ValueRange earlier) {
  int64_t size = 0;
  for (const Value sums : earlier) size += llvm::alignTo(size_of(sums), 4);
  return size;
}

int Reduction::trip_cycles() const {
  constexpr double half_rate = 2048, scalar_rate = 128, byte_rate = 60;
  constexpr int64_t most_inner_trips = 16, least = 100, most = 1 << 24;
  double multiplying = 0, loading = 0;
  loop->walk([&](Operation* op) {
    if (!isa<tile::GemmOp, tile::CopyInOp>(op)) return;
    double times = 1;
    for (auto inner = op->getParentOfType<scf::ForOp>(); inner != loop; inner = inner->getParentOfType<scf::ForOp>())
      times *= std::clamp<int64_t>(facts_of(inner.getUpperBound()).high, 1, most_inner_trips);
    if (auto copy = dyn_cast<tile::CopyInOp>(op)) {
      loading += times * size_of(copy.getTile()) * bits_of(copy.getTensor()) / 8 / byte_rate;
      return;
    }
    auto gemm = cast<tile::GemmOp>(op);
    const int bits = std::max({bits_of(gemm.getA()), bits_of(gemm.getB()), 8});
    const double rate = bits > 16 && !gemm.getTf32() ? scalar_rate : half_rate * 16 / bits * (gemm.getMeta() ? 2 : 1);
    multiplying += times * size_of(gemm.getC()) * gemm.getK() / rate;
  });
  return static_cast<int>(std::clamp<double>(std::max(multiplying, loading), least, most));
}

}  // namespace kiln::compiler

#include "compiler/analysis/indexing.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include <bit>

#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int deepest = 12;  // of an index expression that is understood

using Table = std::vector<int64_t>;

// The values of `value` as `index` counts from 0.
std::optional<Table> tabulate(Value value, Value index, int size, int depth) {
  Table table(size);
  if (const std::optional<int64_t> constant = getConstantIntValue(value)) {
    return llvm::isInt<32>(*constant) ? std::optional(Table(size, *constant)) : std::nullopt;
  }
  if (value == index) {
    std::iota(table.begin(), table.end(), 0);
    return table;
  }
  Operation* op = value.getDefiningOp();
  if (!op || depth > deepest || value.getType().getIntOrFloatBitWidth() < 32) return std::nullopt;
  if (isa<arith::ExtSIOp, arith::TruncIOp, tile::MultipleOp>(op))
    return tabulate(op->getOperand(0), index, size, depth + 1);
  if (op->getNumOperands() != 2 || !evaluate(op, 1, 1)) return std::nullopt;
  const auto left = tabulate(op->getOperand(0), index, size, depth + 1);
  const auto right = left ? tabulate(op->getOperand(1), index, size, depth + 1) : std::nullopt;
  if (!right) return std::nullopt;
  for (int i = 0; i < size; ++i) {
    const std::optional<int64_t> result = evaluate(op, (*left)[i], (*right)[i]);
    if (!result || !llvm::isInt<32>(*result)) return std::nullopt;
    table[i] = *result;
  }
  return table;
}

// The constant that `op` divides by, if it takes a quotient (true) or a remainder (false).
std::optional<std::pair<int64_t, bool>> division(Operation* op) {
  const std::optional<int64_t> right =
      op->getNumOperands() == 2 ? getConstantIntValue(op->getOperand(1)) : std::nullopt;
  if (!right || *right <= 0) return std::nullopt;
  if (isa<arith::DivSIOp, arith::FloorDivSIOp>(op)) return std::pair(*right, true);
  if (isa<arith::ShRSIOp>(op) && *right < 31) return std::pair(int64_t{1} << *right, true);
  if (isa<arith::RemSIOp>(op)) return std::pair(*right, false);
  if (isa<arith::AndIOp>(op) && llvm::isMask_64(*right)) return std::pair(*right + 1, false);
  return std::nullopt;
}

std::optional<int64_t> find_slope(const LoopIndexing& indexing, Value value, int axis, int run, int depth) {
  if (run == 1 || (indexing.axes_of(value) & (1U << axis)) == 0) return 0;
  Operation* op = value.getDefiningOp();
  if (!op) return isa<tile::ParallelOp>(value.getParentBlock()->getParentOp()) ? std::optional(1) : std::nullopt;
  if (depth > deepest || op->getNumRegions() > 0 || isa<tile::AtomicOp, tile::InlineOp>(op)) return std::nullopt;
  SmallVector<int64_t, 4> slopes;
  for (const Value operand : op->getOperands()) {
    const std::optional<int64_t> slope = find_slope(indexing, operand, axis, run, depth + 1);
    if (!slope) return std::nullopt;
    slopes.push_back(*slope);
  }
  if (llvm::all_of(slopes, [](int64_t slope) { return slope == 0; })) return 0;
  if (!value.getType().isInteger(32) && !value.getType().isInteger(64)) return std::nullopt;
  if (isa<arith::ExtSIOp, tile::MultipleOp>(op)) return slopes[0];
  if (isa<arith::AddIOp>(op)) return slopes[0] + slopes[1];
  if (isa<arith::SubIOp>(op)) return slopes[0] - slopes[1];
  if (isa<arith::MulIOp>(op)) {
    for (const int side : {0, 1}) {
      const std::optional<int64_t> factor = getConstantIntValue(op->getOperand(side));
      if (factor && llvm::isInt<16>(*factor) && llvm::isInt<32>(slopes[1 - side])) return *factor * slopes[1 - side];
    }
  }
  if (const auto divided = division(op); divided && slopes[0] == 1 && divided->first % run == 0) {
    const Facts start = indexing.facts_at_runs(op->getOperand(0), axis, run);
    if (start.multiple >= run && (start.low >= 0 || !isa<arith::DivSIOp, arith::RemSIOp>(op)))
      return divided->second ? 0 : 1;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ElementAccess> ElementAccess::of(Operation* op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return ElementAccess{op, load.getMemory(), load.getIndices(), true, false};
  if (auto store = dyn_cast<tile::StoreOp>(op))
    return ElementAccess{op, store.getMemory(), store.getIndices(), false, true};
  if (auto atomic = dyn_cast<tile::AtomicOp>(op))
    return ElementAccess{op, atomic.getMemory(), atomic.getIndices(), true, true};
  return std::nullopt;
}

SmallVector<ElementAccess> accesses_in(Operation* op) {
  SmallVector<ElementAccess> accesses;
  op->walk([&](Operation* inner) {
    if (const auto access = ElementAccess::of(inner)) accesses.push_back(*access);
  });
  return accesses;
}

LoopIndexing::LoopIndexing(tile::ParallelOp loop) : loop_(loop) {
  for (const BlockArgument index : loop.getBody()->getArguments()) axes_[index] = 1U << index.getArgNumber();
  const unsigned all = (1U << loop.getShape().size()) - 1;
  loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    unsigned axes = 0;
    bool opaque = op->getNumRegions() > 0 || !isMemoryEffectFree(op);
    op->walk([&](Operation* inner) {
      // What a loop or a branch stores may come back in any iteration's values.
      if (isa<tile::AtomicOp, tile::InlineOp>(inner) || (inner != op && isa<tile::StoreOp>(inner))) axes = all;
      for (const Value operand : inner->getOperands()) {
        axes |= axes_of(operand);
        opaque |= !is_arithmetic(operand);
      }
    });
    SmallVector<Value> defined(op->getResults());
    for (Region& region : op->getRegions()) llvm::append_range(defined, region.getArguments());
    for (const Value value : defined) {
      axes_[value] = axes;
      if (opaque) opaque_.insert(value);
    }
  });
}

std::optional<int64_t> LoopIndexing::slope(Value value, int axis, int run) const {
  return find_slope(*this, value, axis, run, 0);
}

Facts LoopIndexing::facts_at_runs(Value value, int axis, int run) const {
  tile::ParallelOp loop = loop_;
  Assumptions known;
  known[loop.getBody()->getArgument(axis)] = {0, std::max<int64_t>(loop.getShape()[axis], run + 1), run};
  return facts_of(value, known);
}

bool LoopIndexing::is_contiguous(const ElementAccess& access, int memory_axis, int axis, int run) const {
  if (memory_axis < 0 || slope(access.memory, axis, run) != 0) return false;
  return llvm::all_of(llvm::enumerate(access.indices), [&](auto index) {
    return slope(index.value(), axis, run) == (std::cmp_equal(index.index(), memory_axis) ? 1 : 0);
  });
}

std::optional<layout::Access> LoopIndexing::tables(const ElementAccess& access) const {
  tile::ParallelOp loop = loop_;
  layout::Access result;
  for (auto [index, extent] : llvm::zip(access.indices, shape_of(access.memory))) {
    const unsigned axes = axes_of(index);
    if (std::popcount(axes) > 1) return std::nullopt;
    const int axis = axes == 0 ? -1 : std::countr_zero(axes);
    // A layout overshoots by less than its own size, unless that is smaller than what the threads hold.
    constexpr int most_overshoot = 1024;
    const int size = axis < 0 ? 1 : 2 * static_cast<int>(std::max(loop.getShape()[axis], extent)) + most_overshoot;
    const auto table = tabulate(index, axis < 0 ? Value() : loop.getBody()->getArgument(axis), size, 0);
    if (!table) return std::nullopt;
    result.push_back({axis, {table->begin(), table->end()}});
  }
  return result;
}

std::optional<int64_t> evaluate(Operation* op, int64_t a, int64_t b) {
  if (isa<arith::AddIOp>(op)) return a + b;
  if (isa<arith::SubIOp>(op)) return a - b;
  if (isa<arith::MulIOp>(op)) return a * b;
  if (isa<arith::AndIOp>(op)) return a & b;
  if (isa<arith::OrIOp>(op)) return a | b;
  if (isa<arith::XOrIOp>(op)) return a ^ b;
  if (isa<arith::MinSIOp>(op)) return std::min(a, b);
  if (isa<arith::MaxSIOp>(op)) return std::max(a, b);
  if (isa<arith::DivSIOp>(op) && b > 0) return a / b;
  if (isa<arith::RemSIOp>(op) && b > 0) return a % b;
  if (isa<arith::FloorDivSIOp>(op) && b > 0 && a >= 0) return a / b;
  if (isa<arith::ShLIOp>(op) && b >= 0 && b < 31) return a * (int64_t{1} << b);
  if (isa<arith::ShRSIOp>(op) && b >= 0 && b < 31) return a >> b;
  return std::nullopt;
}

int unit_axis_of(Value memory) {
  return is_tensor(memory) ? tensor_facts(memory).unit_axis : shared_layout_of(memory).unit_axis;
}

}  // namespace kiln::compiler

// Proves indices wrong by finding a witness. It walks the program twice, taking the first and then the last trip of
// each loop with constant bounds, and the few iterations at each end of each axis of a parallel loop. An integer is a
// number plus a hash of what it has that is not known, so two with equal parts are equal at run time.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <map>

#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"
#include "compiler/support/module.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

struct Symbol {
  std::uint64_t number = 0, unknown = 0;
  /// Whether it may differ between the trips or iterations that are sampled. A guard that does might exclude a sample.
  bool varies = false;

  std::optional<std::int64_t> known() const {
    return unknown == 0 ? std::optional(static_cast<std::int64_t>(number)) : std::nullopt;
  }
};

using Point = SmallVector<std::int64_t, 4>;

SmallVector<Point> samples(ArrayRef<std::int64_t> shape) {
  const std::int64_t ends = shape.size() == 1 ? 4 : shape.size() == 2 ? 2 : 1;
  SmallVector<Point> points(1);
  for (const std::int64_t extent : shape) {
    SmallVector<Point> longer;
    for (const Point& point : points) {
      for (std::int64_t index = 0; index < extent;
           index = index == ends ? std::max(index + 1, extent - ends) : index + 1) {
        longer.emplace_back(point).push_back(index);
      }
    }
    points = std::move(longer);
  }
  return points;
}

std::optional<std::int64_t> evaluate(Operation* op, std::int64_t a, std::int64_t b) {
  const unsigned width = op->getOperand(0).getType().getIntOrFloatBitWidth();
  return TypeSwitch<Operation*, std::optional<std::int64_t>>(op)
      .Case([&](arith::DivSIOp) { return b > 0 ? std::optional(a / b) : std::nullopt; })
      .Case([&](arith::RemSIOp) { return b > 0 ? std::optional(a % b) : std::nullopt; })
      .Case([&](arith::MinSIOp) { return std::min(a, b); })
      .Case([&](arith::MaxSIOp) { return std::max(a, b); })
      .Case([&](arith::AndIOp) { return a & b; })
      .Case([&](arith::OrIOp) { return a | b; })
      .Case([&](arith::XOrIOp) { return a ^ b; })
      .Case([&](arith::CmpIOp comparison) {
        return arith::applyCmpPredicate(comparison.getPredicate(), APInt(width, a, true), APInt(width, b, true)) ? -1
                                                                                                                 : 0;
      })
      .Default(std::nullopt);
}

// Whether equal operands give equal results.
bool is_repeatable(Operation* op) {
  auto load = dyn_cast<tile::LoadOp>(op);
  return load ? is_read_only(load.getMemory()) : isMemoryEffectFree(op);
}

class Prober {
 public:
  explicit Prober(bool last_trips) : last_trips_(last_trips) {}

  void run(Block& block) {
    for (Operation& op : block) {
      if (op.getNumRegions() > 0) enter(&op);
      if (auto load = dyn_cast<tile::LoadOp>(op)) access(&op, load.getMemory(), load.getIndices());
      if (auto store = dyn_cast<tile::StoreOp>(op)) access(&op, store.getMemory(), store.getIndices());
      if (auto atomic = dyn_cast<tile::AtomicOp>(op)) access(&op, atomic.getMemory(), atomic.getIndices());
      if (auto slice = dyn_cast<tile::SliceOp>(op))
        check_range(&op, slice.getSource(), slice.getOffsets(), slice.getSizes());
      for (const Value result : op.getResults()) symbols_[result] = symbol_of(&op, result);
    }
  }

 private:
  struct Visit {
    Operation* op;
    Point iteration;
  };

  Symbol fresh() { return {0, llvm::hash_value(++serial_), sampled_ > 0}; }

  Symbol symbol_of(Operation* op, Value result) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op); constant && result.getType().isInteger()) {
      return {static_cast<std::uint64_t>(cast<IntegerAttr>(constant.getValue()).getValue().getSExtValue())};
    }
    // A select may choose an index that is out of range on purpose.
    if (op->getNumRegions() > 0 || isa<FloatType>(result.getType()) || isa<arith::SelectOp>(op) || !is_repeatable(op))
      return fresh();
    if (isa<arith::ExtSIOp, tile::MultipleOp>(op)) return symbols_[op->getOperand(0)];

    Symbol opaque{0, llvm::hash_value(op)};
    for (const Value operand : op->getOperands()) {
      const Symbol symbol = symbols_[operand];
      opaque = {0, llvm::hash_combine(opaque.unknown, symbol.number, symbol.unknown), opaque.varies || symbol.varies};
    }
    if (isa<tile::LoadOp>(op) || op->getNumOperands() != 2 || !result.getType().isInteger()) return opaque;
    const Symbol a = symbols_[op->getOperand(0)], b = symbols_[op->getOperand(1)];
    if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op); flags && flags.hasNoSignedWrap()) {
      auto exact = [&](std::uint64_t number, std::uint64_t unknown) {
        const bool fits = llvm::isIntN(result.getType().getIntOrFloatBitWidth(), static_cast<std::int64_t>(number));
        return fits ? Symbol{number, unknown, opaque.varies} : opaque;
      };
      if (isa<arith::AddIOp>(op)) return exact(a.number + b.number, a.unknown + b.unknown);
      if (isa<arith::SubIOp>(op)) return exact(a.number - b.number, a.unknown - b.unknown);
      if (a.known() || b.known()) return exact(a.number * b.number, a.unknown * b.number + b.unknown * a.number);
    }
    const auto number = a.known() && b.known() ? evaluate(op, *a.known(), *b.known()) : std::nullopt;
    return number ? Symbol{static_cast<std::uint64_t>(*number), 0, opaque.varies} : opaque;
  }

  void run_opaque(Region& region) {
    if (region.empty()) return;
    for (const Value argument : region.getArguments()) symbols_[argument] = fresh();
    run(region.front());
  }

  void enter(Operation* op) {
    if (isa<tile::CombinerOp>(op)) return;
    if (auto loop = dyn_cast<tile::ParallelOp>(op)) return enter_parallel(loop);
    if (auto loop = dyn_cast<scf::ForOp>(op)) return enter_serial(loop);
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      run_opaque(loop.getBefore());
      if (sampled_ == 0) run_opaque(loop.getAfter());
      return;
    }
    const Symbol condition = symbols_[op->getOperand(0)];
    if (condition.known()) return run_opaque(op->getRegion(condition.number != 0 ? 0 : 1));
    if (condition.varies) return;
    // Within a parallel loop, accesses under two unknown conditions may never both happen.
    auto stored = std::exchange(stored_, {});
    for (Region& side : op->getRegions()) run_opaque(side);
    stored_ = std::move(stored);
  }

  void enter_serial(scf::ForOp loop) {
    const Symbol begin = symbols_[loop.getLowerBound()], end = symbols_[loop.getUpperBound()],
                 step = symbols_[loop.getStep()];
    if (!begin.known() || !end.known() || !step.known()) {
      if (!begin.varies && !end.varies && !step.varies) run_opaque(loop.getRegion());
      return;
    }
    if (*begin.known() >= *end.known()) return;
    const std::uint64_t trip = last_trips_ ? (end.number - begin.number - 1) / step.number : 0;
    ++sampled_;
    for (const Value argument : loop.getRegionIterArgs()) symbols_[argument] = fresh();
    symbols_[loop.getInductionVar()] = {begin.number + trip * step.number, 0, true};
    run(*loop.getBody());
    --sampled_;
  }

  void enter_parallel(tile::ParallelOp loop) {
    for_each_op(loop, [&](Operation* op) {
      if (auto store = dyn_cast<tile::StoreOp>(op)) stored_.insert(store.getMemory());
    });
    ++sampled_;
    for (const Point& point : samples(loop.getShape())) {
      iteration_ = point;
      for (const auto [argument, index] : llvm::zip(loop.getBody()->getArguments(), point)) {
        symbols_[argument] = {static_cast<std::uint64_t>(index), 0, true};
      }
      run(*loop.getBody());
    }
    --sampled_;
    stored_.clear();
    readers_.clear();
    writers_.clear();
  }

  void check_range(Operation* op, Value tile, ValueRange indices, ArrayRef<std::int64_t> sizes = {}) {
    for (const auto [axis, extent] : llvm::enumerate(cast<tile::BufferType>(tile.getType()).getShape())) {
      const auto index = symbols_[indices[axis]].known();
      const std::int64_t size = sizes.empty() ? 1 : std::max<std::int64_t>(sizes[axis], 1);
      if (!index || (*index >= 0 && *index <= extent - size)) continue;
      refuse_op(op, fmt::format("{} is indexed out of range", describe(tile)),
                "keep the index in range with if_, min or max; select and && evaluate both sides",
                {fmt::format("axis {} has {} elements, and {} reaches {}", axis, extent,
                             sizes.empty() ? "the index" : "the slice",
                             *index < 0 || *index >= extent ? *index : *index + size - 1)});
    }
  }

  void access(Operation* op, Value memory, ValueRange indices) {
    if (isa<tile::BufferType>(memory.getType())) check_range(op, memory, indices);
    if (!stored_.contains(memory) || isa<tile::AtomicOp>(op)) return;
    std::uint64_t element = symbols_[memory].unknown;
    for (const Value index : indices) {
      const Symbol symbol = symbols_[index];
      if (symbol.known().value_or(0) < 0) return;
      element = llvm::hash_combine(element, symbol.number, symbol.unknown);
    }
    const bool writes = isa<tile::StoreOp>(op);
    if (writes) check_conflict(op, memory, readers_, element);
    check_conflict(op, memory, writers_, element);
    (writes ? writers_ : readers_).try_emplace(element, Visit{op, iteration_});
  }

  void check_conflict(Operation* op, Value memory, const std::map<std::uint64_t, Visit>& visits,
                      std::uint64_t element) const {
    const auto found = visits.find(element);
    if (found == visits.end() || found->second.iteration == iteration_) return;
    auto account = [](const Visit& visit) {
      return fmt::format("iteration ({}) {} it at line {}", fmt::join(visit.iteration, ", "),
                         isa<tile::StoreOp>(visit.op) ? "writes" : "reads", compiler::line_of(visit.op->getLoc()).line);
    };
    refuse_op(op, fmt::format("iterations of a parallel loop conflict over an element of {}", describe(memory)),
              "give each iteration its own elements, write to another tile, or use a reduction or an atomic",
              {account(found->second) + ", and " + account({op, iteration_})});
  }

  bool last_trips_;
  int sampled_ = 0;  // how many enclosing loops are sampled
  std::uint64_t serial_ = 0;
  DenseMap<Value, Symbol> symbols_;
  // Of the current parallel loop.
  Point iteration_;
  DenseSet<Value> stored_;
  std::map<std::uint64_t, Visit> readers_, writers_;
};

}  // namespace

void check_indices(tile::KernelOp kernel) {
  for (const bool last_trips : {false, true}) Prober(last_trips).run(*kernel.getBody());
}

}  // namespace kiln::frontend

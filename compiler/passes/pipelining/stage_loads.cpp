// Takes loads of tensors out of the statements that compute with them. In a pipelined loop that lets them run ahead: as
// a fetch of the box that they lie in, or else through a fragment. Elsewhere, a load that runs across the rows of a
// store passes through shared memory, so that both are wide. Needs: views and slices resolved. Guarantees: nothing new;
// it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/influence.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/layouts/hold.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipelining/lookahead.h"
#include "compiler/passes/windows.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The part of a tensor that a load in a parallel loop stays in.
class Box {
 public:
  Box(tile::ParallelOp loop, tile::LoadOp load) : loop_(loop), load_(load), indexing_(loop), builder_(load) {
    for (auto [axis, index] : llvm::enumerate(load.getIndices())) {
      const std::optional<Int> step = step_of(index, 0);
      is_known_ &= step && facts_of(*step).within(0, longest);
      if (!is_known_ || facts_of(*step).high == 0) continue;
      steps_.push_back(*step);
      shape_.push_back(facts_of(*step).high + 1);
      axes_.push_back(static_cast<int>(axis));
    }
    const auto* unit = llvm::find(axes_, unit_axis_of(load.getMemory()));
    is_known_ &=
        unit != axes_.end() && shape_.size() <= 3 && llvm::product_of(shape_) <= 2 * llvm::product_of(loop.getShape());
    unit_axis_ = static_cast<int>(unit - axes_.begin());
  }

  // Nothing unless it has rows that cp.async can copy.
  std::optional<int64_t> bytes() {
    if (!is_known_) return std::nullopt;
    const layout::Shared layout = layout::Shared::choose(shape_, bits_of(load_.getMemory()), unit_axis_);
    const Transfer transfer{load_.getMemory(), load_.getIndices(), axes_, layout};
    return transfer.async_run() > 0 ? std::optional(layout.bytes()) : std::nullopt;
  }

  void stage() {
    const Value tensor = load_.getMemory();
    builder_.setInsertionPoint(loop_);
    const Value tile = builder_.alloc(dtype_of(tensor), shape_, /*shared=*/true, name_of(tensor) + "_tile");
    builder_.fetch(tensor, values_at_start(builder_, loop_, load_.getIndices()), tile, axes_);
    load_.getMemoryMutable().set(tile);
    load_.getIndicesMutable().assign(steps_);
  }

 private:
  static constexpr int longest = 1 << 16;

  // How much greater `value` is than in the first iteration.
  std::optional<Int> step_of(Value value, int depth) {
    constexpr int deepest = 12;
    if (indexing_.axes_of(value) == 0) return builder_.number(0);
    Operation* op = value.getDefiningOp();
    if (!op) return builder_(value);
    if (depth > deepest || op->getNumOperands() == 0 || op->getNumRegions() > 0) return std::nullopt;
    const std::optional<Int> left = step_of(op->getOperand(0), depth + 1);
    if (!left || !facts_of(*left).within(0, longest)) return std::nullopt;
    if (isa<arith::ExtSIOp, tile::MultipleOp>(op)) return left;
    if (op->getNumOperands() != 2 || value.getType().getIntOrFloatBitWidth() < 32) return std::nullopt;
    auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
    if (flags && !flags.hasNoSignedWrap()) return std::nullopt;
    if (isa<arith::AddIOp>(op)) {
      const std::optional<Int> right = step_of(op->getOperand(1), depth + 1);
      return right && facts_of(*right).within(0, longest) ? std::optional(*left + *right) : std::nullopt;
    }
    const int64_t constant = builder_(op->getOperand(1)).constant().value_or(0);
    if (constant <= 0 || constant >= longest / 4) return std::nullopt;
    if (isa<arith::MulIOp>(op)) return *left * constant;
    Assumptions first;
    for (const Value index : loop_.getBody()->getArguments()) first[index] = {0, 0, 1 << 30};
    const Facts start = facts_of(op->getOperand(0), first);
    if (start.low < 0 || start.multiple % constant != 0) return std::nullopt;
    if (isa<arith::DivSIOp, arith::FloorDivSIOp>(op)) return *left / constant;
    return isa<arith::RemSIOp>(op) ? std::optional(*left % constant) : std::nullopt;
  }

  tile::ParallelOp loop_;
  tile::LoadOp load_;
  LoopIndexing indexing_;
  Builder builder_;
  SmallVector<Value> steps_;
  SmallVector<int64_t> shape_;
  SmallVector<int> axes_;
  int unit_axis_ = 0;
  bool is_known_ = true;
};

// The loads that every iteration does, at addresses that no other memory decides, of tensors that nothing changes.
SmallVector<tile::LoadOp> plain_loads(tile::ParallelOp loop) {
  const LoopIndexing indexing(loop);
  return llvm::filter_to_vector(loop.getBody()->getOps<tile::LoadOp>(), [&](tile::LoadOp load) {
    auto declared = root_of(load.getMemory()).getDefiningOp<tile::TensorOp>();
    return declared && declared.getKind() == tile::TensorKind::input &&
           !loop->isAncestor(load.getMemory().getDefiningOp()) &&
           llvm::all_of(load.getIndices(), [&](Value index) { return indexing.is_arithmetic(index); });
  });
}

bool only_loads(tile::ParallelOp loop) {
  return llvm::all_of(effects_of(loop), [](const Effect& effect) { return effect.writes != is_tensor(effect.root); });
}

// Whether the address of a load into a shared tile may come from `load`.
bool is_index(const Influence& influence) {
  return influence.steers_fetches || llvm::any_of(influence.ops, [](Operation* op) {
           return isa<tile::FetchOp>(op) || (isa<tile::LoadOp>(op) && is_tensor(op->getOperand(0)));
         });
}

class Pipeline {
 public:
  explicit Pipeline(scf::ForOp loop) : loop_(loop), varying_(loop.getInductionVar()) {
    const Target target = target_of(loop);
    int64_t fetched = 0;
    for (const Load& load : loads_in(loop)) fetched += load.bytes();
    if (target.has_async_copy() && fetched > 0) {
      constexpr int64_t small = 2048;
      const int64_t spare =
          target.shared_per_block - plan_shared(kernel_of(loop)).bytes - (stages_of(loop) - 1) * fetched;
      room_ = std::max(spare / stages_of(loop), small);
    }
  }

  void stage() {
    for (Operation& op : llvm::make_early_inc_range(*loop_.getBody())) {
      if (auto load = dyn_cast<tile::LoadOp>(op)) stage_scalar(load);
      auto loop = dyn_cast<tile::ParallelOp>(op);
      if (!loop || only_loads(loop) || CopyLoop::of(loop)) continue;
      for (const tile::LoadOp load : plain_loads(loop)) stage_elements(loop, load);
    }
  }

 private:
  bool can_run_ahead(tile::LoadOp load) {
    return varying_.ops.contains(load) && obstacle_to_address(load, loop_).empty();
  }

  void stage_scalar(tile::LoadOp load) {
    if (!is_read_only(load.getMemory()) || !can_run_ahead(load) || is_index(Influence(load.getResult())) ||
        root_of(load.getMemory()).getDefiningOp<tile::TensorOp>().getKind() == tile::TensorKind::table)
      return;
    Builder builder(load);
    const layout::Fragment everywhere{{}, {{layout::warp_size}}, {{threads_of(load) / layout::warp_size}}};
    const Value held = builder.alloc(dtype_of(load.getMemory()), {1}, everywhere, name_of(load.getMemory()) + "_held");
    builder.parallel({1}, "load " + name_of(load.getMemory()),
                     [&](ValueRange at) { builder.make<tile::StoreOp>(builder.clone(*load)->getResult(0), held, at); });
    load.getMemoryMutable().set(held);
    load.getIndicesMutable().assign(builder.number(0).value);
  }

  void stage_elements(tile::ParallelOp loop, tile::LoadOp load) {
    if (!can_run_ahead(load)) return;
    Box box(loop, load);
    if (const std::optional<int64_t> bytes = box.bytes(); bytes && *bytes <= room_) {
      room_ -= *bytes;
      return box.stage();
    }
    // Beside accumulators, there are only registers for a few values.
    const unsigned axes = LoopIndexing(loop).axes_of(load);
    if (std::cmp_less(std::popcount(axes), loop.getShape().size()) || !holds<tile::GemmOp>(loop_))
      hold_before(loop, loop, load, axes, name_of(load.getMemory()) + "_held");
  }

  scf::ForOp loop_;
  Influence varying_;
  int64_t room_ = 0;  // in each stage
};

void stage_transposes(tile::ParallelOp loop) {
  constexpr int64_t largest = 32 << 10;
  const LoopIndexing indexing(loop);
  auto axis_of_rows = [&](const ElementAccess& access) {
    const auto axes = is_tensor(access.memory) ? window_axes(loop, indexing, access) : std::nullopt;
    const auto* found = axes ? llvm::find(*axes, unit_axis_of(access.memory)) : nullptr;
    return axes && found != axes->end() && loop.getShape()[found - axes->begin()] >= 8 ? found - axes->begin() : -1;
  };
  const SmallVector<ElementAccess> accesses = accesses_in(loop);
  const auto* store =
      llvm::find_if(accesses, [&](const ElementAccess& access) { return access.writes && axis_of_rows(access) >= 0; });
  if (store == accesses.end() || loop.getLayout()) return;
  const int64_t stored = axis_of_rows(*store);
  for (const tile::LoadOp load : plain_loads(loop)) {
    const int64_t loaded = axis_of_rows(*ElementAccess::of(load));
    if (loaded < 0 || loaded == stored) continue;
    Box box(loop, load);
    if (box.bytes().value_or(largest + 1) <= largest) return box.stage();
  }
}

}  // namespace

void stage_loads(tile::KernelOp kernel) {
  if (kernel->hasAttr(frugal_attribute)) return;
  for (const scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    if (stages_of(loop) >= 2) Pipeline(loop).stage();
  }
  if (holds<tile::GemmOp>(kernel)) return;
  for (const tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) stage_transposes(loop);
}

}  // namespace kiln::compiler

// Maps the author's blocks onto the hardware's: in which order, how many to each, and which share their loads.
// Needs: rings formed. Guarantees: the grid's indices are unused. A kernel with handed rings is persistent, and its
// statements stand in the consumer of a `tile.roles`.
#include <cmath>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// What depends on one of the grid's indices.
struct Influence {
  DenseSet<Operation*> ops;
  bool steers_fetches = false;  // it decides whether or how often a fetch runs

  Influence(Value index, bool through_loads) {
    SmallVector<Operation*> work(index.getUsers());
    while (!work.empty()) {
      Operation* op = work.pop_back_val();
      if (op->hasTrait<OpTrait::IsTerminator>()) op = op->getParentOp();
      if ((!through_loads && isa<tile::LoadOp>(op)) || !ops.insert(op).second) continue;
      llvm::append_range(work, op->getUsers());
      for (Region& region : op->getRegions()) {
        for (const Value argument : region.getArguments()) llvm::append_range(work, argument.getUsers());
      }
      steers_fetches |= op->getNumRegions() > 0 && holds<tile::FetchOp>(op);
    }
  }
};

struct Axis {
  int64_t common_bytes = 0;  // that a trip loads alike in all blocks along it
  SmallVector<tile::FetchOp> multicasts;
  int64_t multicast_bytes = 0;
};

int64_t bytes_of(Value tile) { return cast<tile::BufferType>(tile.getType()).getSize() * bits_of(tile) / 8; }

Axis study(tile::KernelOp kernel, Value index) {
  const Influence influence(index, /*through_loads=*/true);
  Axis axis;
  kernel.walk([&](Operation* op) {
    if (influence.ops.contains(op) || !op->getParentOfType<scf::ForOp>()) return;
    if (auto load = dyn_cast<tile::LoadOp>(op); load && is_tensor(load.getMemory()) && statement_of(op) != op) {
      axis.common_bytes += llvm::product_of(cast<tile::ParallelOp>(statement_of(op)).getShape()) * bits_of(load) / 8;
    }
    auto fetch = dyn_cast<tile::FetchOp>(op);
    if (!fetch) return;
    axis.common_bytes += bytes_of(fetch.getTile());
    if (!influence.steers_fetches && fetch.getEngine() == tile::Engine::tma && Transfer::of(fetch).half_box()) {
      axis.multicasts.push_back(fetch);
      axis.multicast_bytes += bytes_of(fetch.getTile());
    }
  });
  return axis;
}

// Where a pair has only one of the author's blocks, the other repeats it without writing. That must be invisible.
bool may_repeat_silently(tile::KernelOp kernel) {
  if (holds<tile::AtomicOp, tile::PrintOp, tile::AssertOp, tile::InlineOp, scf::WhileOp>(kernel)) return false;
  const Effects effects = effects_of(kernel);
  DenseSet<Value> written;
  for (const Effect& effect : effects) {
    if (effect.writes && is_tensor(effect.root)) written.insert(effect.root);
  }
  return llvm::none_of(effects, [&](const Effect& effect) {
    if (!effect.writes) return llvm::any_of(written, [&](Value root) { return may_alias(root, effect.root); });
    return is_tensor(effect.root) && isa<tile::StoreOp>(effect.op) &&
           llvm::any_of(effects_of(statement_of(effect.op)),
                        [](const Effect& beside) { return beside.writes && !is_tensor(beside.root); });
  });
}

class Placement {
 public:
  explicit Placement(tile::KernelOp kernel) : kernel_(kernel), grid_(grid_of(kernel)), builder_(grid_) {
    for (const Value index : grid_.getIndices()) axes_.push_back(study(kernel, index));
    for (Operation* op = grid_->getNextNode(); op; op = op->getNextNode()) statements_.push_back(op);
    builder_.setInsertionPointAfter(grid_);
    block_ = builder_.make<tile::BlockOp>(builder_.getI32Type(), builder_.getI32Type());
    set_range(block_.getIndex(), 0, std::numeric_limits<int>::max());
    for (const Value extent : grid_.getExtents()) extents_.push_back(positive(builder_(extent).narrow()));
  }

  void launch_one_each() { bind(indices_of(builder_(block_.getIndex()))); }

  void make_persistent() {
    const Influence first_axis(grid_.getIndices()[0], /*through_loads=*/false);
    choose_cluster();
    // A pair's blocks differ in the last bit of their numbers.
    Int paired = builder_.truth(false), pair_bit = builder_.number(0), whole = pair_bit;
    if (cluster_axis_ >= 0) {
      // An odd block is paired with an idle one only where that wastes little.
      constexpr int many = 12;
      whole = extents_[cluster_axis_];
      paired = builder_(
          named((is_multiple(whole, 2) | (whole > many)) & halves_hold_elements() & multicast_pays(), "paired"));
      pair_bit = builder_(named(select(paired, 1, 0), "pair_bit"));
      extents_[cluster_axis_] = positive((whole + pair_bit) >> pair_bit);
    }
    Int total = builder_.number(1);
    for (const Int extent : extents_) total = total * extent;
    const Int worker = builder_(block_.getIndex()) >> pair_bit,
              workers = positive(builder_(block_.getCount()) >> pair_bit);

    auto roles = builder_.make<tile::RolesOp>(1, cluster_axis_ >= 0 ? paired.value : Value());
    roles.getProducer().emplaceBlock();
    builder_.createBlock(&roles.getConsumer());
    Int work;
    // Where the first index decides how long a block takes, a long one and a short one go together.
    zigzag_ = first_axis.steers_fetches && cluster_axis_ < 0 && !has_l2_order() &&
              !grid_.getExtents()[0].getDefiningOp<tile::SmCountOp>();
    if (zigzag_) {
      const Int share = select(total > workers, 2, 1);
      const Int start = open_loop(worker * share, total, workers * share, "pair");
      work = open_loop(start, min(start + share, total), builder_.number(1), "work");
    } else {
      work = open_loop(worker, total, workers, "work");
    }
    SmallVector<Int> indices = indices_of(work);
    Int is_real = builder_.truth(true);
    if (cluster_axis_ >= 0) {
      const Int index = indices[cluster_axis_] * (pair_bit + 1) + (builder_(block_.getIndex()) & pair_bit);
      is_real = builder_(named(index < whole, "is_real"));
      indices[cluster_axis_] = min(index, whole - 1);
    }
    bind(indices);
    for (Operation* statement : statements_) statement->moveBefore(builder_.getInsertionBlock()->getTerminator());
    if (cluster_axis_ >= 0) guard_writes(is_real);
  }

 private:
  Int at_least(Int value, int least) {
    if (value.constant()) return max(value, least);
    const Value promised = builder_.promise(value.value, 1);
    set_range(promised, least, std::numeric_limits<int>::max());
    return builder_(promised);
  }

  // An empty grid is never launched.
  Int positive(Int value) { return at_least(value, 1); }

  Int open_loop(Int begin, Int end, Int step, StringRef name) {
    auto loop = builder_.make<scf::ForOp>(begin.value, end.value, step.value);
    loop->setAttr(blocks_attribute, builder_.getUnitAttr());
    builder_.setInsertionPointToStart(loop.getBody());
    return builder_(named(loop.getInductionVar(), name));
  }

  void choose_cluster() {
    int64_t most = 0;
    for (auto [number, axis] : llvm::enumerate(axes_)) {
      const bool is_single = extents_[number].is(1) || grid_.getIndices()[number].use_empty();
      if (!is_single && axis.multicast_bytes > 0 && axis.multicast_bytes >= most)
        std::tie(most, cluster_axis_) = std::pair(axis.multicast_bytes, number);
    }
    if (cluster_axis_ < 0) return;
    if (!may_repeat_silently(kernel_)) {
      remark(grid_, "blocks do not share loads by multicast, since the kernel has atomics or reads what it writes");
      cluster_axis_ = -1;
      return;
    }
    kernel_->setAttr(cluster_axis_attribute, builder_.getI32IntegerAttr(cluster_axis_));
    for (tile::FetchOp fetch : axes_[cluster_axis_].multicasts) fetch.setMulticast(true);
  }

  // A box that is wholly out of range is slow, since each of its lines reads the tensor's first bytes.
  Int halves_hold_elements() {
    Int all = builder_.truth(true);
    for (const tile::FetchOp fetch : axes_[cluster_axis_].multicasts) {
      const Transfer transfer = Transfer::of(fetch);
      if (transfer.half_box() == transfer.box()) continue;
      const int along = 1 - transfer.layout.unit_axis;
      all = all & (builder_(bounds_of(transfer.tensor, transfer.axes[along]).extent) > (*transfer.half_box())[along]);
    }
    return all;
  }

  // The short trips of small products lose more by keeping two blocks in step than they gain, unless rows lie across
  // cache lines, which doubles the requests. A cluster's blocks are neighbours on the chip all the same.
  Int multicast_pays() {
    constexpr int large = 128 * 128, line_bits = 1024;
    auto is_large = [](tile::MmaOp mma) { return mma.getC().getType().getSize() >= large; };
    Int pays = builder_.truth(llvm::any_of(collect<tile::MmaOp>(kernel_), is_large));
    for (tile::FetchOp fetch : axes_[cluster_axis_].multicasts) {
      const Value row = bounds_of(fetch.getTensor(), tensor_facts(fetch.getTensor()).unit_axis).extent;
      pays = pays | !is_multiple(builder_(row), line_bits / bits_of(fetch.getTile()));
    }
    return pays;
  }

  bool has_l2_order() const { return axes_.size() > 1 && axes_[0].common_bytes > 0 && axes_[1].common_bytes > 0; }

  // Blocks that run at the same time should cover a patch that loads as little as possible: a band of rows is walked
  // column by column.
  SmallVector<Int> indices_of(Int work) {
    SmallVector<Int> indices;
    if (has_l2_order()) {
      constexpr double resident = 128;
      const double best =
          std::sqrt(resident * static_cast<double>(axes_[1].common_bytes) / static_cast<double>(axes_[0].common_bytes));
      const int band =
          std::clamp(1 << std::lround(std::log2(std::max(best, 1.0)) + 0.01), 2, 64) / (cluster_axis_ == 1 ? 2 : 1);
      const Int plane = extents_[0] * extents_[1], in_plane = extents_.size() > 2 ? work % plane : work;
      const Int first = in_plane / extents_[0] / band * band, inside = at_least(in_plane - first * extents_[0], 0);
      const Int height = positive(min(extents_[1] - first, band));
      indices = {inside / height, first + inside % height};
      if (extents_.size() > 2) indices.push_back(work / plane);
      return indices;
    }
    for (auto [axis, extent] : llvm::enumerate(extents_)) {
      const bool is_last = llvm::all_of(llvm::drop_begin(extents_, axis + 1), [](Int later) { return later.is(1); });
      indices.push_back(is_last ? work : work % extent);
      work = is_last ? builder_.number(0) : work / extent;
    }
    if (zigzag_) indices[0] = select(is_multiple(indices[0], 2), extents_[0] - 1 - indices[0] / 2, indices[0] / 2);
    return indices;
  }

  void bind(ArrayRef<Int> indices) {
    for (auto [axis, index, given] : llvm::enumerate(indices, grid_.getIndices())) {
      const Value promised = builder_.promise((given.getType().isInteger(64) ? index.wide() : index).value, 1);
      set_range(promised, 0, std::min<int64_t>(facts_of(given).high, std::numeric_limits<int>::max()));
      given.replaceAllUsesWith(named(promised, Twine("block_") + Twine("xyz"[axis])));
    }
  }

  void guard_writes(Value is_real) {
    llvm::SetVector<Operation*> writers;
    for (const Effect& effect : effects_of(kernel_)) {
      if (effect.writes && is_tensor(effect.root)) writers.insert(statement_of(effect.op));
    }
    for (Operation* writer : writers) {
      Operation* feeder = feeder_of(writer);
      auto guard = Builder(writer).make<scf::IfOp>(is_real, /*withElseRegion=*/false);
      if (feeder) feeder->moveBefore(guard.thenYield());
      writer->moveBefore(guard.thenYield());
    }
  }

  tile::KernelOp kernel_;
  tile::GridOp grid_;
  Builder builder_;
  tile::BlockOp block_;
  SmallVector<Axis> axes_;
  SmallVector<Operation*> statements_;
  SmallVector<Int> extents_;
  int cluster_axis_ = -1;
  bool zigzag_ = false;
};

}  // namespace

void place_blocks(tile::KernelOp kernel) {
  Placement placement(kernel);
  if (has_handed_rings(kernel)) {
    placement.make_persistent();
  } else {
    placement.launch_one_each();
  }
}

}  // namespace kiln::compiler

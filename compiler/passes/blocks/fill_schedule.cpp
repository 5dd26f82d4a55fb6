// Decides what the caller left open in the schedule, from which loads the blocks have in common and what steers them.
// Needs: rings formed. Guarantees: the schedule names a cluster and a dispatch that the kernel can have, and a band if
// blocks share operands along two axes. Each fetch that a cluster shares names the axis.
#include <fmt/format.h>

#include <cmath>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/influence.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/loads.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;
using Dispatch = Schedule::Dispatch;

namespace {

int64_t bytes_of(Value tile) { return cast<tile::BufferType>(tile.getType()).getSize() * bits_of(tile) / 8; }

// One of the grid's.
struct Axis {
  Axis(tile::KernelOp kernel, Value index) {
    const Influence influence(index);
    steers_fetches = influence.steers_fetches;
    kernel.walk([&](Operation* op) {
      if (influence.ops.contains(op) || !op->getParentOfType<scf::ForOp>()) return;
      if (auto load = dyn_cast<tile::LoadOp>(op); load && is_tensor(load.getMemory()) && statement_of(op) != op)
        common_bytes += llvm::product_of(cast<tile::ParallelOp>(statement_of(op)).getShape()) * bits_of(load) / 8;
      auto fetch = dyn_cast<tile::FetchOp>(op);
      if (!fetch) return;
      common_bytes += bytes_of(fetch.getTile());
      if (!steers_fetches && fetch.getEngine() == tile::Engine::tma) common.push_back(fetch);
    });
  }

  // Those that so many blocks along it could load together, and that no other axis has taken.
  SmallVector<tile::FetchOp> shared_by(int blocks) const {
    return llvm::filter_to_vector(
        common, [&](tile::FetchOp fetch) { return !fetch.getMulticast() && Transfer::of(fetch).shared_box(blocks); });
  }

  bool steers_fetches = false;
  int64_t common_bytes = 0;  // that a trip loads alike in all blocks along it
  SmallVector<tile::FetchOp> common;
};

// Where a cluster lacks some of the author's blocks, the others repeat one without writing. That must be invisible.
bool may_repeat_silently(tile::KernelOp kernel) {
  if (holds_atomics(kernel) || holds<tile::PrintOp, tile::AssertOp, tile::InlineOp, scf::WhileOp>(kernel)) return false;
  const Effects effects = effects_of(kernel);
  DenseSet<Value> written;
  for (const Effect& effect : effects) {
    if (effect.writes && is_tensor(effect.root)) written.insert(effect.root);
  }
  DenseSet<Operation*> skipped;  // as a whole, with their reads
  for (Operation* writer : tensor_writers_in(kernel)) {
    skipped.insert(writer);
    if (Operation* feeder = feeder_of(writer)) skipped.insert(feeder);
  }
  // A load that was taken out of a skipped statement runs, but to no effect.
  auto feeds_only_skipped = [&](Operation* statement) {
    return llvm::all_of(writes_of(statement), [&](const Effect& held) {
      return is_fragment(held.root) && llvm::all_of(users_of(held.root), [&](Operation* user) {
               return statement_of(user) == statement || skipped.contains(statement_of(user));
             });
    });
  };
  return llvm::none_of(effects, [&](const Effect& effect) {
    if (!effect.writes) {
      Operation* statement = statement_of(effect.op);
      return !skipped.contains(statement) && !(isa<tile::ParallelOp>(statement) && feeds_only_skipped(statement)) &&
             llvm::any_of(written, [&](Value root) { return may_alias(root, effect.root); });
    }
    return is_tensor(effect.root) && isa<tile::StoreOp>(effect.op) &&
           llvm::any_of(effects_of(statement_of(effect.op)),
                        [](const Effect& beside) { return beside.writes && !is_tensor(beside.root); });
  });
}

class Planner {
 public:
  explicit Planner(tile::KernelOp kernel) : kernel_(kernel), grid_(grid_of(kernel)), schedule_(schedule_of(kernel)) {
    for (const Value index : grid_.getIndices()) axes_.emplace_back(kernel, index);
  }

  void fill() {
    const bool has_roles = has_handed_rings(kernel_);
    if (!has_roles || schedule_.merge_in_cluster ||
        (schedule_.dispatch == Dispatch::automatic && !deals_its_own_work() && data_decides_length()))
      schedule_.dispatch = Dispatch::first_free;
    if (schedule_.cluster == Schedule().cluster && schedule_.dispatch < Dispatch::first_free && fills_an_sm())
      choose_pairs();
    form_cluster();
    if (schedule_.band == 0 && axes_.size() > 1 && axes_[0].common_bytes > 0 && axes_[1].common_bytes > 0)
      choose_band();
    if (schedule_.dispatch == Dispatch::automatic) {
      const bool lengths_differ = axes_[0].steers_fetches && !deals_its_own_work();
      const bool is_free = schedule_.cluster_size() == 1 && schedule_.band == 0 && schedule_.splits < 2;
      schedule_.dispatch = lengths_differ && is_free ? Dispatch::long_with_short : Dispatch::in_turn;
    }
    schedule_.warm_trips = has_roles ? schedule_.warm_trips.value_or(0) : 0;
    set_schedule(kernel_, schedule_);
  }

 private:
  // A grid that is sized by the SMs is the author's own persistent one.
  bool deals_its_own_work() {
    return llvm::any_of(collect<tile::SmCountOp>(kernel_),
                        [&](tile::SmCountOp count) { return Influence(count.getResult()).ops.contains(grid_); });
  }

  // Whether something that a block loads for itself decides how much it fetches. It does not if it can only cut short
  // loops whose length follows from the first index, as a sequence's end does in causal attention.
  bool data_decides_length() {
    SmallVector<Value> loaded;
    for (Operation* op : Influence(grid_.getIndices()).ops) {
      if (isa<tile::LoadOp>(op)) loaded.push_back(op->getResult(0));
    }
    const Influence data(loaded), place(grid_.getIndices()[0]);
    SmallVector<Value> cut;
    for (auto least : collect<arith::MinSIOp>(kernel_)) {
      auto is_own = [&](Value side) {
        return place.ops.contains(side.getDefiningOp()) && !data.ops.contains(side.getDefiningOp()) &&
               !llvm::is_contained(loaded, side);
      };
      if (data.ops.contains(least) && llvm::any_of(least->getOperands(), is_own)) cut.push_back(least);
    }
    const Influence only_cut(cut);
    auto is_cut = [&](scf::ForOp loop) { return only_cut.ops.contains(loop) && !loads_in(loop).empty(); };
    return data.steers_fetches && llvm::none_of(collect<scf::ForOp>(kernel_), is_cut);
  }

  // Clusters of blocks that could share an SM are packed onto few SMs.
  bool fills_an_sm() {
    constexpr int large = 128 * 128;
    return 2 * plan_shared(kernel_).bytes > target_of(kernel_).shared_per_block ||
           llvm::any_of(collect<tile::MmaOp>(kernel_),
                        [](tile::MmaOp mma) { return mma.getC().getType().getSize() >= large; });
  }

  // Along the axis on which two blocks have most in common.
  void choose_pairs() {
    int64_t most = 1;
    for (auto [number, axis] : llvm::enumerate(axes_)) {
      int64_t bytes = 0;
      for (tile::FetchOp fetch : axis.shared_by(2)) bytes += bytes_of(fetch.getTile());
      if (bytes < most || getConstantIntValue(grid_.getExtents()[number]) == 1 ||
          grid_.getIndices()[number].use_empty())
        continue;
      most = bytes;
      schedule_.cluster = {};
      schedule_.cluster.at(number) = 2;
      is_optional_ = true;
    }
  }

  void form_cluster() {
    if (schedule_.cluster_size() > 1 && !may_repeat_silently(kernel_)) {
      remark(grid_, "blocks do not share loads by multicast, since the kernel has atomics or reads what it writes",
             "store the results, and combine them in a second kernel");
      schedule_.cluster = {};
    }
    for (auto [axis, blocks] : llvm::enumerate(schedule_.cluster)) {
      const auto fetches =
          blocks > 1 && axis < axes_.size() ? axes_[axis].shared_by(blocks) : SmallVector<tile::FetchOp>();
      for (tile::FetchOp fetch : fetches) fetch.setMulticast(axis);
      if (blocks > 1 && fetches.empty())
        remark(grid_, fmt::format("{} blocks along axis {} have no TMA copy that they could share", blocks, axis),
               "leave that axis of the cluster at 1");
      if (fetches.empty()) blocks = 1;
    }
    if (is_optional_ && schedule_.cluster_size() > 1)
      kernel_->setAttr(optional_pairs_attribute, UnitAttr::get(kernel_.getContext()));
  }

  // Blocks that run at the same time should cover a patch that loads as little as possible.
  void choose_band() {
    constexpr double resident = 128;
    const double best =
        std::sqrt(resident * static_cast<double>(axes_[1].common_bytes) / static_cast<double>(axes_[0].common_bytes));
    schedule_.band = std::clamp(1 << std::lround(std::log2(std::max(best, 1.0)) + 0.01), 2, 64);
  }

  tile::KernelOp kernel_;
  tile::GridOp grid_;
  Schedule schedule_;
  SmallVector<Axis> axes_;
  bool is_optional_ = false;
};

}  // namespace

void fill_schedule(tile::KernelOp kernel) { Planner(kernel).fill(); }

}  // namespace kiln::compiler

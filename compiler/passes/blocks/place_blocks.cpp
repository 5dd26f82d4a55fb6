// Maps the author's blocks, and their parts, onto the hardware's, as the schedule says. A cluster takes one piece of
// work at a time: a patch of the grid with one block for each of its own, or one part of each of those.
// Needs: the schedule filled in. Guarantees: the grid's indices are unused and no `tile.part` is left. The statements
// of a kernel with handed rings stand in the consumer of a `tile.roles`.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/facts.h"
#include "compiler/analysis/influence.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;
using Dispatch = Schedule::Dispatch;

namespace {

constexpr int largest = std::numeric_limits<int>::max();

Int at_least(Int value, int least) {
  if (value.constant()) return max(value, least);
  const Value promised = value.builder->promise(value.value, 1);
  set_range(promised, least, largest);
  return (*value.builder)(promised);
}

// Divides numbers from 0 on by one that all blocks have in common. The GPU takes some 100 cycles for a division, which
// a persistent block would spend again between any two of the author's.
struct Divisor {
  Divisor() = default;
  Divisor(Int given, bool is_reused, const Twine& name) : value(given) {
    if (is_reused && !value.constant())
      reciprocal = named(value.builder->make<tile::ReciprocalOp>(value.value.getType(), value.value), "by_" + name);
  }

  // The quotient and the remainder.
  std::pair<Int, Int> divide(Int number, const Twine& name) const {
    Builder& builder = *number.builder;
    if (!reciprocal) return {builder(named(number / value, name)), number % value};
    const Int quotient = at_least(
        builder(named(builder.make<tile::QuotientByOp>(builder.getI32Type(), number, value, reciprocal), name)), 0);
    return {quotient, at_least(number - quotient * value, 0)};
  }

  Int value;
  Value reciprocal;
};

class Placement {
 public:
  explicit Placement(tile::KernelOp kernel)
      : kernel_(kernel), grid_(grid_of(kernel)), schedule_(schedule_of(kernel)), builder_(grid_) {
    for (Operation* op = grid_->getNextNode(); op; op = op->getNextNode()) statements_.push_back(op);
    builder_.setInsertionPointAfter(grid_);
  }

  void place() {
    auto block = builder_.make<tile::BlockOp>(builder_.getI32Type(), builder_.getI32Type());
    set_range(block.getIndex(), 0, largest);
    const Int shares = form_clusters(builder_(block.getIndex()));
    const Int worker = builder_(block.getIndex()) >> cluster_bits_;
    if (schedule_.dispatch != Dispatch::first_free) name(worker, "worker");
    const Int workers = name(positive(builder_(block.getCount()) >> cluster_bits_), "workers");
    count_work(worker, workers);
    prepare_divisors();
    if (has_bands()) mark_single_readers();

    const bool has_roles = has_handed_rings(kernel_);
    if (has_roles) {
      auto roles = builder_.make<tile::RolesOp>(/*warps=*/1, shares.value, IntegerAttr());
      roles.getProducer().emplaceBlock();
      builder_.createBlock(&roles.getConsumer());
    }
    const Int is_real = bind(indices_of(patch_of(take_work(worker, workers))));
    if (has_roles) {
      for (Operation* statement : statements_) statement->moveBefore(builder_.getBlock(), builder_.getInsertionPoint());
    }
    for (tile::PartOp part : collect<tile::PartOp>(kernel_)) part.erase();
    if (shares.value) guard_writes(is_real);
  }

 private:
  // An empty grid is never launched.
  Int positive(Int value) { return at_least(value, 1); }
  Int name(Int value, const Twine& text) { return builder_(named(value, text)); }
  static std::string along(StringRef what, size_t axis) { return (what + "_" + Twine("xyz"[axis])).str(); }

  // Finds this block's place in its cluster, and the grid of patches. Gives whether loads are shared, if they may be.
  Int form_clusters(Int block) {
    for (const Value extent : grid_.getExtents())
      extents_.push_back(name(positive(builder_(extent).narrow()), along("blocks", extents_.size())));
    const Int shares = schedule_.cluster_size() == 1                ? Int()
                       : kernel_->hasAttr(optional_pairs_attribute) ? name(pairs_pay(), "paired")
                                                                    : builder_.truth(true);
    cluster_bits_ = builder_.number(schedule_.merge_in_cluster ? llvm::Log2_32(schedule_.splits) : 0);
    for (auto [axis, extent] : llvm::enumerate(extents_)) {
      const int side = std::max(schedule_.cluster.at(axis), 1), log = static_cast<int>(llvm::Log2_32(side));
      const Int bits = side > 1 ? name(select(shares, log, 0), "pair_bit") : builder_.number(0);
      const Int mask = side == 2 ? bits : builder_.number(side - 1);
      sides_.push_back(mask + 1);
      places_.push_back((block >> cluster_bits_) & mask);
      patches_.push_back(side > 1 ? name(positive((extent + mask) >> bits), along("patches", axis)) : extent);
      cluster_bits_ = cluster_bits_ + bits;
    }
    rank_ = block & ((builder_.number(1) << cluster_bits_) - 1);
    return shares;
  }

  Int pairs_pay() {
    constexpr int many = 12, large = 128 * 128, line_bits = 1024;
    const Int extent = extents_[llvm::find(schedule_.cluster, 2) - schedule_.cluster.begin()];
    // An odd block is paired with an idle one only where that wastes little. The launcher has no parts for idle ones.
    Int possible = is_multiple(extent, 2) | (schedule_.splits > 1 ? builder_.truth(false) : extent > many);
    // The short trips of small products lose more by keeping two blocks in step than they gain, unless rows lie across
    // cache lines, which doubles the requests. A cluster's blocks are neighbours on the chip all the same.
    auto is_large = [](tile::MmaOp mma) { return mma.getC().getType().getSize() >= large; };
    Int pays = builder_.truth(llvm::any_of(collect<tile::MmaOp>(kernel_), is_large));
    for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel_)) {
      if (!fetch.getMulticast()) continue;
      const Transfer transfer = Transfer::of(fetch);
      const Value row = bounds_of(transfer.tensor, tensor_facts(transfer.tensor).unit_axis).extent;
      pays = pays | !is_multiple(builder_(row), line_bits / bits_of(fetch.getTile()));
      // A box that is wholly out of range is slow, since each of its lines reads the tensor's first bytes.
      const SmallVector<int> half = *transfer.shared_box(2);
      if (const int along = 1 - transfer.layout.unit_axis; half != transfer.box())
        possible = possible & (builder_(bounds_of(transfer.tensor, transfer.axes[along]).extent) > half[along]);
    }
    return possible & pays;
  }

  void count_work(Int worker, Int workers) {
    total_ = builder_.number(1);
    for (const Int extent : patches_) total_ = total_ * extent;
    name(total_, "patches");
    if (schedule_.splits < 2 || schedule_.merge_in_cluster) return;
    split_ = builder_.make<tile::SplitOp>(SmallVector<Type>(3, builder_.getI32Type()));
    const Int rounded_up = builder_(split_.getWhole()) + ((builder_.number(1) << cluster_bits_) - 1);
    whole_ = name(at_least(min(rounded_up >> cluster_bits_, total_), 0), "whole");
    tail_ = name(at_least(total_ - whole_, 0), "tail");
    total_ = name(whole_ + tail_ * split_.getParts(), "pieces");
    if (schedule_.dispatch == Dispatch::first_free) return;
    // Work is dealt in turn. Short last parts go only to those whom the last round of the deal has left out.
    const Int dealt = at_least(total_ - select(builder_(split_.getLength()) > 0, tail_, 0), 0), busy = dealt % workers;
    rounds_ = name(dealt / workers, "rounds");
    helpers_ = name(positive(workers - busy), "helpers");
    const Int left = max(total_ - rounds_ * workers - worker, 0);
    turns_ = name(rounds_ + select(worker < busy, 1, (left + helpers_ - 1) / helpers_), "turns");
  }

  bool has_bands() const { return schedule_.band > 0 && patches_.size() > 1; }
  int band() const { return std::max(schedule_.band / std::max(schedule_.cluster[1], 1), 1); }

  void prepare_divisors() {
    const bool is_reused = schedule_.dispatch != Dispatch::first_free;
    for (auto [axis, extent] : llvm::enumerate(patches_))
      by_patches_.emplace_back(extent, is_reused, along(sides_[axis].is(1) ? "blocks" : "patches", axis));
    if (split_) by_tail_ = {max(tail_, 1), is_reused, "tail"};
    if (has_bands())
      by_last_band_ = {name(positive((patches_[1] - 1) % band() + 1), "last_band"), is_reused, "last_band"};
  }

  // The blocks along an axis all load an operand that its index has no part in. They may be a single cluster.
  void mark_single_readers() {
    const auto influences = llvm::map_to_vector(grid_.getIndices(), [](Value index) { return Influence(index); });
    for (tile::FetchOp fetch : collect<tile::FetchOp>(kernel_)) {
      auto is_common = [&](size_t axis) { return !influences[axis].ops.contains(fetch); };
      if (fetch.getEngine() != tile::Engine::tma || is_common(0) == is_common(1)) continue;
      Int once = builder_.truth(true);
      for (auto [axis, count] : llvm::enumerate(patches_)) once = is_common(axis) ? once & equal(count, 1) : once;
      if (!once.is(0)) fetch.getOnceMutable().assign(name(once, name_of(fetch.getTensor()) + "_once"));
    }
  }

  Int open_loop(Int begin, Int end, Int step, StringRef index) {
    auto loop = builder_.make<scf::ForOp>(begin.value, end.value, step.value);
    loop->setAttr(blocks_attribute, builder_.getUnitAttr());
    builder_.setInsertionPointToStart(loop.getBody());
    return name(builder_(loop.getInductionVar()), index);
  }

  // Opens the loop over a cluster's work, and gives the number of one piece.
  Int take_work(Int worker, Int workers) {
    const Int one = builder_.number(1);
    if (schedule_.dispatch == Dispatch::first_free) return worker;
    if (split_) {
      const Int turn = open_loop(builder_.number(0), turns_, one, "turn");
      return name(at_least(worker + min(turn, rounds_) * workers + max(turn - rounds_, 0) * helpers_, 0), "work");
    }
    if (schedule_.dispatch == Dispatch::back_and_forth) {
      const Int turn = open_loop(worker, total_, workers, "turn");
      const Int is_forward = is_multiple(total_ / workers - turn / workers, 2);  // as a last round that is not full is
      return name(at_least(select(is_forward, turn, turn - worker + (workers - 1 - worker)), 0), "work");
    }
    if (schedule_.dispatch != Dispatch::long_with_short) return open_loop(worker, total_, workers, "work");
    const Int share = select(total_ > workers, 2, 1);
    const Int start = open_loop(worker * share, total_, workers * share, "pair");
    return open_loop(start, min(start + share, total_), one, "work");
  }

  // The whole patches come first, then the first parts of the others, then their second parts.
  Int patch_of(Int work) {
    const SmallVector<tile::PartOp> parts = collect<tile::PartOp>(kernel_);
    if (parts.empty()) return work;
    const Int zero = builder_.number(0);
    if (!split_) {
      parts[0]->replaceAllUsesWith(ValueRange{rank_, builder_.number(schedule_.splits), zero, zero});
      return work;
    }
    const Int is_part = name(work >= whole_, "is_part");
    const auto [part, among_tail] = by_tail_.divide(max(work - whole_, 0), "part");
    parts[0]->replaceAllUsesWith(ValueRange{part, name(select(is_part, split_.getParts(), 1), "parts"),
                                            select(is_part, split_.getLength(), 0),
                                            name((among_tail << cluster_bits_) + rank_, "slot")});
    return at_least(select(is_part, whole_ + among_tail, work), 0);
  }

  SmallVector<Int> indices_of(Int patch) {
    SmallVector<Int> indices;
    for (const size_t axis : llvm::seq(patches_.size())) {
      const bool is_last = llvm::all_of(llvm::drop_begin(patches_, axis + 1), [](Int later) { return later.is(1); });
      std::tie(patch, indices.emplace_back()) = is_last ? std::pair(builder_.number(0), patch)
                                                        : by_patches_[axis].divide(patch, axis == 0 ? "line" : "plane");
    }
    if (has_bands()) {
      auto moved = builder_.make<tile::InBandsOp>(SmallVector<Type>(2, builder_.getI32Type()), indices[0], indices[1],
                                                  patches_[0], patches_[1], by_last_band_.value,
                                                  by_last_band_.reciprocal, band());
      for (const int axis : {0, 1}) indices[axis] = at_least(builder_(moved.getResult(axis)), 0);
      return indices;
    }
    if (schedule_.dispatch == Dispatch::long_with_short)
      indices[0] = select(is_multiple(indices[0], 2), patches_[0] - 1 - indices[0] / 2, indices[0] / 2);
    return indices;
  }

  // A block beyond the grid's edge repeats the last. Gives whether this one is inside.
  Int bind(ArrayRef<Int> patch) {
    Int is_real = builder_.truth(true);
    for (auto [axis, start, given] : llvm::enumerate(patch, grid_.getIndices())) {
      Int index = start * sides_[axis] + places_[axis];
      if (!sides_[axis].is(1)) {
        fall_back_on(index, along("wanted", axis));
        is_real = is_real & (index < extents_[axis]);
        index = min(index, extents_[axis] - 1);
      }
      const Value promised = builder_.promise((given.getType().isInteger(64) ? index.wide() : index).value, 1);
      set_range(promised, 0, std::min<int64_t>(facts_of(given).high, largest));
      given.replaceAllUsesWith(named(promised, along("block", axis)));
    }
    return builder_(fall_back_on(is_real, "is_real"));
  }

  void guard_writes(Value is_real) {
    for (Operation* writer : tensor_writers_in(kernel_)) {
      Operation* feeder = feeder_of(writer);
      auto guard = Builder(writer).make<scf::IfOp>(is_real, /*withElseRegion=*/false);
      if (feeder) feeder->moveBefore(guard.thenYield());
      writer->moveBefore(guard.thenYield());
    }
  }

  tile::KernelOp kernel_;
  tile::GridOp grid_;
  Schedule schedule_;
  Builder builder_;
  SmallVector<Operation*> statements_;
  // For each of the grid's axes: its blocks, its patches, a patch's blocks, and which of those this one is.
  SmallVector<Int> extents_, patches_, sides_, places_;
  Int cluster_bits_, rank_;  // the last bits of a block's number are its rank
  Int total_;                // pieces of work
  tile::SplitOp split_;
  Int whole_, tail_;  // patches
  Int rounds_, helpers_, turns_;
  SmallVector<Divisor> by_patches_;
  Divisor by_tail_, by_last_band_;
};

}  // namespace

void place_blocks(tile::KernelOp kernel) { Placement(kernel).place(); }

}  // namespace kiln::compiler

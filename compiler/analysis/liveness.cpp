#include "compiler/analysis/liveness.h"

#include <mlir/Interfaces/LoopLikeInterface.h>

#include <map>

#include "compiler/analysis/effects.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Ends included, in the order of the program's text.
struct Interval {
  int first = std::numeric_limits<int>::max(), last = -1;

  void add(const Interval& other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
  bool meets(const Interval& other) const { return first <= other.last && other.first <= last; }
};

constexpr Interval always{0, std::numeric_limits<int>::max() - 1};

class Lifetimes {
 public:
  explicit Lifetimes(tile::KernelOp kernel) { number(kernel); }

  // A use inside a loop that the tile outlives keeps it live through the loop.
  Interval of(tile::AllocOp alloc) const {
    Interval interval;
    for (Operation* user : users_of(alloc)) {
      if (isa<tile::RingOp>(user)) continue;
      Operation* widest = statement_of(user);
      for (Operation* outer = widest; !outer->isAncestor(alloc); outer = outer->getParentOp()) {
        if (isa<LoopLikeOpInterface>(outer) && !outer->hasAttr(blocks_attribute)) widest = outer;
      }
      interval.add(spans_.lookup(widest));
    }
    return interval;
  }

 private:
  void number(Operation* op) {
    const int first = next_++;
    for (Region& region : op->getRegions()) {
      for (Operation& inner : region.getOps()) number(&inner);
    }
    spans_[op] = {first, next_ - 1};
  }

  DenseMap<Operation*, Interval> spans_;
  int next_ = 0;
};

// A TMA store may read its tile until the end, and a producer may write its own from the start. In a persistent block
// both run on into the next of the author's.
Interval life_of(tile::AllocOp alloc, const Lifetimes& lifetimes) {
  const Schedule schedule = schedule_of(alloc);
  const bool is_persistent = schedule.dispatch != Schedule::Dispatch::first_free;
  const auto receives = [](Operation* user) {
    auto merge = dyn_cast<tile::ClusterMergeOp>(user);
    return merge && merge.getSent();
  };
  if (alloc->hasAttr(handed_back_attribute) || llvm::any_of(alloc->getUsers(), receives)) return always;
  if (llvm::any_of(alloc->getUsers(), llvm::IsaPred<tile::FlushOp>))
    return is_persistent || schedule.merge_in_cluster ? always : Interval{lifetimes.of(alloc).first, always.last};
  if (alloc->hasAttr(alternates_attribute)) return always;  // no barrier follows its reads
  tile::RingOp ring = ring_of(alloc);
  if (!ring || !ring.getHanded()) return lifetimes.of(alloc);
  return is_persistent ? always : Interval{0, lifetimes.of(alloc).last};
}

}  // namespace

int64_t shared_bytes_of(Value tile) {
  tile::RingOp ring = ring_of(tile);
  return int64_t{shared_layout_of(tile).bytes()} * (ring ? ring.getStages() : 1);
}

SharedPlan plan_shared(tile::KernelOp kernel) {
  struct Piece {
    Operation* op;
    Interval life;
    int64_t bytes, alignment, offset = 0;
  };
  const Lifetimes lifetimes(kernel);
  SmallVector<Piece> pieces;
  kernel.walk([&](Operation* op) {
    constexpr int barrier_bytes = 8;
    if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && is_shared(alloc) && !alloc->use_empty()) {
      pieces.push_back({op, life_of(alloc, lifetimes), shared_bytes_of(alloc), shared_layout_of(alloc).alignment()});
    } else if (auto ring = dyn_cast<tile::RingOp>(op); ring && ring.getHanded()) {
      pieces.push_back({op, always, 2 * barrier_bytes * ring.getStages(), barrier_bytes});
    }
  });
  SmallVector<Piece*> order(llvm::make_pointer_range(pieces));
  llvm::sort(order, [](const Piece* a, const Piece* b) {
    return std::tuple(b->alignment, b->bytes, a) < std::tuple(a->alignment, a->bytes, b);
  });

  SharedPlan plan;
  // For each span of bytes that was handed out: when it is taken, as disjoint intervals by their ends.
  std::map<std::pair<int64_t, int64_t>, std::map<int, Interval>> placed;
  for (Piece* piece : order) {
    for (const auto& [span, taken] : placed) {
      const auto next = taken.lower_bound(piece->life.first);
      if (next == taken.end() || !next->second.meets(piece->life)) continue;
      if (piece->offset + piece->bytes <= span.first) break;
      piece->offset = std::max<int64_t>(piece->offset, llvm::alignTo(span.second, piece->alignment));
    }
    placed[{piece->offset, piece->offset + piece->bytes}].emplace(piece->life.last, piece->life);
    plan.bytes = std::max(plan.bytes, piece->offset + piece->bytes);
  }
  if (schedule_of(kernel).dispatch == Schedule::Dispatch::by_ticket)
    plan.bytes = llvm::alignTo(plan.bytes, 8) + ticket_bytes;
  for (const Piece& piece : pieces) plan.offsets[piece.op] = static_cast<int>(piece.offset);
  return plan;
}

int fragment_registers(tile::KernelOp kernel, Value except) {
  const Lifetimes lifetimes(kernel);
  std::map<int, int> changes;
  kernel.walk([&](tile::AllocOp alloc) {
    if (!layout_of(alloc.getOperation()) || alloc->use_empty() || alloc.getResult() == except) return;
    const Interval life = lifetimes.of(alloc);
    const int words = (layout_of(alloc.getOperation())->registers() * bits_of(alloc) + 31) / 32;
    changes[life.first] += words;
    changes[std::max(life.first, life.last) + 1] -= words;
  });
  int live = 0, most = 0;
  for (auto [place, change] : changes) most = std::max(most, live += change);
  return most;
}

int spare_registers(tile::RolesOp roles, Value except) {
  constexpr int for_addresses = 40;
  return static_cast<int>(roles.getRegisters()) - for_addresses - fragment_registers(kernel_of(roles), except);
}

}  // namespace kiln::compiler

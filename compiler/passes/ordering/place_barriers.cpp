// Places the barriers and proxy fences that make the threads' accesses take effect in the program's order.
// Needs: shared memory allocated. Guarantees: a barrier lies between any two statements of the author's threads whose
// accesses to shared or global memory conflict. Handed rings order the producer's.
//
// Each statement is summarised once, from the inside out, so the cost is linear however deep loops nest.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/loads.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// A tensor, or bytes of shared memory. Tiles that take turns in the same bytes make one place.
struct Place {
  Value tensor;
  int64_t begin = 0, end = 0;
  bool is_async = false;  // wgmma or a TMA store uses it

  bool operator==(const Place&) const = default;
};

struct Touch {
  Place place;
  bool writes = false;
  bool by_first_thread = false;
  bool orders_all = false;  // an ordering atomic, which stands for every tensor that is written
  bool by_tma = false;
  bool adds = false;  // by TMA, in any order with others that do

  bool operator==(const Touch&) const = default;
};
using Touches = SmallVector<Touch>;

void add(Touches& into, ArrayRef<Touch> more) {
  for (const Touch& touch : more) {
    if (!llvm::is_contained(into, touch)) into.push_back(touch);
  }
}

bool overlap(const Place& a, const Place& b) {
  return a.tensor && b.tensor ? may_alias(a.tensor, b.tensor) : a.begin < b.end && b.begin < a.end;
}

bool clash(ArrayRef<Touch> earlier, ArrayRef<Touch> later) {
  return llvm::any_of(earlier, [&](const Touch& a) {
    return llvm::any_of(later, [&](const Touch& b) {
      if ((a.by_first_thread && b.by_first_thread) || (a.adds && b.adds)) return false;
      if ((a.orders_all || b.orders_all) && a.place.tensor && b.place.tensor) return true;
      return (a.writes || b.writes) && overlap(a.place, b.place);
    });
  });
}

struct Summary {
  Touches exposed;   // may happen before any barrier
  Touches trailing;  // may happen after the last
  Touches all;
  Touches undrained;  // may happen before any draining barrier
  Touches in_flight;  // TMA stores that may still run at the end; only a draining barrier ends them
  SmallVector<tile::BarrierOp> first_barriers;
  bool always_meets = false, always_drains = false;
};

class Barriers {
 public:
  explicit Barriers(tile::KernelOp kernel) {
    llvm::SetVector<Value> flushed;
    for (const Effect& effect : effects_of(kernel)) {
      if (effect.writes && is_tensor(effect.root)) written_.insert(effect.root);
      auto [known, is_new] = places_.try_emplace(effect.root);
      if (is_new) known->second = place_of(effect.root);
      known->second.is_async |= isa<tile::FlushOp, tile::MmaOp>(effect.op);
      if (isa<tile::FlushOp>(effect.op) && is_tensor(effect.root)) flushed.insert(effect.root);
    }
    mixes_proxies_ = llvm::any_of(flushed, has_plain_access);
  }

  Summary of_block(Block& block) {
    return of_sequence(llvm::to_vector(llvm::make_pointer_range(block)), /*repeats=*/false, false);
  }

 private:
  struct Step {
    Operation* op;
    Summary summary;
  };

  static Place place_of(Value root) {
    if (is_tensor(root)) return {root};
    if (!is_shared(root)) return {};
    const int64_t begin = root.getDefiningOp()->getAttrOfType<IntegerAttr>(offset_attribute).getInt();
    return {nullptr, begin, begin + shared_bytes_of(root)};
  }

  bool matters(Value root) const {
    if (!is_tensor(root)) return is_shared(root);
    auto declared = root.getDefiningOp<tile::TensorOp>();
    // Other blocks may write a tensor that this one only reads, and publish that by an atomic.
    return !declared ? !written_.empty()
                     : declared.getKind() != tile::TensorKind::input && declared.getKind() != tile::TensorKind::table;
  }

  Summary of_statement(Operation* op) const {
    Summary summary;
    if (auto barrier = dyn_cast<tile::BarrierOp>(op))
      return {.first_barriers = {barrier}, .always_meets = true, .always_drains = barrier.getDrain()};
    // The stores that fill a slot through registers count from the wait for that slot.
    const bool ends_stores =
        isa<tile::WaitOp>(op) && op->getOperand(0).getDefiningOp<tile::RingOp>().getThroughRegisters();
    if ((isa<tile::WaitOp, tile::ReleaseOp>(op) && !ends_stores) || op->hasAttr(settled_attribute)) return summary;
    auto loop = dyn_cast<tile::ParallelOp>(op);
    const bool single = loop && llvm::product_of(loop.getShape()) == 1 && !loop.getLayout();
    auto flush = dyn_cast<tile::FlushOp>(op);
    const std::optional<Load> load = Load::of(op);
    // A flush that is fed by an update in place stores each piece after its own team has read it.
    const Effects flushed = feeder_of(op->getNextNode()) ? writes_of(op->getNextNode()) : Effects();
    for (const Effect& effect : effects_of(op)) {
      if (!isa<tile::TensorType, tile::BufferType>(effect.root.getType()) || !matters(effect.root)) continue;
      const Touch touch{
          places_.at(effect.root),       effect.writes,    single,
          is_ordering_atomic(effect.op), flush != nullptr, flush && flush.getAdds() && is_tensor(effect.root)};
      if (touch.by_tma && !touch.place.tensor) {
        add(summary.exposed, touch);  // each team has its own part of the staging tile, and nothing takes it over
        continue;
      }
      if (effect.root.getDefiningOp()->hasAttr(alternates_attribute)) {
        // Only its reads wait, for the writes of the same flip. Scans and sorts see to that themselves.
        if (loop) add(effect.writes ? summary.trailing : summary.exposed, touch);
        continue;
      }
      // A wait stands for the end of what it waits for, which was checked when it began.
      if (!isa<tile::CopyWaitOp, tile::MmaWaitOp, tile::WaitOp>(op)) add(summary.exposed, touch);
      const bool ends_later = load && effect.writes && (load->engine() == tile::Engine::async || ring_of(effect.root));
      const bool flush_follows = touch.place.tensor && writes(flushed, effect.root);
      if (!ends_later && !flush_follows) add(touch.by_tma ? summary.in_flight : summary.trailing, touch);
    }
    summary.all = summary.undrained = summary.exposed;
    return summary;
  }

  Summary of(Operation* op) {
    if (auto roles = dyn_cast<tile::RolesOp>(op)) return of_block(roles.getConsumer().front());
    if (op->getNumRegions() == 0 || isa<tile::ParallelOp>(op)) return of_statement(op);
    if (isa<LoopLikeOpInterface>(op)) {
      SmallVector<Operation*> body;
      for (Region& region : op->getRegions()) llvm::append_range(body, llvm::make_pointer_range(region.front()));
      auto touches_memory = [](Operation* statement) {
        return llvm::any_of(effects_of(statement), [](const Effect& effect) {
          return is_shared(effect.root) || (is_tensor(effect.root) && !is_read_only(effect.root));
        });
      };
      auto is_whole = [](Operation* statement) {
        return isa<tile::ParallelOp>(statement) || statement->hasAttr(tile::chunks_attribute);
      };
      const auto statements = llvm::filter_to_vector(body, touches_memory);
      // Chunks need no order, unless passes have put shared tiles of their own among them.
      auto is_own = [&](const Effect& effect) {
        return is_shared(effect.root) && op->isAncestor(effect.root.getDefiningOp());
      };
      const bool is_one = op->hasAttr(tile::chunks_attribute) && statements.size() == 1 && is_whole(statements[0]) &&
                          llvm::none_of(effects_of(op), is_own);
      Summary summary = of_sequence(body, /*repeats=*/!is_one, op->hasAttr(blocks_attribute));
      summary.always_meets = summary.always_drains = false;
      if (isa<scf::WhileOp>(op)) {
        // It is left after its test.
        for (const Touch& touch : summary.all) add(touch.by_tma ? summary.in_flight : summary.trailing, touch);
      }
      return summary;
    }
    Summary summary{.always_meets = true};
    for (Region& region : op->getRegions()) {
      const Summary side = region.empty() ? Summary() : of_block(region.front());
      for (Touches Summary::* part :
           {&Summary::exposed, &Summary::trailing, &Summary::all, &Summary::undrained, &Summary::in_flight})
        add(summary.*part, side.*part);
      llvm::append_range(summary.first_barriers, side.first_barriers);
      summary.always_meets &= side.always_meets;
    }
    return summary;
  }

  // A barrier fences the ordinary accesses before it that wgmma or a TMA store may follow.
  void fence(ArrayRef<tile::BarrierOp> barriers, ArrayRef<Touch> before) const {
    for (const Touch& touch : before) {
      if (!touch.place.is_async) continue;
      for (tile::BarrierOp barrier : barriers) {
        if (touch.place.tensor) barrier.setFenceGlobal(true);
        if (!touch.place.tensor && touch.writes) barrier.setFenceShared(true);
      }
    }
  }

  // Walks the steps from the given state, and inserts the barriers that they lack.
  Summary walk(SmallVectorImpl<Step>& steps, const Touches& pending, const Touches& in_flight) const {
    Summary state{.trailing = pending, .in_flight = in_flight};
    SmallVector<Step, 0> completed;
    auto take = [&](Step step) {
      const Summary& next = completed.emplace_back(std::move(step)).summary;
      if (!state.always_drains) add(state.undrained, next.undrained);
      if (next.always_drains) state.in_flight.clear();
      state.always_drains |= next.always_drains;
      fence(next.first_barriers, state.trailing);
      if (!state.always_meets) {
        add(state.exposed, next.exposed);
        llvm::append_range(state.first_barriers, next.first_barriers);
      }
      if (next.always_meets) state.trailing.clear();
      state.always_meets |= next.always_meets;
      add(state.trailing, next.trailing);
      add(state.in_flight, next.in_flight);
      add(state.all, next.all);
    };
    for (Step& step : steps) {
      const bool drain = clash(state.in_flight, step.summary.undrained);
      if (drain || clash(state.trailing, step.summary.exposed)) {
        auto barrier = Builder(step.op).make<tile::BarrierOp>(false, drain && mixes_proxies_, drain);
        take({barrier, of_statement(barrier)});
      }
      take(std::move(step));
    }
    steps = std::move(completed);
    return state;
  }

  static bool has_plain_access(Value root) {
    return !llvm::all_of(users_of(root), llvm::IsaPred<tile::FlushOp>) ||
           holds_atomics(kernel_of(root.getDefiningOp()));
  }

  Summary of_sequence(ArrayRef<Operation*> ops, bool repeats, bool trips_are_blocks) {
    SmallVector<Step, 0> steps = llvm::map_to_vector<0>(ops, [&](Operation* op) { return Step{op, of(op)}; });
    Summary summary = walk(steps, {}, {});
    if (trips_are_blocks) {
      // The author's blocks have no order in global memory.
      for (Touches* part : {&summary.trailing, &summary.in_flight})
        llvm::erase_if(*part, [](const Touch& touch) { return bool(touch.place.tensor); });
    }
    if (!repeats) return summary;
    Summary again = walk(steps, summary.trailing, summary.in_flight);
    if (trips_are_blocks) std::tie(again.trailing, again.in_flight) = std::tie(summary.trailing, summary.in_flight);
    return again;
  }

  DenseSet<Value> written_;
  DenseMap<Value, Place> places_;
  bool mixes_proxies_ = false;  // threads access what TMA stores; a later TMA store needs no fence
};

}  // namespace

void place_barriers(tile::KernelOp kernel) { Barriers(kernel).of_block(*kernel.getBody()); }

}  // namespace kiln::compiler

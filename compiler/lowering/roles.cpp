// Lowers roles, rings, barriers and turns.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int barrier_bytes = 8, warpgroup = 128;

int stages_of(tile::RingOp ring) { return static_cast<int>(ring.getStages()); }

// A cursor starts just before the first slot and moves before each use.
Cursor declare(Emitter& emit, tile::RingOp ring, StringRef use, std::optional<int> phase) {
  const std::string name = name_of(ring.getTiles().front()) + "_" + use.str();
  return {stages_of(ring) > 1 ? emit.variable(emit.getI32Type(), name + "_slot", emit.number(stages_of(ring) - 1))
                              : Value(),
          phase ? emit.variable(emit.getI32Type(), name + "_phase", emit.number(*phase ^ 1)) : Value()};
}

Int slot_at(Emitter& emit, tile::RingOp ring, const Cursor& cursor) {
  if (stages_of(ring) == 1) return emit.number(0);
  const Value slot = emit.get(cursor.slot);
  set_range(slot, 0, stages_of(ring) - 1);
  return emit(slot);
}

void advance(Emitter& emit, tile::RingOp ring, const Cursor& cursor) {
  const Int slot = slot_at(emit, ring, cursor), wraps = equal(slot, stages_of(ring) - 1);
  if (cursor.phase) emit.set(cursor.phase, emit(emit.get(cursor.phase)) ^ select(wraps, 1, 0));
  if (cursor.slot) emit.set(cursor.slot, select(wraps, 0, slot + 1));
}

// A ring's "full" barriers come first, then its "empty" ones.
Int barrier_at(const Lowering& lowering, tile::RingOp ring, Int slot, bool empty) {
  return lowering.origin + slot * barrier_bytes +
         (static_cast<int>(*ring.getBarriers()) + (empty ? stages_of(ring) * barrier_bytes : 0));
}

void take(Lowering& lowering, tile::RingOp ring, const Cursor& cursor, bool empty) {
  Emitter& emit = lowering.emit;
  advance(emit, ring, cursor);
  if (ring.getHanded())
    emit.call("wait_barrier", {barrier_at(lowering, ring, slot_at(emit, ring, cursor), empty), emit.get(cursor.phase)});
}

// The blocks that free each other's slots: as the bits in which their ranks differ from this one's. Along two axes
// those are also the ones that share no load with it. A barrier only counts, so none may get a round ahead of any
// other, and the loads do not see to that where an edge leaves a share out.
SmallVector<int> sharers_of(const Lowering& lowering, const RingState& state) {
  SmallVector<int> differences{0};
  for (auto [axis, blocks] : llvm::enumerate(lowering.schedule.cluster)) {
    const SmallVector<int> earlier = differences;
    for (int step = 1; step < blocks && (state.multicast_axes >> axis & 1) != 0; ++step) {
      for (const int bits : earlier) differences.push_back(bits + step * lowering.rank_stride(static_cast<int>(axis)));
    }
  }
  return differences;
}

// The warps that meet, so that one of them frees a slot for all. In a large cluster their own signals would crowd it.
int warps_per_signal(const Lowering& lowering, const RingState& state, Operation* op) {
  constexpr int many_blocks = 8;
  const bool meets = std::ssize(sharers_of(lowering, state)) >= many_blocks && threads_of(op) % warpgroup == 0;
  return meets ? warpgroup / layout::warp_size : 1;
}

// Whether the producer needs no more.
bool is_one_thread(tile::RolesOp roles) {
  return llvm::none_of(roles.getProducer().getOps(),
                       [](Operation& op) { return holds<tile::ParallelOp, tile::MeetOp>(&op); });
}

void set_up_barriers(Lowering& lowering, tile::RolesOp roles) {
  Emitter& emit = lowering.emit;
  const int producers = static_cast<int>(roles.getWarps()), consumers = threads_of(roles) / layout::warp_size;
  emit.comment("set up the barriers by which slots change hands");
  emit.when(equal(lowering.thread, 0), [&] {
    for (auto& [op, state] : lowering.rings) {
      auto ring = cast<tile::RingOp>(op);
      if (!ring.getHanded()) continue;
      const Int fillers = emit.number(producers + (state.by_async ? producers * layout::warp_size : 0));
      const int signals = consumers / warps_per_signal(lowering, state, roles);
      const Int readers = select(lowering.shares, std::ssize(sharers_of(lowering, state)) * signals, signals);
      emit.unrolled(stages_of(ring), 1, "slot", [&](Int slot) {
        emit.call("init_barrier", {barrier_at(lowering, ring, slot, /*empty=*/false), fillers});
        emit.call("init_barrier", {barrier_at(lowering, ring, slot, /*empty=*/true), readers});
      });
    }
    if (lowering.schedule.dispatch == Schedule::Dispatch::by_ticket)
      lowering.set_up_tickets(consumers + (is_one_thread(roles) ? 0 : producers));
    emit.call("fence_barrier_init");
    for (tile::FetchOp fetch : collect<tile::FetchOp>(roles)) {
      if (!fetch.getEdge() || (fetch.getUnseen() >> *fetch.getEdge() & 1) == 0) continue;
      const int64_t offset = fetch.getTile().getDefiningOp()->getAttrOfType<IntegerAttr>(offset_attribute).getInt();
      emit.call("may_stay_unwritten", {emit.number(offset), emit.number(shared_bytes_of(fetch.getTile()))});
    }
  });
}

void run_producer(Lowering& lowering, tile::RolesOp roles, Scope& scope) {
  Emitter& emit = lowering.emit;
  for (auto& [op, state] : lowering.rings) {
    // A fresh barrier lets a wait for the odd phase pass, so each slot starts free.
    if (cast<tile::RingOp>(op).getHanded()) state.fill = declare(emit, cast<tile::RingOp>(op), "fill", 1);
  }
  Scope inner(&scope);
  lowering.lower_block(roles.getProducer().front(), inner);
  for (auto& [op, state] : lowering.rings) {
    if (state.multicast_axes == 0) continue;
    auto ring = cast<tile::RingOp>(op);
    emit.comment("stay until the other blocks have freed every slot, since they signal this one");
    emit.repeat(stages_of(ring), 1, 1, "slot", [&](Int) { take(lowering, ring, state.fill, /*empty=*/true); });
  }
  if (llvm::none_of(lowering.rings, [](const auto& entry) {
        return entry.second.by_async && cast<tile::RingOp>(entry.first).getHanded();
      }))
    return;
  emit.call("commit_copies");
  emit.call("wait_copies<0>");
}

void run_consumer(Lowering& lowering, tile::RolesOp roles, Scope& scope) {
  Emitter& emit = lowering.emit;
  for (auto& [op, state] : lowering.rings) {
    auto ring = cast<tile::RingOp>(op);
    if (!ring.getHanded()) continue;
    state.read = declare(emit, ring, "read", 0);
    state.free = declare(emit, ring, "free", std::nullopt);
  }
  const bool takes_turns = holds<tile::TakeTurnOp>(roles);
  const SmallVector<Value> first_turn{emit.number(first_turn_barrier), emit.number(2 * warpgroup)};
  if (takes_turns)
    emit.when(lowering.warp >= threads_of(roles) / layout::warp_size - 4,
              [&] { emit.call("arrive_threads", first_turn); });
  Scope inner(&scope);
  lowering.lower_block(roles.getConsumer().front(), inner);
  if (takes_turns) emit.when(lowering.warp < 4, [&] { emit.call("sync_threads", first_turn); });
  if (holds<tile::FlushOp>(roles)) emit.when(lowering.elected(), [&] { emit.call("wait_store_reads<0>"); });
}

}  // namespace

void Lowering::lower(tile::RingOp ring) {
  RingState& state = rings[ring];
  for (const Value tile : ring.getTiles()) {
    bool by_async = false;
    for (Operation* user : users_of(tile)) {
      auto fetch = dyn_cast<tile::FetchOp>(user);
      if (fetch && fetch.getMulticast()) state.multicast_axes |= 1U << *fetch.getMulticast();
      by_async |= isa<tile::StoreOp>(user) && statement_of(user)->hasAttr(async_attribute);
      state.written_by_consumer |= isa<tile::StoreOp, tile::AtomicOp>(user) && !in_producer(user);
    }
    state.by_async |= by_async;
    state.feeds_wgmma |= by_async && llvm::any_of(users_of(tile), llvm::IsaPred<tile::MmaOp>);
  }
  if (ring.getHanded()) return;
  state.fill = declare(emit, ring, "fill", std::nullopt);
  state.read = declare(emit, ring, "read", std::nullopt);
}

Int Lowering::slot_of(Value tile) {
  const Int offset = emit.number(tile.getDefiningOp()->getAttrOfType<IntegerAttr>(offset_attribute).getInt());
  for (const auto& [op, state] : rings) {
    auto ring = cast<tile::RingOp>(op);
    if (llvm::is_contained(ring.getTiles(), tile))
      return slot_at(emit, ring, state.filling ? state.fill : state.read) * shared_layout_of(tile).bytes() + offset;
  }
  return offset;
}

Int Lowering::fill_barrier(tile::RingOp ring) {
  return barrier_at(*this, ring, slot_at(emit, ring, rings[ring].fill), /*empty=*/false);
}

void Lowering::lower_ring_step(Operation* step) {
  auto ring = step->getOperand(0).getDefiningOp<tile::RingOp>();
  RingState& state = rings[ring];

  if (isa<tile::AcquireOp>(step)) {
    state.filling = true;
    take(*this, ring, state.fill, /*empty=*/true);
    state.expected_bytes = emit.number(0);
  } else if (isa<tile::CommitOp>(step)) {
    state.filling = false;
    if (!ring.getHanded()) return;
    if (alone) return void(emit.call("arrive_expecting", {fill_barrier(ring), state.expected_bytes}));
    if (state.by_async) emit.call("arrive_after_copies", fill_barrier(ring).value);
    emit.call("sync_warp");
    emit.when(equal(lane(), 0), [&] { emit.call("arrive", fill_barrier(ring).value); });
  } else if (isa<tile::WaitOp>(step)) {
    take(*this, ring, state.read, /*empty=*/false);
    if (ring.getHanded() && state.feeds_wgmma) emit.call("fence_async_shared");
  } else {
    advance(emit, ring, state.free);
    const Int barrier = barrier_at(*this, ring, slot_at(emit, ring, state.free), /*empty=*/true);
    if (state.written_by_consumer) emit.call("fence_async_shared");
    // A wait for a wgmma has brought the warp together already; its own loads have not.
    auto reads_plainly = [](Value tile) {
      return llvm::any_of(users_of(tile),
                          [](Operation* user) { return ElementAccess::of(user) && !in_producer(user); });
    };
    if (llvm::any_of(ring.getTiles(), reads_plainly)) emit.call("sync_warp");
    if (state.multicast_axes == 0) return emit.when(equal(lane(), 0), [&] { emit.call("arrive", barrier.value); });
    // Each lane signals one block.
    const SmallVector<int> sharers = sharers_of(*this, state);
    Int difference = lane();
    for (auto [number, bits] : llvm::enumerate(sharers)) {
      if (std::cmp_not_equal(number, bits))
        difference = select(equal(lane(), static_cast<int>(number)), bits, difference);
    }
    const int warps = warps_per_signal(*this, state, step);
    if (warps > 1) emit.call("sync_threads", {warp / warps + first_team_barrier, emit.number(warpgroup)});
    emit.when((warps > 1 ? thread % warpgroup : lane()) < select(shares, std::ssize(sharers), 1),
              [&] { emit.call("arrive_in_cluster", {barrier, difference ^ rank}); });
  }
}

SmallVector<Value> Lowering::barrier_of(Operation* op) {
  return {emit.number(has_roles ? consumers_barrier : 0), emit.number(threads_of(op))};
}

void Lowering::lower(tile::BarrierOp barrier) {
  if (barrier.getDrain()) emit.when(elected(), [&] { emit.call("wait_stores<0>"); });
  if (barrier.getFenceGlobal() || barrier.getFenceShared())
    emit.call(barrier.getFenceGlobal() ? "fence_async" : "fence_async_shared");
  if (in_producer(barrier)) return;  // the commit that follows publishes what the producer wrote
  if (threads_of(barrier) == layout::warp_size) {
    emit.call("sync_warp");
  } else if (has_roles) {
    emit.call("sync_threads", barrier_of(barrier));
  } else {
    emit.call("sync_block");
  }
}

void Lowering::lower(tile::MeetOp meeting) {
  auto roles = meeting->getParentOfType<tile::RolesOp>();
  const int threads = threads_of(roles) + static_cast<int>(roles.getWarps()) * layout::warp_size;
  emit.call("sync_threads", {emit.number(roles_barrier), emit.number(threads)});
}

void Lowering::lower_turn(Operation* op) {
  const bool takes = isa<tile::TakeTurnOp>(op);
  const Int whose = takes ? warp / 4 : (warp / 4 + 1) % (threads_of(op) / warpgroup);
  emit.call(takes ? "sync_threads" : "arrive_threads", {whose + first_turn_barrier, emit.number(2 * warpgroup)});
}

void Lowering::lower(tile::RolesOp roles, Scope& scope) {
  const int consumers = threads_of(roles), producers = static_cast<int>(roles.getWarps()) * layout::warp_size;
  program.threads = consumers + producers + static_cast<int>(roles.getIdleWarps()) * layout::warp_size;
  function.setThreads(program.threads);
  function.setBlocksPerSm(roles.getBlocks());
  shares = roles.getShares() ? emit(scope[roles.getShares()]) : emit.truth(false);
  const Int whole_thread = thread, whole_warp = warp;
  auto enter = [&](int first, int count) {
    auto within = [&](Int number, int unit) {
      const Value promised = emit.promise((number - first / unit).value, 1);
      set_range(promised, 0, count / unit - 1);
      return emit(promised);
    };
    thread = within(whole_thread, 1);
    warp = within(whole_warp, layout::warp_size);
  };
  auto resize = [&](StringRef how, unsigned registers) {
    if (roles.getProducerRegisters()) emit.call(how + "_registers<" + Twine(registers) + ">");
  };

  set_up_barriers(*this, roles);
  emit.call(schedule.cluster_size() > 1 ? "sync_cluster" : "sync_block");
  Operation* meeting = &emit.getInsertionBlock()->back();
  emit.comment("the kernel before may still be running until here");
  emit.call("wait_for_earlier_grids");
  emit.call("let_later_grids_start");

  emit.branch(
      warp >= consumers / layout::warp_size,
      [&] {
        emit.comment("the producer fills the rings");
        resize("shrink", roles.getProducerRegisters().value_or(0));
        alone = is_one_thread(roles);
        emit.when(roles.getIdleWarps() > 0 ? warp < (consumers + producers) / layout::warp_size : emit.truth(true),
                  [&] {
                    enter(consumers, producers);
                    emit.when(alone ? elected() : emit.truth(true), [&] { run_producer(*this, roles, scope); });
                  });
        alone = false;
        if (!schedule.merge_in_cluster) return;
        emit.comment("the barriers of the merge count all threads");
        for (const char* step : {"sync_warp", "sync_cluster_memory", "sync_cluster_memory"}) emit.call(step);
      },
      [&] {
        emit.comment("the author's threads do the rest");
        resize("grow", roles.getRegisters());
        enter(0, consumers);
        run_consumer(*this, roles, scope);
      });

  const OpBuilder::InsertionGuard guard(emit);
  emit.setInsertionPoint(meeting);
  emit.when(equal(whole_thread, consumers), [&] {
    for (auto [description, value] : llvm::zip(program.parameters, function.getBody()->getArguments())) {
      if (description.kind == runtime::Parameter::Kind::tensor_map) emit.call("prefetch_map", value);
    }
  });
}

}  // namespace kiln::compiler

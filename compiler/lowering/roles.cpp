// Lowers roles, rings, barriers and turns.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/liveness.h"
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int warpgroup = 128;

int stages_of(tile::RingOp ring) { return static_cast<int>(ring.getStages()); }

// Such as "ab" or "keys_values".
std::string name_of_ring(tile::RingOp ring) {
  const auto names = llvm::map_to_vector(ring.getTiles().take_front(2), name_of);
  return llvm::join(names, llvm::all_of(names, [](const std::string& name) { return name.size() == 1; }) ? "" : "_");
}

// A number that the source knows by a name, from its first lines on.
Int named_place(Lowering& lowering, Value tile, StringRef what, int64_t number, bool from_origin) {
  Emitter& emit = lowering.emit;
  Value& place = lowering.places[{tile, emit.getStringAttr(what)}];
  if (place) return emit(place);
  Emitter top(lowering.places_end);
  top.setInsertionPointAfter(lowering.places_end);
  place = from_origin ? top.spell(number == 0 ? std::string("{0}") : fmt::format("{{0}} + {}", number),
                                  lowering.origin.value, top.getI32Type())
                      : top.spell(Twine(number), {}, top.getI32Type());
  lowering.places_end = named(place, name_of(tile) + what).getDefiningOp();
  // Two of equal value keep their own names.
  lowering.places_end->setAttr("place", top.getStringAttr(name_of(tile) + what));
  return emit(place);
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
  emit.when(equal(lowering.thread, 0), [&] {
    for (auto& [op, state] : lowering.rings) {
      auto ring = cast<tile::RingOp>(op);
      if (!ring.getHanded()) continue;
      const Int fillers = emit.number(producers + (state.by_async ? producers * layout::warp_size : 0));
      const int signals = consumers / warps_per_signal(lowering, state, roles);
      const Int readers = select(lowering.shares, std::ssize(sharers_of(lowering, state)) * signals, signals);
      emit.call(".init", {state.ring, fillers, fall_back_on(readers, "readers")});
    }
    if (lowering.schedule.dispatch == Schedule::Dispatch::by_ticket)
      lowering.set_up_tickets(consumers + (is_one_thread(roles) ? 0 : producers));
    if (lowering.sent_parts) lowering.expect_parts();
    emit.call("fence_barrier_init");
    for (tile::FetchOp fetch : collect<tile::FetchOp>(roles)) {
      if (!fetch.getEdge() || (fetch.getUnseen() >> *fetch.getEdge() & 1) == 0) continue;
      emit.call("may_stay_unwritten", {lowering.start_of(fetch.getTile(), /*from_origin=*/true),
                                       emit.number(shared_bytes_of(fetch.getTile()))});
    }
  });
}

void run_producer(Lowering& lowering, tile::RolesOp roles, Scope& scope) {
  Emitter& emit = lowering.emit;
  Scope inner(&scope);
  lowering.lower_block(roles.getProducer().front(), inner);
  for (auto& [op, state] : lowering.rings) {
    if (state.multicast_axes != 0) emit.call(".wait_until_empty", state.ring);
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
  const std::string name = name_of_ring(ring);
  if (ring.getHanded()) {
    const Type type = emit.opaque("Ring<" + Twine(stages_of(ring)) + ">");
    state.ring = emit.variable(type, name + "_ring",
                               emit.spell("{{0} + " + Twine(*ring.getBarriers()) + "}", origin.value, type));
  } else if (stages_of(ring) > 1) {
    state.fill = emit.variable(emit.opaque("Cursor<" + Twine(stages_of(ring)) + ">"), name + "_filling");
    state.read = emit.variable(emit.opaque("Cursor<" + Twine(stages_of(ring)) + ">"), name + "_reading");
  }
}

Int Lowering::start_of(Value tile, bool from_origin) {
  const int64_t offset = tile.getDefiningOp()->getAttrOfType<IntegerAttr>(offset_attribute).getInt();
  return named_place(*this, tile, has_roles && !from_origin ? "_offset" : "_shared", offset, has_roles && from_origin);
}

Int Lowering::slot_of(Value tile, bool from_origin) {
  const Int start = start_of(tile, from_origin);
  for (const auto& [op, state] : rings) {
    auto ring = cast<tile::RingOp>(op);
    if (!llvm::is_contained(ring.getTiles(), tile) || stages_of(ring) == 1) continue;
    const Value slot =
        state.ring ? emit.spell(state.filling ? "{0}.filling.slot" : "{0}.reading.slot", state.ring, emit.getI32Type())
                   : emit.spell("{0}.slot", state.filling ? state.fill : state.read, emit.getI32Type());
    return start +
           emit(slot) * named_place(*this, tile, "_bytes", shared_layout_of(tile).bytes(), /*from_origin=*/false);
  }
  return start;
}

Int Lowering::fill_barrier(tile::RingOp ring) {
  return emit(emit.read(".filled", rings[ring].ring, emit.getI32Type()));
}

void Lowering::lower_ring_step(Operation* step) {
  auto ring = step->getOperand(0).getDefiningOp<tile::RingOp>();
  RingState& state = rings[ring];
  auto take = [&](const char* how, Value cursor) {
    if (state.ring || cursor) emit.call(state.ring ? how : ".advance", state.ring ? state.ring : cursor);
  };

  if (isa<tile::AcquireOp>(step)) {
    state.filling = true;
    take(".acquire", state.fill);
    state.expected_bytes = emit.number(0);
  } else if (isa<tile::CommitOp>(step)) {
    state.filling = false;
    if (!ring.getHanded()) return;
    if (alone) return void(emit.call("arrive_expecting", {fill_barrier(ring), state.expected_bytes}));
    if (state.by_async) emit.call("arrive_after_copies", fill_barrier(ring).value);
    emit.call("sync_warp");
    emit.when(equal(lane(), 0), [&] { emit.call("arrive", fill_barrier(ring).value); });
  } else if (isa<tile::WaitOp>(step)) {
    take(".wait", state.read);
    if (ring.getHanded() && state.feeds_wgmma) emit.call("fence_async_shared");
  } else {
    if (state.written_by_consumer) emit.call("fence_async_shared");
    // A wait for a wgmma has brought the warp together already; its own loads have not.
    auto reads_plainly = [](Value tile) {
      return llvm::any_of(users_of(tile),
                          [](Operation* user) { return ElementAccess::of(user) && !in_producer(user); });
    };
    if (llvm::any_of(ring.getTiles(), reads_plainly)) emit.call("sync_warp");
    if (state.multicast_axes == 0) return void(emit.call(".release", {state.ring, equal(lane(), 0)}));
    // Each lane signals one block.
    const SmallVector<int> sharers = sharers_of(*this, state);
    Int difference = lane();
    for (auto [number, bits] : llvm::enumerate(sharers)) {
      if (std::cmp_not_equal(number, bits))
        difference = select(equal(lane(), static_cast<int>(number)), bits, difference);
    }
    const int warps = warps_per_signal(*this, state, step);
    if (warps > 1) emit.call("sync_threads", {warp / warps + first_team_barrier, emit.number(warpgroup)});
    const Int signals = (warps > 1 ? thread % warpgroup : lane()) < select(shares, std::ssize(sharers), 1);
    emit.call(".release", {state.ring, fall_back_on(signals, "signals"), fall_back_on(difference ^ rank, "sharer")});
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
  emit.call(schedule.cluster_size() > 1 || sent_parts ? "sync_cluster" : "sync_block");
  Operation* meeting = &emit.getInsertionBlock()->back();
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
        if (!schedule.merge_in_cluster || sent_parts) return;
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
    SmallVector<Value> maps;
    for (auto [description, value] : llvm::zip(program.parameters, function.getBody()->getArguments())) {
      if (description.kind == runtime::Parameter::Kind::tensor_map) maps.push_back(value);
    }
    if (!maps.empty()) emit.call("prefetch_maps", maps);
  });
}

}  // namespace kiln::compiler

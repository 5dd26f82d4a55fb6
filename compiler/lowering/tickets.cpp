// Lowers the loop over a block's work where it draws tickets. One thread of the producer draws each from a counter in
// global memory, and hands it to both roles through a word of shared memory, with a "full" and an "empty" barrier.
#include "compiler/analysis/liveness.h"
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// They are the last bytes of shared memory.
struct Places {
  explicit Places(const Lowering& lowering)
      : word(lowering.program.shared_bytes - ticket_bytes), full(lowering.origin + (word + 8)), empty(full + 8) {}

  int word;
  Int full, empty;
};

Value as_work(Value number) {
  set_range(number, 0, std::numeric_limits<int>::max());
  return named(number, "work");
}

}  // namespace

void Lowering::set_up_tickets(int reading_warps) {
  const Places places(*this);
  emit.call("init_barrier", {places.full, emit.number(1)});
  emit.call("init_barrier", {places.empty, emit.number(reading_warps)});
}

Value Lowering::take_ticket(scf::ForOp loop, Int turn, Scope& scope) {
  const Places places(*this);
  const Int first = emit(scope[loop.getLowerBound()]), total = emit(scope[loop.getUpperBound()]), phase = turn & 1;
  if (in_producer(loop)) {
    emit.comment("draw the next piece of work");
    const Value drawn = emit.variable(emit.getI32Type(), "drawn", first);
    emit.when(alone ? emit.truth(true) : equal(thread, 0), [&] {
      const int index = static_cast<int>(program.signature.arguments.size()) - 1;
      const Value counter = parameter({runtime::Parameter::Kind::pointer, index}, emit.opaque("i64*"), "tickets");
      // Each piece of work is followed by one draw, and the last leaves the counter at zero.
      emit.when(turn > 0, [&] {
        emit.set(drawn, emit(emit.call("number_arrival", {counter, emit.number(0), total}, emit.getI32Type())) +
                            scope[loop.getStep()]);
      });
      emit.call("wait_barrier", {places.empty, phase ^ 1});
      emit.call("store_shared", {emit.number(places.word), emit.get(drawn)});
      emit.call("arrive", places.full.value);
    });
    if (alone) return as_work(emit.get(drawn));
  }
  emit.call("wait_barrier", {places.full, phase});
  const Value work = as_work(emit.call("load_shared<i32>", emit.number(places.word).value, emit.getI32Type()));
  emit.call("sync_warp");
  emit.when(equal(lane(), 0), [&] { emit.call("arrive", places.empty.value); });
  return work;
}

}  // namespace kiln::compiler

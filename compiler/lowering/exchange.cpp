#include "compiler/lowering/exchange.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The half is kept outside all loops and branches.
Int next_half(Lowering& lowering, Value buffer) {
  Emitter& emit = lowering.emit;
  Value& variable = lowering.halves[buffer];
  if (!variable) {
    const OpBuilder::InsertionGuard guard(emit);
    emit.setInsertionPointToStart(lowering.function.getBody());
    variable = emit.variable(emit.getI32Type(), name_of(buffer) + "_half", emit.number(1));
  }
  const Int half = emit(fall_back_on(emit(emit.get(variable)) ^ 1, "half"));
  set_range(half, 0, 1);
  emit.set(variable, half);
  return half;
}

}  // namespace

void Lowering::lower(tile::FlipOp flip, Scope& scope) {
  scope.map(flip.getHalf(), next_half(*this, flip.getBuffer()).value);
}

Exchange::Exchange(Lowering& lowering, Operation* op, Value buffer, bool follows_another)
    : lowering_(lowering), op_(op), origin_(lowering.slot_of(buffer)) {
  if (buffer.getDefiningOp()->hasAttr(alternates_attribute)) {
    origin_ = origin_ + next_half(lowering, buffer) * shared_layout_of(buffer).row_bytes();
  } else if (follows_another) {
    meet();
  }
}

void Exchange::store(Int slot, Value value, int start) {
  lowering_.emit.call("store_shared", {offset_of(slot, value.getType(), start), value});
}

void Exchange::meet() {
  if (threads_of(op_) == layout::warp_size) {
    lowering_.emit.call("sync_warp");
  } else if (lowering_.has_roles) {
    lowering_.emit.call("sync_threads", lowering_.barrier_of(op_));
  } else {
    lowering_.emit.call("sync_block");
  }
}

Value Exchange::load(Int slot, Type type, int start) {
  return lowering_.emit.read("load_shared<" + simt::spelling(type) + ">", offset_of(slot, type, start).value, type);
}

Int Exchange::offset_of(Int slot, Type type, int start) const {
  return origin_ + (slot * static_cast<int>(type.getIntOrFloatBitWidth() / 8) + start);
}

}  // namespace kiln::compiler

// Lowers a reduction within warps: first over each thread's registers, then by shuffles.
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

double identity_of(tile::Reduction kind, DType type) {
  if (kind == tile::Reduction::sum) return -0.0;
  if (is_float(type)) return std::numeric_limits<double>::quiet_NaN();  // which min and max ignore
  if (type == boolean) return kind == tile::Reduction::min ? 1 : 0;
  return std::numeric_limits<double>::infinity() * (kind == tile::Reduction::min ? 1 : -1);
}

}  // namespace

void Lowering::lower(tile::WarpReduceOp reduce, Scope& scope) {
  const layout::Fragment& layout = *layout_of(reduce.getFrom());
  const int axis = static_cast<int>(reduce.getAxis());
  const DType type = dtype_of(reduce.getFrom());
  // Two sets of digits, which both give a register's number along axis 0.
  layout::Digits kept, summed, along;
  int weight = 1;
  for (const layout::Digit& digit : layout.reg) {
    (digit.axis == axis ? summed : kept).push_back({digit.extent, 0, weight});
    if (digit.axis == axis) along.push_back(digit);
    weight *= digit.extent;
  }
  const bool lanes_stay_apart =
      shape_of(reduce.getTo()).size() == shape_of(reduce.getFrom()).size() &&
      llvm::any_of(layout_of(reduce.getTo())->lane, [&](const layout::Digit& digit) { return digit.axis == axis; });
  auto combiner = reduce.getCombiner() ? reduce.getCombiner().getDefiningOp<tile::CombinerOp>() : nullptr;
  const Value identity =
      combiner ? scope[combiner.getIdentity()] : emit.constant(type, identity_of(reduce.getKind(), type));
  auto combine = [&](Value a, Value b) {
    if (!combiner) return emit.combine(reduce.getKind(), type, a, b);
    Scope inner(&scope);
    inner.map(combiner.getBody()->getArguments(), {a, b});
    for (Operation& op : combiner.getBody()->without_terminator()) lower_op(&op, inner);
    return inner[combiner.getBody()->getTerminator()->getOperand(0)];
  };
  emit.unrolled(layout::count(kept), 1, "r", [&](Int result) {
    const Value total = emit.variable(identity.getType(), "total", identity);
    emit.unrolled(layout::count(summed), 1, "e", [&](Int step) {
      const Int inside =
          position(layout.thread(), thread, axis) + position(along, step, axis) < shape_of(reduce.getFrom())[axis];
      const Value term =
          emit.get(fragments.at(reduce.getFrom()), position(kept, result, 0) + position(summed, step, 0));
      const Value counted = emit.fold<arith::SelectOp>(inside, term, identity);
      emit.set(total, combine(emit.get(total), counted));
    });
    int mask = 1;
    for (const layout::Digit& digit : layout::factorize(layout.lane)) {
      const int partner = std::exchange(mask, 2 * mask);
      if (digit.axis != axis || lanes_stay_apart) continue;
      const Value other = emit.call("shuffle_xor", {emit.get(total), emit.number(partner)}, identity.getType());
      const Value own = emit.get(total);
      // Both lanes must get the same bits, though a fused multiply-add may make the author's function lopsided.
      const Int is_first = combiner ? equal(thread & partner, 0) : emit.truth(true);
      const Value first = emit.fold<arith::SelectOp>(is_first, own, other);
      emit.set(total, combine(first, emit.fold<arith::SelectOp>(is_first, other, own)));
    }
    emit.set(fragments.at(reduce.getTo()), emit.get(total), result);
  });
}

}  // namespace kiln::compiler

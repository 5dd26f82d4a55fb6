#include "compiler/passes/indices/shift.h"

#include "compiler/analysis/facts.h"
#include "compiler/analysis/index_ranges.h"
#include "compiler/analysis/transfers.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Takes the small terms out of a sum and adds them to `steps`. They are what moves in a parallel loop, and a limit on
// the rest alone leaves the accesses there contiguous.
Int without_steps(Int sum, Int& steps, int depth) {
  constexpr int deepest = 8;
  Builder& builder = *sum.builder;
  if (facts_of(sum).within(0, window_room / 2 - facts_of(steps).high)) {
    steps = steps + sum;
    return builder.number(0, sum.value.getType());
  }
  Operation* op = sum.value.getDefiningOp();
  if (!op || depth == deepest) return sum;
  if (isa<arith::ExtSIOp>(op) && op->getOperand(0).getType().isInteger(32))
    return without_steps(builder(op->getOperand(0)), steps, depth + 1).wide();
  if (!isa<arith::AddIOp>(op) || !is_signed_arithmetic(op)) return sum;
  const Int right = without_steps(builder(op->getOperand(1)), steps, depth + 1);
  return without_steps(builder(op->getOperand(0)), steps, depth + 1) + right;
}

}  // namespace

Int shifted_index(Value root, int axis, Int start, Int index) {
  Builder& builder = *start.builder;
  const bool is_long = isa<tile::TensorOp>(root.getDefiningOp())
                           ? tensor_facts(root).long_axis
                           : facts_of(bounds_of(root, axis).extent).high > INT32_MAX - window_room;
  const Facts a = facts_of(start), b = facts_of(index);
  const double low = static_cast<double>(a.low) + static_cast<double>(b.low),
               high = static_cast<double>(a.high) + static_cast<double>(b.high);
  if (low >= INT32_MIN && high <= INT32_MAX - window_room) return start + index;

  const bool is_wide = is_long || start.value.getType().isInteger(64) || index.value.getType().isInteger(64);
  if (is_wide) start = start.wide();
  Int steps = builder.number(0);
  Int rest = without_steps(index, steps, 0);
  const Type type = start.value.getType();
  const int64_t least = is_wide ? INT64_MIN : INT32_MIN, most = (is_wide ? INT64_MAX : INT32_MAX) - window_room + 1;
  start = min(start, most);
  rest = max(rest, builder.number(least, type) - min(start, 0));
  // From a start below 0, even the greatest index may land inside.
  return start + min(rest, builder.number(most, type) - max(start, 1 - window_room)) + steps;
}

}  // namespace kiln::compiler

#include "runtime/launch/signature.h"

namespace kiln::runtime {

Signature scheduled(Signature signature, const Schedule& schedule) {
  if (schedule.dispatch != Schedule::Dispatch::by_ticket) return signature;
  if (signature.may_split()) signature.arguments.resize(signature.arguments.size() - 2);
  signature.reduction = {};
  signature.arguments.push_back({"tickets", Argument::Kind::workspace, i64, {Expr::constant(1)}, signature.where});
  return signature;
}

Expr count_blocks(const Signature& signature, const Schedule& schedule) {
  Expr blocks = Expr::constant(1);
  for (std::size_t axis = 0; axis < schedule.cluster.size(); ++axis) {
    const bool has_axis = axis < signature.grid.size();
    if (!has_axis && schedule.cluster[axis] <= 1) continue;
    Expr extent = has_axis ? signature.grid[axis] : Expr::constant(1);
    if (const Expr side = Expr::constant(schedule.cluster[axis]); side.value > 1)
      extent = Expr::binary(Expr::Op::mul, Expr::binary(Expr::Op::ceil_div, extent, side), side);
    blocks = axis == 0 ? extent : Expr::binary(Expr::Op::mul, blocks, extent);
  }
  return blocks;
}

}  // namespace kiln::runtime

// The function's parameters, made when first needed.
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Expr;
using Kind = runtime::Parameter::Kind;

Value Lowering::parameter(const runtime::Parameter& description, Type type, const Twine& name) {
  for (auto [number, known] : llvm::enumerate(program.parameters)) {
    if (known.kind == description.kind && known.index == description.index && known.value == description.value) {
      return function.getBody()->getArgument(number);
    }
  }
  program.parameters.push_back(description);
  return named(function.getBody()->addArgument(type, without_name(kernel.getLoc())), name);
}

Value Lowering::pointer_to(tile::TensorOp tensor) {
  const int number = argument_numbers.at(tensor);
  const std::string element = simt::spelling(tensor.getType().getElement());
  if (tensor.getKind() == tile::TensorKind::table) {
    int64_t size = 1;
    for (const Expr& extent : program.signature.arguments[number].extents) size *= extent.value;
    const Value table = parameter(
        {Kind::table, number},
        emit.opaque("const __grid_constant__ Table<" + element + ", " + Twine(std::max<int64_t>(size, 1)) + ">"),
        tensor.getTitle());
    return emit.spell("{0}.data", table, emit.opaque("const " + element + "*"));
  }
  // `__restrict__` lets loads pass stores, and the wait for earlier grids too unless `hold_loads` follows that.
  const bool is_input = tensor.getKind() == tile::TensorKind::input;
  const std::string pointer = is_input ? "const " + element + (has_roles ? "*" : "* __restrict__") : element + "*";
  return parameter({Kind::pointer, number}, emit.opaque(pointer), tensor.getTitle());
}

Value Lowering::stride_of(tile::TensorOp tensor, int axis) {
  if (axis == tensor_facts(tensor).unit_axis) return emit.number(1, emit.getI64Type());
  return parameter({Kind::int64, 0, {Expr::Op::stride, argument_numbers.at(tensor), axis}}, emit.getI64Type(),
                   tensor.getTitle() + "_stride" + Twine(axis));
}

Value Lowering::lower_declaration(Operation* op) {
  const Type type = op->getResult(0).getType();
  if (auto scalar = dyn_cast<tile::ScalarOp>(op))
    return parameter({Kind::scalar, argument_numbers.at(op)}, type, scalar.getTitle());
  auto dim = dyn_cast<tile::DimOp>(op);
  const Value value =
      dim ? parameter({type.isInteger(64) ? Kind::int64 : Kind::int32, 0, {Expr::Op::dim, argument_numbers.at(op)}},
                      type, dim.getTitle())
          : parameter({Kind::int32, 0, {Expr::Op::sm_count}}, type, "sm_count");
  const Value promised = emit.promise(value, 1);
  set_range(promised, dim ? 0 : 1, llvm::maxIntN(type.getIntOrFloatBitWidth()));
  return promised;
}

void Lowering::drop_unused_parameters() {
  Block* body = function.getBody();
  for (unsigned number = body->getNumArguments(); number-- > 0;) {
    if (!body->getArgument(number).use_empty()) continue;
    body->eraseArgument(number);
    program.parameters.erase(program.parameters.begin() + number);
  }
}

}  // namespace kiln::compiler

#include "compiler/lowering/emitter.h"

#include "compiler/analysis/facts.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int deepest = 16;

bool is_fixed(Value value, bool with_registers, int depth = 0) {
  if (auto index = dyn_cast<BlockArgument>(value)) {
    auto unroll = index.getOwner()->getParentOp()->getAttrOfType<IntegerAttr>(simt::unroll_attribute);
    return unroll && unroll.getInt() == 0 && index.getArgNumber() == 0;
  }
  Operation* op = value.getDefiningOp();
  if (auto get = dyn_cast<simt::GetOp>(op)) return with_registers && get.getIndex();
  return depth < deepest && isa<arith::ArithDialect>(op->getDialect()) &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return is_fixed(operand, with_registers, depth + 1); });
}

bool is_exact(Operation* op) {
  auto flags = dyn_cast_if_present<arith::ArithIntegerOverflowFlagsInterface>(op);
  return flags && flags.hasNoSignedWrap();
}

void add_terms(Int value, int64_t factor, SplitIndex& split, bool with_registers, int depth) {
  Builder& builder = *value.builder;
  Operation* op = value.value.getDefiningOp();
  if (depth < deepest && is_exact(op) && isa<arith::AddIOp>(op)) {
    for (const Value side : op->getOperands()) add_terms(builder(side), factor, split, with_registers, depth + 1);
    return;
  }
  if (depth < deepest && is_exact(op) && isa<arith::MulIOp>(op) &&
      isa_and_present<arith::AddIOp>(op->getOperand(0).getDefiningOp())) {
    const std::optional<int64_t> more = builder(op->getOperand(1)).constant();
    if (more && llvm::isInt<16>(*more) && llvm::isInt<16>(factor))
      return add_terms(builder(op->getOperand(0)), factor * *more, split, with_registers, depth + 1);
  }
  const Int term = value * factor;
  const bool fixed = is_fixed(term, with_registers);
  Int& sum = fixed ? split.fixed : split.varying;
  int64_t& bits = fixed ? split.fixed_bits : split.varying_bits;
  const int64_t own = facts_of(term).bits(), shared = bits & own;
  sum = sum + term;
  bits |= own | -(shared & -shared);  // a carry may reach any higher bit
}

Type with_element(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

Type content_of(Value variable) { return cast<simt::VariableType>(variable.getType()).getContent(); }

}  // namespace

Value Emitter::call(const Twine& callee, ValueRange values, Type result) {
  return make<simt::CallOp>(result, getStringAttr(callee), values, UnitAttr(), UnitAttr(), UnitAttr(), StringAttr())
      .getResult();
}

Value Emitter::compute(const Twine& callee, ValueRange values, Type result) {
  const Value value = call(callee, values, result);
  value.getDefiningOp<simt::CallOp>().setPure(true);
  return value;
}

Value Emitter::read(const Twine& callee, ValueRange values, Type result) {
  const Value value = call(callee, values, result);
  value.getDefiningOp<simt::CallOp>().setReadOnly(true);
  return value;
}

Value Emitter::spell(const Twine& pattern, ValueRange values, Type result) {
  const bool reads = llvm::any_of(values.getTypes(), llvm::IsaPred<simt::VariableType>);
  const Value value = reads ? read(pattern, values, result) : compute(pattern, values, result);
  value.getDefiningOp<simt::CallOp>().setPattern(true);
  return value;
}

Value Emitter::bitcast(Value value, Type type) {
  if (auto earlier = value.getDefiningOp<simt::CallOp>();
      earlier && !earlier.getPattern() && earlier.getCallee().starts_with("bitcast<")) {
    value = earlier.getValues().front();
  }
  return value.getType() == type ? value : compute("bitcast<" + simt::spelling(type) + ">", value, type);
}

Value Emitter::convert_elements(Value value, DType from, DType to) {
  const Type element = tile::element_type(getContext(), to);
  const Value source = bitcast(value, with_element(value.getType(), tile::element_type(getContext(), from)));
  const Value result =
      compute("convert<" + simt::spelling(element) + ">", source, with_element(value.getType(), element));
  return bitcast(result, with_element(value.getType(), tile::without_sign(element)));
}

Type Emitter::run_type(Type element, int count) { return count == 1 ? element : VectorType::get(count, element); }

Value Emitter::variable(Type content, const Twine& name, Value initial) {
  return named(make<simt::VariableOp>(simt::VariableType::get(getContext(), content), initial), name);
}

Value Emitter::array(Type element, int count, const Twine& name) {
  return variable(VectorType::get(count, element), name);
}

Value Emitter::get(Value variable) { return make<simt::GetOp>(content_of(variable), variable, Value()); }

Value Emitter::get(Value variable, Int index, int count) {
  if (count > 1) return get_part(variable, index, count);
  return make<simt::GetOp>(cast<VectorType>(content_of(variable)).getElementType(), variable, index.value);
}

Value Emitter::get_part(Value variable, Int index, int count) {
  auto whole = cast<VectorType>(content_of(variable));
  if (whole.getNumElements() == count) return get(variable);
  return make<simt::GetOp>(VectorType::get(count, whole.getElementType()), variable, index.value);
}

SplitIndex SplitIndex::of(Int index, bool with_registers) {
  const Int zero = index.builder->number(0, index.value.getType());
  SplitIndex split{zero, zero};
  add_terms(index, 1, split, with_registers, 0);
  return split;
}

void SplitIndex::separate(int64_t mask) {
  if ((varying_bits & fixed_bits & mask) == 0) return;
  // The part of `fixed` above the mask can stay.
  varying = varying + (fixed & mask);
  fixed = fixed & ~mask;
}

}  // namespace kiln::compiler

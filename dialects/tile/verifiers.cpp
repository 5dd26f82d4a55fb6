// The rules of the author's ops that their types do not state. A stored kernel is trusted no further than these.
#include <mlir/IR/Builders.h>

#include "dialects/tile/ops.h"

namespace kiln::tile {

using namespace mlir;

namespace {

constexpr int most_threads = 1024;

LogicalResult require(Operation* op, bool holds, const Twine& rule) {
  return holds ? success() : op->emitOpError(rule);
}

LogicalResult verify_indices(Operation* op, Value memory, ValueRange indices) {
  return require(op, std::cmp_equal(indices.size(), rank_of(memory.getType())), "needs one index for each axis");
}

LogicalResult verify_element(Operation* op, Value memory, ValueRange indices, Value value) {
  if (failed(verify_indices(op, memory, indices))) return failure();
  return require(op, value.getType() == without_sign(element_of(memory.getType())),
                 "needs a value of the element type");
}

LogicalResult verify_window(Operation* op, Value tensor, ValueRange indices, Value tile) {
  if (failed(verify_indices(op, tensor, indices))) return failure();
  return require(op, rank_of(tile.getType()) <= rank_of(tensor.getType()), "has a tile with more axes than its tensor");
}

LogicalResult verify_reduction(Operation* op, BufferType from, BufferType to, unsigned axis) {
  if (axis >= from.getShape().size()) return op->emitOpError("has no such axis");
  SmallVector<int64_t> rest(from.getShape());
  rest.erase(rest.begin() + axis);
  if (rest.empty()) rest.push_back(1);
  return require(op, to.getShape() == ArrayRef(rest), "needs a result that lacks only that axis");
}

LogicalResult verify_layout(Operation* op, FragmentLayoutAttr attribute, ArrayRef<int64_t> shape) {
  const auto fault = layout::find_fault(attribute.getValue(), shape);
  return fault ? op->emitOpError("has a wrong layout: ") << *fault : success();
}

// The shape of an operand as (rows, columns) of the product.
std::pair<int64_t, int64_t> oriented(Value tile, bool transposed) {
  const ArrayRef<int64_t> shape = cast<BufferType>(tile.getType()).getShape();
  return {shape[transposed ? 1 : 0], shape[transposed ? 0 : 1]};
}

}  // namespace

LogicalResult KernelOp::verifyRegions() {
  return require(*this, llvm::hasSingleElement(getBody()->getOps<GridOp>()), "needs exactly one tile.grid");
}

LogicalResult TensorOp::verify() { return verify_indices(*this, getResult(), getExtents()); }

LogicalResult GridOp::verify() {
  if (getExtents().empty() || getExtents().size() > 3) return emitOpError("needs 1 to 3 extents");
  if (!llvm::equal(getExtents().getTypes(), getIndices().getTypes()))
    return emitOpError("needs one index of each extent's type");
  return require(*this, getThreads() > 0 && getThreads() <= most_threads && getThreads() % layout::warp_size == 0,
                 "needs a multiple of 32 threads, at most 1024");
}

LogicalResult TensorAtOp::verify() {
  if (getExtents().size() != getStrides().size() || getNumOperands() != 1 + 2 * getExtents().size()) {
    return emitOpError("needs as many strides as extents");
  }
  return verify_indices(*this, getResult(), getExtents());
}

LogicalResult ViewOp::verify() {
  const ArrayRef<int> kinds = getKinds();
  const TensorType source = getSource().getType();
  if (std::cmp_not_equal(kinds.size(), source.getRank()) ||
      llvm::any_of(kinds, [](int kind) { return kind < 0 || kind > 2; })) {
    return emitOpError("needs a kind of 0, 1 or 2 for each axis");
  }
  if (std::cmp_not_equal(llvm::sum_of(kinds), getBounds().size())) return emitOpError("has the wrong number of bounds");
  return require(
      *this,
      getType().getRank() == source.getRank() - llvm::count(kinds, 1) && getType().getElement() == source.getElement(),
      "has the wrong result type");
}

LogicalResult ExtentOp::verify() {
  return require(*this, std::cmp_less(getAxis(), getSource().getType().getRank()), "has no such axis");
}

LogicalResult AllocOp::verify() {
  if (!getLayout()) return success();
  const BufferType type = getType();
  if (isa<SharedLayoutAttr>(*getLayout()) != type.getShared())
    return emitOpError("has a layout of the other kind of tile");
  if (auto fragment = dyn_cast<FragmentLayoutAttr>(*getLayout()))
    return verify_layout(*this, fragment, type.getShape());
  auto shared = cast<SharedLayoutAttr>(*getLayout());
  if (shared.getUnitAxis() < 0 || shared.getUnitAxis() >= type.getRank()) return emitOpError("has no such axis");
  const int64_t row_bytes = (type.getShape()[shared.getUnitAxis()] * bit_width(dtype_of(type)) + 7) / 8;
  const int line = shared.getLineBytes();
  const bool is_panel = line >= 16 && llvm::isPowerOf2_32(line) && row_bytes % line == 0;
  if (shared.getSwizzled()) {
    return require(*this, is_panel && line >= 32 && line <= 128,
                   "needs a swizzle of 32, 64 or 128 bytes that divides the row");
  }
  return require(*this, is_panel || line == row_bytes,
                 "needs lines that are rows, or a power of two from 16 bytes that divides them");
}

LogicalResult SliceOp::verify() {
  const BufferType source = getSource().getType();
  if (failed(verify_indices(*this, getSource(), getOffsets()))) return failure();
  if (getSizes().size() != getOffsets().size()) return emitOpError("needs one size for each axis");
  SmallVector<int64_t> shape;
  for (auto [size, extent] : llvm::zip(getSizes(), source.getShape())) {
    if (size < 0 || size > extent) return emitOpError("is larger than its tile");
    if (size > 0) shape.push_back(size);
  }
  if (shape.empty()) shape.push_back(1);
  return require(*this, getType() == BufferType::get(getContext(), shape, source.getElement(), source.getShared()),
                 "has the wrong result type");
}

LogicalResult ReshapeOp::verify() {
  const BufferType from = getSource().getType(), to = getType();
  if (from.getShared() != to.getShared() || (dtype_of(from) == boolean) != (dtype_of(to) == boolean))
    return emitOpError("has the wrong result type");
  return require(*this, from.getSize() * bit_width(dtype_of(from)) == to.getSize() * bit_width(dtype_of(to)),
                 "needs as many bits in its result as in its source");
}

LogicalResult LoadOp::verify() { return verify_element(*this, getMemory(), getIndices(), getResult()); }

LogicalResult StoreOp::verify() { return verify_element(*this, getMemory(), getIndices(), getValue()); }

LogicalResult AtomicOp::verify() {
  if ((getKind() == AtomicKind::cas) != static_cast<bool>(getExpected()))
    return emitOpError("takes `expected` for cas alone");
  if (getValue().getType() != getType() || (getExpected() && getExpected().getType() != getType())) {
    return emitOpError("needs operands of its result's type");
  }
  if (getType().getIntOrFloatBitWidth() < 16) return emitOpError("needs elements of at least 16 bits");
  return verify_element(*this, getMemory(), getIndices(), getResult());
}

LogicalResult ConvertOp::verify() {
  const Type from = getValue().getType(), to = getType();
  return require(*this, (isa<FloatType>(from) || isa<FloatType>(to)) && !from.isInteger(1) && !to.isInteger(1),
                 "needs a float on one side and no i1");
}

OpFoldResult ConvertOp::fold(FoldAdaptor adaptor) {
  if (getValue().getType() == getType()) return getValue();
  if (!isa_and_present<IntegerAttr, FloatAttr>(adaptor.getValue())) return {};
  auto signed_dtype = [&](Type type) {
    const bool add_sign = getIsUnsigned() && type.isInteger();
    return dtype_of(add_sign ? IntegerType::get(getContext(), type.getIntOrFloatBitWidth(), IntegerType::Unsigned)
                             : type);
  };
  const DType from = signed_dtype(getValue().getType());
  const double value = decode_value(from, bits_of_constant(adaptor.getValue()));
  if (is_integer(from) && std::abs(value) >= 0x1p53) return {};  // it would round twice
  return constant_from_bits(getType(), encode_value(signed_dtype(getType()), value));
}

LogicalResult InlineOp::verify() {
  SmallVector<Type> actual(getValues().getTypes());
  actual.push_back(getType());
  auto matches = [](Type given, Type type) { return is_element(given) && without_sign(given) == type; };
  return require(*this, llvm::equal(getTypes().getAsValueRange<TypeAttr>(), actual, matches), "lists the wrong types");
}

LogicalResult PrintOp::verify() {
  SmallVector<bool> is_real;
  for (StringRef rest = getFormat(); rest.contains('%');) {
    rest = rest.split('%').second;
    if (rest.consume_front("%")) continue;
    const bool real = rest.consume_front("g") || rest.consume_front(".9g") || rest.consume_front(".17g");
    if (!real && !rest.consume_front("lld") && !rest.consume_front("llu"))
      return emitOpError("has an unknown conversion");
    is_real.push_back(real);
  }
  return require(
      *this, llvm::equal(is_real, getValues(), [](bool real, Value value) { return real == value.getType().isF64(); }),
      "has values that do not match its format");
}

LogicalResult ParallelOp::verifyRegions() {
  auto error = [&] { return emitOpError("has a wrong shape: "); };
  if (failed(BufferType::verify(error, getShape(), Float32Type::get(getContext()), false))) return failure();
  const auto types = getBody()->getArgumentTypes();
  if (getBody()->getNumArguments() != getShape().size() ||
      !llvm::all_of(types, [](Type type) { return type.isSignlessInteger(32); })) {
    return emitOpError("needs one i32 index for each axis");
  }
  const WalkResult nested = getBody()->walk([](Operation* op) {
    if (!isa<ParallelOp, AllocOp, CopyInOp, CopyOutOp, CopyOp, FillOp, GemmOp, ReduceOp, ArgmaxOp, CumsumOp, SortOp,
             CombinerOp>(op)) {
      return WalkResult::advance();
    }
    return WalkResult(op->emitOpError("cannot be inside tile.parallel"));
  });
  if (nested.wasInterrupted()) return failure();
  return getLayout() ? verify_layout(*this, *getLayout(), getShape()) : success();
}

LogicalResult CopyInOp::verify() { return verify_window(*this, getTensor(), getIndices(), getTile()); }

LogicalResult CopyOutOp::verify() { return verify_window(*this, getTensor(), getIndices(), getTile()); }

LogicalResult CopyOp::verify() {
  return require(*this, getFrom().getType().getShape() == getTo().getType().getShape(), "needs tiles of one shape");
}

LogicalResult FillOp::verify() {
  return require(*this, getValue().getType() == without_sign(getTile().getType().getElement()),
                 "needs a value of the element type");
}

LogicalResult GemmOp::verify() {
  if (llvm::any_of(getOperandTypes(), [](Type type) { return rank_of(type) != 2; }))
    return emitOpError("needs tiles of two axes");
  if (getC().getType().getShared()) return emitOpError("needs a fragment for c");
  const DType a = dtype_of(getA().getType()), b = dtype_of(getB().getType()), c = dtype_of(getC().getType());
  if (a == boolean || b == boolean || c == boolean || (is_integer(c) && !(is_integer(a) && is_integer(b)))) {
    return emitOpError("cannot sum these element types");
  }
  const auto [m, kept] = oriented(getA(), getTransposeA());
  if (m != getM() || kept * (getMeta() ? 2 : 1) != getK() || oriented(getB(), getTransposeB()).second != getN()) {
    return emitOpError("has shapes that do not agree");
  }
  if (getWarps() &&
      (getWarps()->size() != 2 || llvm::any_of(*getWarps(), [](int warps) { return warps < 1 || warps > 32; }))) {
    return emitOpError("needs 1 to 32 warps along each of M and N");
  }
  if (!getMeta()) return success();
  const DType meta = dtype_of(getMeta().getType());
  if (!llvm::is_contained({i8, i16, i32}, meta) || !llvm::is_contained({f16, bf16, f32, i8, u8, e4m3, e5m2}, a)) {
    return emitOpError("has no sparse form for these element types");
  }
  const auto [rows, words] = oriented(getMeta(), getTransposeMeta());
  return require(*this, rows == m && words * bit_width(meta) / (a == f32 ? 2 : 1) == getK(),
                 "has metadata of the wrong shape");
}

LogicalResult CombinerOp::verifyRegions() {
  const Type type = getIdentity().getType();
  auto result = getBody()->empty() ? nullptr : dyn_cast<CombinedOp>(getBody()->back());
  if (!result || result.getValue().getType() != type ||
      !llvm::equal(getBody()->getArgumentTypes(), std::array{type, type})) {
    return emitOpError("needs two arguments and a result of its identity's type");
  }
  auto is_arithmetic = [](Operation& op) { return op.getNumRegions() == 0 && isMemoryEffectFree(&op); };
  return require(*this, llvm::all_of(*getBody(), is_arithmetic), "may hold only arithmetic");
}

LogicalResult ReduceOp::verify() {
  if ((getKind() == Reduction::custom) != static_cast<bool>(getCombiner()))
    return emitOpError("takes a combiner for custom alone");
  if (getCombiner()) {
    auto combiner = getCombiner().getDefiningOp<CombinerOp>();
    if (!combiner || combiner.getIdentity().getType() != without_sign(getTo().getType().getElement()))
      return emitOpError("needs a combiner of its result's type");
  }
  return verify_reduction(*this, getFrom().getType(), getTo().getType(), getAxis());
}

LogicalResult ArgmaxOp::verify() {
  if (!is_integer(dtype_of(getWhere().getType()))) return emitOpError("needs integers for the places");
  return success(succeeded(verify_reduction(*this, getFrom().getType(), getTo().getType(), getAxis())) &&
                 succeeded(verify_reduction(*this, getFrom().getType(), getWhere().getType(), getAxis())));
}

LogicalResult CumsumOp::verify() {
  if (getAxis() >= getFrom().getType().getShape().size()) return emitOpError("has no such axis");
  return require(*this, getFrom().getType().getShape() == getTo().getType().getShape(), "needs tiles of one shape");
}

LogicalResult SortOp::verify() {
  SmallVector<int64_t> shape(getFrom().getType().getShape());
  const ArrayRef<int64_t> kept = getTo().getType().getShape();
  if (getAxis() >= std::min(shape.size(), kept.size())) return emitOpError("has no such axis");
  shape[getAxis()] = std::min(shape[getAxis()], kept[getAxis()]);
  if (kept != ArrayRef(shape)) return emitOpError("needs a result that is shorter along that axis at most");
  return require(*this,
                 !getWhere() || (getWhere().getType().getShape() == kept && is_integer(dtype_of(getWhere().getType()))),
                 "needs integers of its result's shape for the places");
}

}  // namespace kiln::tile

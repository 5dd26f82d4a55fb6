#include "dialects/tile/types.h"

#include <kiln/error.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/DialectImplementation.h>

namespace kiln::layout {

// MLIR finds this by argument-dependent lookup.
static llvm::hash_code hash_value(const Fragment& layout) {  // NOLINT(misc-use-anonymous-namespace)
  llvm::hash_code hash{0};
  for (const Digits* digits : {&layout.reg, &layout.lane, &layout.warp}) {
    for (const Digit& digit : *digits) hash = llvm::hash_combine(hash, digit.extent, digit.axis, digit.stride);
  }
  return hash;
}

}  // namespace kiln::layout

namespace kiln {

static llvm::hash_code hash_value(const Schedule& schedule) {  // NOLINT(misc-use-anonymous-namespace)
  return llvm::hash_value(schedule.str());
}

}  // namespace kiln

#include "dialects/tile/dialect.cpp.inc"
#include "dialects/tile/enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/attributes.cpp.inc"

namespace kiln::tile {

using namespace mlir;

namespace {

constexpr int most_tensor_axes = 8, most_tile_axes = 4;
constexpr int64_t most_tile_elements = int64_t{1} << 20;

std::optional<DType> find_dtype(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type)) {
    if (integer.isSigned()) return std::nullopt;
    const bool has_sign = integer.isSignless();
    switch (integer.getWidth()) {
      case 1: return has_sign ? std::optional(boolean) : std::nullopt;
      case 4: return has_sign ? i4 : u4;
      case 8: return has_sign ? i8 : u8;
      case 16: return has_sign ? i16 : u16;
      case 32: return has_sign ? i32 : u32;
      case 64: return has_sign ? i64 : u64;
      default: return std::nullopt;
    }
  }
  if (type.isF32()) return f32;
  if (type.isF16()) return f16;
  if (type.isBF16()) return bf16;
  if (type.isF64()) return f64;
  if (isa<Float8E4M3FNType>(type)) return e4m3;
  if (isa<Float8E5M2Type>(type)) return e5m2;
  if (isa<Float4E2M1FNType>(type)) return e2m1;
  if (isa<Float8E8M0FNUType>(type)) return e8m0;
  return std::nullopt;
}

// Whether `op` has `name` as one of these declared attributes, with its declared type.
template <typename... Helpers>
bool has_declared(Operation* op, StringAttr name) {
  return ((name == Helpers::getNameStr() && Helpers(op->getContext()).isAttrPresent(op)) || ...);
}

ParseResult parse_digits(AsmParser& parser, StringRef keyword, layout::Digits& digits) {
  if (parser.parseKeyword(keyword)) return failure();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&]() -> ParseResult {
    layout::Digit& digit = digits.emplace_back();
    if (parser.parseLParen() || parser.parseInteger(digit.extent)) return failure();
    if (succeeded(parser.parseOptionalComma()) &&
        (parser.parseInteger(digit.axis) || parser.parseComma() || parser.parseInteger(digit.stride))) {
      return failure();
    }
    return parser.parseRParen();
  });
}

void print_digits(AsmPrinter& printer, StringRef keyword, const layout::Digits& digits) {
  printer << keyword << " [";
  llvm::interleaveComma(digits, printer, [&](const layout::Digit& digit) {
    printer << "(" << digit.extent;
    if (digit.axis != layout::replica) printer << ", " << digit.axis << ", " << digit.stride;
    printer << ")";
  });
  printer << "]";
}

}  // namespace

Attribute ScheduleAttr::parse(AsmParser& parser, Type /*type*/) {
  std::string words;
  if (parser.parseLess() || parser.parseString(&words) || parser.parseGreater()) return {};
  try {
    return get(parser.getContext(), Schedule::parse(words));
  } catch (const Error& error) {
    parser.emitError(parser.getNameLoc(), error.what());
    return {};
  }
}

void ScheduleAttr::print(AsmPrinter& printer) const { printer << "<\"" << getValue().str() << "\">"; }

LogicalResult TileDialect::verifyOperationAttribute(Operation* op, NamedAttribute attribute) {
  if (has_declared<ArchAttrHelper, PreciseAttrHelper, WideAttrHelper, FrugalAttrHelper, ThreadsAttrHelper,
                   SharedBytesAttrHelper, ScheduleAttrHelper, OptionalPairsAttrHelper, FactsAttrHelper,
                   PinnedAttrHelper, OffsetAttrHelper, RangeAttrHelper, CommentAttrHelper, OrderingAttrHelper,
                   AsyncAttrHelper, StreamingAttrHelper, SeldomAttrHelper, SettledAttrHelper, BlocksAttrHelper,
                   RotatedAttrHelper, ChunksAttrHelper, StagesAttrHelper, HandedBackAttrHelper, ObstacleAttrHelper,
                   GathersAttrHelper, AheadAttrHelper, AlternatesAttrHelper>(op, attribute.getName()))
    return success();
  return op->emitError() << "the attribute " << attribute.getName().getValue() << " is unknown or has the wrong type";
}

void TileDialect::initialize() {
  addTypes<TensorType, BufferType, RingType, CombinerType>();
  addAttributes<FragmentLayoutAttr, SharedLayoutAttr, ScheduleAttr>();
  add_program_ops();
  add_schedule_ops();
}

Operation* TileDialect::materializeConstant(OpBuilder& builder, Attribute value, Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult TensorType::verify(function_ref<InFlightDiagnostic()> emitError, int rank, Type element) {
  if (rank < 0 || rank > most_tensor_axes) return emitError() << "a tensor has at most " << most_tensor_axes << " axes";
  if (!is_element(element)) return emitError() << element << " is not an element type";
  return success();
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, ArrayRef<int64_t> shape, Type element,
                                 bool /*shared*/) {
  if (shape.empty() || shape.size() > most_tile_axes)
    return emitError() << "a tile has 1 to " << most_tile_axes << " axes";
  int64_t size = 1;
  for (const int64_t extent : shape) {
    if (extent < 1 || extent > most_tile_elements / size) {
      return emitError() << "a tile has 1 to " << most_tile_elements << " elements";
    }
    size *= extent;
  }
  if (!is_element(element)) return emitError() << element << " is not an element type";
  return success();
}

int64_t BufferType::getSize() const { return llvm::product_of(getShape()); }

Type BufferType::parse(AsmParser& odsParser) {
  SmallVector<int64_t> shape;
  Type element;
  const SMLoc start = odsParser.getCurrentLocation();
  if (odsParser.parseLess() || odsParser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      odsParser.parseType(element) || odsParser.parseComma()) {
    return {};
  }
  const bool shared = succeeded(odsParser.parseOptionalKeyword("shared"));
  if ((!shared && odsParser.parseKeyword("fragment")) || odsParser.parseGreater()) return {};
  return odsParser.getChecked<BufferType>(start, odsParser.getContext(), ArrayRef<int64_t>(shape), element, shared);
}

void BufferType::print(AsmPrinter& odsPrinter) const {
  odsPrinter << "<";
  for (const int64_t extent : getShape()) odsPrinter << extent << "x";
  odsPrinter << getElement() << (getShared() ? ", shared>" : ", fragment>");
}

Attribute FragmentLayoutAttr::parse(AsmParser& odsParser, Type /*odsType*/) {
  layout::Fragment value;
  if (odsParser.parseLess() || parse_digits(odsParser, "reg", value.reg) || odsParser.parseComma() ||
      parse_digits(odsParser, "lane", value.lane) || odsParser.parseComma() ||
      parse_digits(odsParser, "warp", value.warp) || odsParser.parseGreater()) {
    return {};
  }
  return get(odsParser.getContext(), value);
}

void FragmentLayoutAttr::print(AsmPrinter& odsPrinter) const {
  print_digits(odsPrinter, "<reg", getValue().reg);
  print_digits(odsPrinter, ", lane", getValue().lane);
  print_digits(odsPrinter, ", warp", getValue().warp);
  odsPrinter << ">";
}

Type element_type(MLIRContext* context, DType type) {
  switch (type) {
    case f64: return Float64Type::get(context);
    case f32: return Float32Type::get(context);
    case f16: return Float16Type::get(context);
    case bf16: return BFloat16Type::get(context);
    case e4m3: return Float8E4M3FNType::get(context);
    case e5m2: return Float8E5M2Type::get(context);
    case e2m1: return Float4E2M1FNType::get(context);
    case e8m0: return Float8E8M0FNUType::get(context);
    case boolean: return IntegerType::get(context, 1);
    default:
      return IntegerType::get(context, bit_width(type),
                              is_unsigned_integer(type) ? IntegerType::Unsigned : IntegerType::Signless);
  }
}

Type scalar_type(MLIRContext* context, DType type) { return without_sign(element_type(context, type)); }

Type without_sign(Type element) {
  return element.isUnsignedInteger() ? IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth())
                                     : element;
}

bool is_element(Type type) { return find_dtype(type).has_value(); }

bool is_scalar(Type type) { return is_element(type) && !type.isUnsignedInteger(); }

DType dtype_of(Type type) {
  // The verifiers admit no other types.
  return find_dtype(isa<TensorType, BufferType>(type) ? element_of(type) : type).value_or(i32);
}

Type element_of(Type memory) {
  if (auto tensor = dyn_cast<TensorType>(memory)) return tensor.getElement();
  return cast<BufferType>(memory).getElement();
}

int rank_of(Type memory) {
  if (auto tensor = dyn_cast<TensorType>(memory)) return tensor.getRank();
  return cast<BufferType>(memory).getRank();
}

TypedAttr constant_from_bits(Type type, std::uint64_t bits) {
  const APInt code(type.getIntOrFloatBitWidth(), bits, /*isSigned=*/false, /*implicitTrunc=*/true);
  if (auto real = dyn_cast<FloatType>(type)) return FloatAttr::get(type, APFloat(real.getFloatSemantics(), code));
  return IntegerAttr::get(type, code);
}

std::uint64_t bits_of_constant(Attribute constant) {
  if (auto real = dyn_cast<FloatAttr>(constant)) return real.getValue().bitcastToAPInt().getZExtValue();
  return cast<IntegerAttr>(constant).getValue().getZExtValue();
}

}  // namespace kiln::tile

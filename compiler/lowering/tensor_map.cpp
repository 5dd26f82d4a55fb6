// A view's run-time end needs no map of its own. Its axis is given the extent 2^30, and coordinates slide so that the
// end falls on that bound. One more dimension for each such axis, and a last one that wraps around 2^64, undo the
// slide. Where that would take more than five, two dimensions spell one offset in bytes, which undoes the slides and
// moves along the axes that the tile does not cover.
#include "compiler/lowering/tensor_map.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Expr;

namespace {

constexpr int slide = 1 << 30, wraps = 1 << 26;
constexpr int64_t wrap_stride = int64_t{1} << 38;  // `wraps` of these are 2^64
constexpr int low_bits = 34;                       // of a folded offset, for the first of its dimensions

// No extent passes 2^30, so what is out of range stays so.
Int bounded(Int index) { return index.value.getType().isInteger(32) ? index : min(max(index, -slide), slide).narrow(); }

}  // namespace

MappedTensor::MappedTensor(Lowering& lowering, Scope& scope, const Transfer& transfer, ArrayRef<int> box, MapUse use,
                           int edge_axis)
    : lowering_(lowering),
      emit_(lowering.emit),
      scope_(scope),
      transfer_(transfer),
      sliding_(transfer.sliding_axes()),
      bits_(transfer.layout.bits) {
  order_.push_back(transfer.axes[transfer.layout.unit_axis]);
  for (const int axis :
       llvm::concat<int>(llvm::to_vector(llvm::reverse(transfer.axes)),
                         llvm::to_vector(llvm::reverse(llvm::seq(static_cast<int>(transfer.indices.size())))))) {
    if (llvm::is_contained(order_, axis)) continue;
    (transfer.folds_axes() && !llvm::is_contained(transfer.axes, axis) ? folded_ : order_).push_back(axis);
  }
  const int argument = lowering.argument_numbers.at(root_of(transfer.tensor).getDefiningOp());
  runtime::TensorMap map = describe(argument, lowering.program.signature.arguments[argument].extents, box);
  map.is_stored = use != MapUse::load;
  if (use == MapUse::add) map.added = dtype_of(transfer.tensor);
  if (edge_axis >= 0) map.edge = static_cast<int>(llvm::find(order_, transfer.axes[edge_axis]) - order_.begin());
  std::vector<runtime::TensorMap>& maps = lowering.program.tensor_maps;
  const auto same = llvm::find_if(maps, [&](const runtime::TensorMap& other) {
    return std::tie(other.argument, other.extents, other.strides, other.box, other.swizzle_bytes, other.edge,
                    other.is_stored, other.added) == std::tie(map.argument, map.extents, map.strides, map.box,
                                                              map.swizzle_bytes, map.edge, map.is_stored, map.added);
  });
  const int index = static_cast<int>(same - maps.begin());
  if (same == maps.end()) maps.push_back(map);
  map_ = lowering.parameter({runtime::Parameter::Kind::tensor_map, index}, emit_.opaque("KILN_MAP"),
                            name_of(transfer.tensor) + (edge_axis >= 0 ? "_edge" : "_map"));
}

SmallVector<Value> MappedTensor::coordinates(ArrayRef<Int> steps) {
  SmallVector<Value> own, ends;
  for (const int axis : order_) {
    const Bounds bounds = bounds_of(transfer_.tensor, axis);
    const auto* covered = llvm::find(transfer_.axes, axis);
    const Int high = emit_(scope_[bounds.high]);
    Int index = emit_(scope_[transfer_.indices[axis]]);
    if (covered != transfer_.axes.end()) index = index + steps[covered - transfer_.axes.begin()];
    const bool slides = llvm::is_contained(sliding_, axis), is_unit = axis == order_[0];
    if (slides) {
      index = min(index - high, 0);
      ends.push_back(bounded(max(high, 0)) / (is_unit ? 8 * layout::vector_bytes / bits_ : 1));
    } else if (bounds.is_clipped()) {
      index = select((index >= scope_[bounds.low]) & (index < high), index, slide);
    }
    index = bounded(index);
    if (is_unit && bits_ == 4) index = index >> 1;
    own.push_back(slides ? index + slide : index);
  }
  if (!ends.empty()) ends.push_back(emit_.number(wraps));
  llvm::append_range(own, transfer_.folds_axes() ? folded_offset() : ends);
  return own;
}

SmallVector<Value> MappedTensor::folded_offset() {
  auto declared = root_of(transfer_.tensor).getDefiningOp<tile::TensorOp>();
  Int offset = emit_.number(0).wide(), inside = emit_.truth(true);
  // These wrap, as the addresses do.
  auto add = [&](Int steps, int axis) {
    const Int stride = emit_(lowering_.stride_of(declared, axis));
    const Value bytes = emit_.fold<arith::MulIOp>(steps.wide(), bits_ == 4 ? stride >> 1 : stride * (bits_ / 8));
    offset = emit_(emit_.fold<arith::AddIOp>(offset, bytes));
  };
  for (const int axis : folded_) {
    const Bounds bounds = bounds_of(transfer_.tensor, axis);
    const Int index = emit_(scope_[transfer_.indices[axis]]);
    inside =
        inside & (index >= (bounds.low ? Operand(scope_[bounds.low]) : Operand(0))) & (index < scope_[bounds.high]);
    add(index, axis);
  }
  for (const int axis : sliding_) {
    const Int end = max(emit_(scope_[bounds_of(transfer_.tensor, axis).high]), 0).wide();
    if (axis == order_[0] && bits_ == 4) {
      offset = emit_(emit_.fold<arith::AddIOp>(offset, (end >> 1) - slide));
    } else {
      add(end - slide, axis);
    }
  }
  fall_back_on(offset, name_of(transfer_.tensor) + "_bytes");
  return {select(inside, ((offset >> 4) & (slide - 1)).narrow(), slide), ((offset >> low_bits) & (slide - 1)).narrow()};
}

runtime::TensorMap MappedTensor::describe(int argument, ArrayRef<Expr> extents, ArrayRef<int> box) const {
  using Op = Expr::Op;
  auto apply = [](Op op, const Expr& left, int64_t right) { return Expr::binary(op, left, Expr::constant(right)); };
  auto in_bytes = [&](const Expr& elements) {
    return bits_ == 4 ? apply(Op::div, elements, 2) : apply(Op::mul, elements, bits_ / 8);
  };
  const int element_bytes = std::max(bits_ / 8, 1);
  runtime::TensorMap map{
      .argument = argument, .element_bytes = element_bytes, .swizzle_bytes = transfer_.layout.swizzle_bytes()};
  std::vector<Expr> end_extents, end_strides;
  Expr undo = Expr::constant(wrap_stride);
  for (const int axis : order_) {
    const bool is_unit = axis == order_[0];
    const auto* covered = llvm::find(transfer_.axes, axis);
    const Expr stride = is_unit ? Expr::constant(element_bytes) : in_bytes({Op::stride, argument, axis});
    const Expr extent = is_unit && bits_ == 4 ? apply(Op::ceil_div, extents[axis], 2) : extents[axis];
    map.box.push_back(
        covered == transfer_.axes.end() ? 1 : box[covered - transfer_.axes.begin()] / (is_unit && bits_ == 4 ? 2 : 1));
    if (!is_unit) map.strides.push_back(stride);
    if (!llvm::is_contained(sliding_, axis)) {
      map.extents.push_back(extent);
      continue;
    }
    map.extents.push_back(apply(Op::mul, apply(Op::min, extent, 1), slide));
    end_extents.push_back(
        apply(Op::add, is_unit ? apply(Op::div, extent, layout::vector_bytes / element_bytes) : extent, 1));
    end_strides.push_back(is_unit ? Expr::constant(layout::vector_bytes) : stride);
    undo = Expr::binary(Op::sub, undo, apply(Op::mul, stride, slide / wraps));
  }
  if (transfer_.folds_axes()) {
    Expr some = Expr::constant(1);
    for (const int axis : folded_) some = Expr::binary(Op::min, some, extents[axis]);
    end_extents = {apply(Op::mul, some, slide), Expr::constant(slide)};
    end_strides = {Expr::constant(layout::vector_bytes), Expr::constant(int64_t{1} << low_bits)};
  } else if (!end_extents.empty()) {
    end_extents.push_back(Expr::constant(wraps + 1));
    end_strides.push_back(undo);
  }
  llvm::append_range(map.extents, end_extents);
  llvm::append_range(map.strides, end_strides);
  map.box.resize(map.extents.size(), 1);
  return map;
}

}  // namespace kiln::compiler

// Lowers fetches and flushes to TMA, and describes their tensor maps.
//
// A view's run-time end needs no map of its own. Its axis is given the extent 2^30, and coordinates slide so that the
// end falls on that bound. One more dimension for each such axis, and a last one that wraps around 2^64, undo the
// slide.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/transfers.h"
#include "compiler/lowering/memory.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Expr;

namespace {

constexpr int slide = 1 << 30, wraps = 1 << 26;
constexpr int64_t wrap_stride = int64_t{1} << 38;  // `wraps` of these are 2^64

class MappedTensor {
 public:
  MappedTensor(Lowering& lowering, Scope& scope, const Transfer& transfer, ArrayRef<int> box)
      : emit_(lowering.emit),
        scope_(scope),
        transfer_(transfer),
        sliding_(transfer.sliding_axes()),
        bits_(transfer.layout.bits) {
    order_.push_back(transfer.axes[transfer.layout.unit_axis]);
    for (const int axis :
         llvm::concat<int>(llvm::to_vector(llvm::reverse(transfer.axes)),
                           llvm::to_vector(llvm::reverse(llvm::seq(static_cast<int>(transfer.indices.size())))))) {
      if (!llvm::is_contained(order_, axis)) order_.push_back(axis);
    }
    const int argument = lowering.argument_number(root_of(transfer.tensor).getDefiningOp());
    const runtime::TensorMap map = describe(argument, lowering.program.signature.arguments[argument].extents, box);
    std::vector<runtime::TensorMap>& maps = lowering.program.tensor_maps;
    const auto same = llvm::find_if(maps, [&](const runtime::TensorMap& other) {
      return std::tie(other.argument, other.extents, other.strides, other.box, other.swizzle_bytes) ==
             std::tie(map.argument, map.extents, map.strides, map.box, map.swizzle_bytes);
    });
    const int index = static_cast<int>(same - maps.begin());
    if (same == maps.end()) maps.push_back(map);
    map_ = lowering.parameter({runtime::Parameter::Kind::tensor_map, index},
                              simt::OpaqueType::get(emit_.getContext(), "const __grid_constant__ TensorMap"),
                              name_of(transfer.tensor) + "_map");
  }

  Value map() const { return map_; }

  /// The coordinates of the box that starts `steps` into the window, along each of the tile's axes.
  SmallVector<Value> coordinates(ArrayRef<Int> steps) {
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
    llvm::append_range(own, ends);
    if (!ends.empty()) own.push_back(emit_.number(wraps));
    return own;
  }

 private:
  // No extent passes 2^30, so what is out of range stays so.
  static Int bounded(Int index) {
    return index.value.getType().isInteger(32) ? index : min(max(index, -slide), slide).narrow();
  }

  runtime::TensorMap describe(int argument, ArrayRef<Expr> extents, ArrayRef<int> box) const {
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
      map.box.push_back(covered == transfer_.axes.end()
                            ? 1
                            : box[covered - transfer_.axes.begin()] / (is_unit && bits_ == 4 ? 2 : 1));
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
    if (end_extents.empty()) return map;
    end_extents.push_back(Expr::constant(wraps + 1));
    end_strides.push_back(undo);
    llvm::append_range(map.extents, end_extents);
    llvm::append_range(map.strides, end_strides);
    map.box.resize(map.extents.size(), 1);
    return map;
  }

  Emitter& emit_;
  Scope& scope_;
  const Transfer& transfer_;
  SmallVector<int> order_, sliding_;  // the tensor's axes, innermost first
  int bits_;
  Value map_;
};

// Digits of a fragment's registers: where each moves, and the register's number along axis 0.
struct RegisterDigits {
  layout::Digits places, numbers;
};

}  // namespace

void Lowering::lower(tile::FetchOp fetch, Scope& scope) {
  const Transfer transfer = Transfer::of(fetch);
  note(fetch, fetch.getMulticast() ? "TMA, multicast to two blocks" : "TMA");
  emit.when(alone ? emit.truth(true) : equal(thread, 0), [&] {
    const Int barrier = fill_barrier(ring_of(fetch.getTile())), slot = slot_of(fetch.getTile());
    if (!alone)
      emit.call("expect_bytes", {barrier, emit.number(fetch.getTile().getType().getSize() * transfer.layout.bits / 8)});
    // Each block of a pair loads every other box.
    auto load = [&](ArrayRef<int> box, bool multicast) {
      MappedTensor tensor(*this, scope, transfer, box);
      layout::Digits boxes;
      for (auto [axis, extent] : llvm::enumerate(box))
        boxes.push_back({static_cast<int>(transfer.layout.shape[axis]) / extent, static_cast<int>(axis), extent});
      const Int rank = multicast ? emit(emit.compute("cluster_rank", {}, emit.getI32Type())) : emit.number(0);
      if (multicast) set_range(rank, 0, 1);
      emit.unrolled(layout::count(boxes), multicast ? 2 : 1, "box", [&](Int number) {
        const auto steps = llvm::map_to_vector(llvm::seq(static_cast<int>(box.size())),
                                               [&](int axis) { return position(boxes, number + rank, axis); });
        const SharedOffset offset = shared_offset(transfer.layout, steps, /*swizzle=*/false);
        SmallVector<Value> values{slot + offset.varying + offset.fixed, tensor.map(), barrier};
        if (multicast) values.push_back(emit.number(3));
        llvm::append_range(values, tensor.coordinates(steps));
        emit.call(multicast ? "tma_multicast" : "tma_load", values);
      });
    };
    emit.branch(
        fetch.getMulticast() ? paired : emit.truth(false), [&] { load(*transfer.half_box(), true); },
        [&] { load(transfer.box(), false); });
  });
}

void Lowering::lower(tile::FlushOp flush, Scope& scope) {
  const layout::Fragment& layout = *layout_of(flush.getTile());
  const ArrayRef<int64_t> staged = shape_of(flush.getStaging());
  const int bits = bits_of(flush.getTile()),
            buffers = static_cast<int>(staged[0]) * layout::warp_size / layout.threads();
  const int unit = flush.getAxes()[1] == unit_axis_of(flush.getTensor()) ? 1 : 0, other = 1 - unit;
  const SmallVector<int> axes{flush.getAxes()[other], flush.getAxes()[unit]};
  const Transfer transfer{flush.getTensor(), flush.getIndices(), axes,
                          layout::Shared::choose(staged.drop_front(), bits, 1)};
  MappedTensor tensor(*this, scope, transfer, transfer.box());

  RegisterDigits inside, across;
  int weight = 1;
  for (const layout::Digit& digit : layout::factorize(layout.reg)) {
    RegisterDigits& part = digit.stride * digit.extent <= staged[digit.axis == unit ? 2 : 1] ? inside : across;
    part.places.push_back(digit);
    part.numbers.push_back({digit.extent, 0, std::exchange(weight, weight * digit.extent)});
  }
  for (layout::Digits* digits : {&inside.places, &inside.numbers, &across.places, &across.numbers})
    *digits = layout::simplify(*digits);
  const layout::Digit first = inside.places.empty() ? layout::Digit() : inside.places[0];
  const int adjacent = inside.numbers.empty() || inside.numbers[0].stride != 1 ? 1 : inside.numbers[0].extent;
  const auto moves = MatrixMove::options({inside.places, layout.lane, {}}, bits, 4 * 32 / bits);
  const auto move = llvm::find_if(moves, [&](const MatrixMove& option) { return option.along == unit; });
  const bool by_matrices = move != moves.end();
  const int width = by_matrices                               ? move->registers
                    : first.axis == unit && first.stride == 1 ? std::gcd(first.extent, 8 * layout::vector_bytes / bits)
                                                              : 1;
  note(flush, by_matrices ? "stmatrix, then TMA" : "stores to shared memory, then TMA");

  // A map of an empty tensor is only a placeholder.
  Int has_elements = emit.truth(true);
  for (int axis = 0; std::cmp_less(axis, flush.getIndices().size()); ++axis)
    has_elements = has_elements & (emit(scope[bounds_of(flush.getTensor(), axis).extent]) > 0);
  const Type element = tile::scalar_type(emit.getContext(), dtype_of(flush.getTile()));
  emit.unrolled(layout::count(across.places), 1, "piece", [&](Int piece) {
    if (Operation* feeder = feeder_of(flush)) lower_piece(cast<tile::ParallelOp>(feeder), scope, across.places, piece);
    emit.setLoc(without_name(flush.getLoc()));
    const Int buffer = slot_of(flush.getStaging()) + (warp * buffers + piece % buffers) * transfer.layout.bytes();
    emit.when(elected(), [&] {
      emit.branch(
          buffers > 1 ? piece > 0 : emit.truth(false), [&] { emit.call("wait_store_reads<1>"); },
          [&] { emit.call("wait_store_reads<0>"); });
    });
    emit.call("sync_warp");
    emit.unrolled(layout::count(inside.places), width, "r", [&](Int start) {
      const Value values = emit.array(element, width, "values");
      const int step = std::gcd(width, adjacent);
      emit.unrolled(width, step, "e", [&](Int part) {
        emit.set(values,
                 emit.get(fragments.at(flush.getTile()),
                          position(across.numbers, piece, 0) + position(inside.numbers, start + part, 0), step),
                 part);
      });
      auto along = [&](int axis) {
        return position(by_matrices ? move->lane : layout.lane, lane(), axis) + position(inside.places, start, axis);
      };
      const SharedOffset offset = shared_offset(transfer.layout, {along(other), along(unit)}, /*swizzle=*/true);
      const Int address = buffer + offset.varying + offset.fixed;
      check_banks(*this, flush, flush.getStaging(), address, by_matrices ? layout::vector_bytes : width * bits / 8);
      emit.call(by_matrices ? fmt::format("store_matrices<{}>", move->transposed) : "store_shared",
                {address, emit.get(values, emit.number(0), width)});
    });
    emit.call("fence_async_shared");
    emit.call("sync_warp");
    emit.when(elected() & has_elements, [&] {
      auto along = [&](int axis) { return position(layout.warp, warp, axis) + position(across.places, piece, axis); };
      SmallVector<Value> values{buffer, tensor.map()};
      llvm::append_range(values, tensor.coordinates({along(other), along(unit)}));
      emit.call("tma_store", values);
      emit.call("commit_stores");
    });
  });
}

}  // namespace kiln::compiler

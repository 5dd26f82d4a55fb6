// Lowers a fetch to TMA loads.
//
// TMA takes about three times as long to fill a line with zeros as to load one, so a block at a tensor's edge would be
// the slowest. Once every slot of the ring holds those zeros, only the strips before them are loaded.
#include "compiler/analysis/effects.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/tensor_map.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// A tile cut along one axis.
struct Strips {
  int axis = 0, width = 0, count = 0;
  int loops = 0;  // around the fetch, in which the edge stays where it is
};

bool is_invariant(Value value, scf::ForOp loop) {
  auto is_given_inside = [&](Value operand) {
    return isa<BlockArgument>(operand) && loop->isAncestor(operand.getParentBlock()->getParentOp());
  };
  Operation* source = value.getDefiningOp();
  if (!source || !loop->isAncestor(source)) return !is_given_inside(value);
  llvm::SetVector<Operation*> slice;
  add_backward_slice(source, loop, slice);
  slice.insert(source);
  return llvm::none_of(slice, [&](Operation* op) {
    return op->getNumRegions() > 0 || llvm::any_of(op->getOperands(), is_given_inside);
  });
}

// The strips along the axis on which the window stays put from trip to trip, if nothing else writes the tile.
std::optional<Strips> strips_of(tile::FetchOp fetch) {
  constexpr int least_lines = 8, most_strips = 10;
  const Transfer transfer = Transfer::of(fetch);
  const layout::Shared& layout = transfer.layout;

  auto is_other_write = [&](Operation* user) { return user != fetch && writes(effects_of(user), fetch.getTile()); };
  if (layout.shape.size() != 2 || llvm::any_of(users_of(fetch.getTile()), is_other_write)) return std::nullopt;
  for (const int axis : {1 - layout.unit_axis, layout.unit_axis}) {
    const Value index = transfer.indices[transfer.axes[axis]];
    const Value high = bounds_of(transfer.tensor, transfer.axes[axis]).high;
    int loops = 0;
    auto loop = dyn_cast<scf::ForOp>(fetch->getParentOp());
    for (; loop && is_invariant(index, loop) && is_invariant(high, loop);
         loop = dyn_cast<scf::ForOp>(loop->getParentOp()))
      ++loops;
    if (loops == 0) continue;
    const auto extent = static_cast<int>(layout.shape[axis]);
    int width = axis == layout.unit_axis ? transfer.box()[axis] : least_lines;
    while (axis != layout.unit_axis && width < extent && (extent % width != 0 || extent / width > most_strips))
      width += least_lines;
    const Facts start = facts_of(index), end = facts_of(high);
    const bool has_no_edge =
        start.high <= end.low - extent || (start.multiple % extent == 0 && end.multiple % extent == 0);
    if (width < extent && width <= transfer.box()[axis] && !has_no_edge)
      return Strips{axis, width, extent / width, loops};
  }
  return std::nullopt;
}

class Fetcher {
 public:
  Fetcher(Lowering& lowering, tile::FetchOp fetch, Scope& scope)
      : lowering_(lowering),
        emit_(lowering.emit),
        scope_(scope),
        fetch_(fetch),
        transfer_(Transfer::of(fetch)),
        ring_(ring_of(fetch.getTile())),
        barrier_(lowering.fill_barrier(ring_)),
        slot_(lowering.slot_of(fetch.getTile())) {}

  void lower() {
    const std::optional<Strips> strips = strips_of(fetch_);
    const int64_t bytes = fetch_.getTile().getType().getSize() * transfer_.layout.bits / 8;
    if (!strips) {
      expect(emit_.number(bytes));
      return load_whole();
    }
    const Int needed = strips_to_load(*strips);
    expect(needed * (bytes / strips->count));
    emit_.branch(equal(needed, strips->count), [&] { load_whole(); }, [&] { load_strips(*strips, needed); });
  }

 private:
  void expect(Int bytes) {
    if (!lowering_.alone) return void(emit_.call("expect_bytes", {barrier_, bytes}));
    Int& sum = lowering_.rings[ring_].expected_bytes;
    sum = sum + bytes;
  }

  Int strips_to_load(const Strips& strips) {
    Value fills;
    {
      const OpBuilder::InsertionGuard guard(emit_);
      Operation* outermost = emit_.getInsertionBlock()->getParentOp();
      for (int left = strips.loops; !isa<scf::ForOp>(outermost) || --left > 0;) outermost = outermost->getParentOp();
      emit_.setInsertionPoint(outermost);
      fills = emit_.variable(emit_.getI32Type(), name_of(fetch_.getTile()) + "_fills", emit_.number(0));
    }
    const int axis = transfer_.axes[strips.axis], stages = static_cast<int>(ring_.getStages());
    const Int room = emit_(scope_[bounds_of(transfer_.tensor, axis).high]).wide() - scope_[transfer_.indices[axis]];
    const Int in_range = emit_(
        named((min(max(room, 0), strips.count * strips.width).narrow() + (strips.width - 1)) / strips.width, "strips"));
    const Int earlier = emit_(emit_.get(fills));
    emit_.set(fills, emit_.make<arith::AddIOp>(earlier, emit_.number(1)));  // it may wrap, which only costs time
    return emit_(named(select(earlier >= stages, in_range, strips.count), "needed"));
  }

  // The digits that count the boxes in the tile.
  layout::Digits digits_of(ArrayRef<int> box) const {
    layout::Digits boxes;
    for (auto [axis, extent] : llvm::enumerate(box))
      boxes.push_back({static_cast<int>(transfer_.layout.shape[axis]) / extent, static_cast<int>(axis), extent});
    return boxes;
  }

  SmallVector<Int> start_of(const layout::Digits& boxes, Int number) const {
    return llvm::map_to_vector(llvm::seq(static_cast<int>(transfer_.axes.size())),
                               [&](int axis) { return position(boxes, number, axis); });
  }

  void load(MappedTensor& tensor, ArrayRef<Int> start, bool multicast) {
    const SharedOffset offset = shared_offset(transfer_.layout, start, /*swizzle=*/false);
    SmallVector<Value> values{slot_ + offset.varying + offset.fixed, tensor.map(), barrier_};
    if (multicast) values.push_back(emit_.number(3));
    llvm::append_range(values, tensor.coordinates(start));
    emit_.call(multicast ? "tma_multicast" : "tma_load", values);
  }

  // With multicast, each block of a pair loads every other box.
  void load_boxes(ArrayRef<int> box, bool multicast) {
    MappedTensor tensor(lowering_, scope_, transfer_, box);
    const layout::Digits boxes = digits_of(box);
    const Int rank = multicast ? emit_(emit_.compute("cluster_rank", {}, emit_.getI32Type())) : emit_.number(0);
    if (multicast) set_range(rank, 0, 1);
    emit_.unrolled(layout::count(boxes), multicast ? 2 : 1, "box",
                   [&](Int number) { load(tensor, start_of(boxes, number + rank), multicast); });
  }

  void load_whole() {
    emit_.branch(
        fetch_.getMulticast() ? lowering_.paired : emit_.truth(false), [&] { load_boxes(*transfer_.half_box(), true); },
        [&] { load_boxes(transfer_.box(), false); });
  }

  void load_strips(const Strips& strips, Int needed) {
    SmallVector<int> box = transfer_.box();
    box[strips.axis] = strips.width;
    MappedTensor tensor(lowering_, scope_, transfer_, box);
    layout::Digits boxes = digits_of(box);
    boxes.erase(boxes.begin() + strips.axis);
    auto loop = emit_.make<scf::ForOp>(emit_.number(0).value, needed.value, emit_.number(1).value);
    loop->setAttr(simt::unroll_attribute, emit_.getI32IntegerAttr(1));
    emit_.setInsertionPointToStart(loop.getBody());
    emit_.unrolled(layout::count(boxes), 1, "box", [&](Int number) {
      SmallVector<Int> start = start_of(boxes, number);
      start[strips.axis] = emit_(named(loop.getInductionVar(), "strip")) * strips.width;
      load(tensor, start, /*multicast=*/false);
    });
    emit_.setInsertionPointAfter(loop);
  }

  Lowering& lowering_;
  Emitter& emit_;
  Scope& scope_;
  tile::FetchOp fetch_;
  Transfer transfer_;
  tile::RingOp ring_;
  Int barrier_, slot_;
};

}  // namespace

void Lowering::lower(tile::FetchOp fetch, Scope& scope) {
  note(fetch, fetch.getMulticast() ? "TMA, multicast to two blocks" : "TMA");
  emit.when(alone ? emit.truth(true) : equal(thread, 0), [&] { Fetcher(*this, fetch, scope).lower(); });
}

}  // namespace kiln::compiler

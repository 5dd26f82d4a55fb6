// Lowers a fetch to TMA loads.
//
// TMA takes about three times as long to fill a line with zeros as to load one, so a block at a tensor's edge would be
// the slowest. Once every slot of the ring holds those zeros, only the lines before them are loaded. Each load costs
// the producer time too, so a map whose box the launcher cuts to the tensor's last lines brings them in one.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/tensor_map.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Where a window may reach past the end of its tensor.
struct Edge {
  int axis = 0;           // of the tile
  SmallVector<int> box;   // those that hold no element are left out
  int loops = 0;          // around the fetch, in which the edge stays where it is
  bool has_map = false;   // for the box in which the tensor ends
  bool is_shared = true;  // whether the cluster shares these boxes as it does the whole tile's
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

// The edge along the axis on which the window stays put from trip to trip, if nothing else writes the tile.
std::optional<Edge> edge_of(tile::FetchOp fetch, ArrayRef<int> box) {
  constexpr int least_lines = 8, most_strips = 10;
  const Transfer transfer = Transfer::of(fetch);
  const layout::Shared& layout = transfer.layout;

  auto is_other_write = [&](Operation* user) {
    auto other = dyn_cast<tile::FetchOp>(user);
    return user != fetch && writes(effects_of(user), fetch.getTile()) && !(other && other.getToCache());
  };
  if (layout.shape.size() != 2 || llvm::any_of(users_of(fetch.getTile()), is_other_write)) return std::nullopt;
  for (const int axis : {1 - layout.unit_axis, layout.unit_axis}) {
    const Value index = transfer.indices[transfer.axes[axis]];
    const Bounds bounds = bounds_of(transfer.tensor, transfer.axes[axis]);
    Edge edge{axis, SmallVector<int>(box)};
    auto loop = dyn_cast<scf::ForOp>(fetch->getParentOp());
    for (; loop && is_invariant(index, loop) && is_invariant(bounds.high, loop);
         loop = dyn_cast<scf::ForOp>(loop->getParentOp()))
      ++edge.loops;
    const auto extent = static_cast<int>(layout.shape[axis]);
    const Facts start = facts_of(index), end = facts_of(bounds.high);
    const bool has_no_edge =
        start.high <= end.low - extent || (start.multiple % extent == 0 && end.multiple % extent == 0);
    if (edge.loops == 0 || has_no_edge) continue;
    edge.has_map = axis != layout.unit_axis && !bounds.is_clipped();
    if (axis != layout.unit_axis && !edge.has_map) {
      // Only the device knows where a view ends, so each block loads narrow strips for itself.
      int width = least_lines;
      while (width < extent && (extent % width != 0 || extent / width > most_strips)) width += least_lines;
      if (width >= extent || width > transfer.box()[axis]) continue;
      edge.box[axis] = width;
      edge.is_shared = false;
    }
    if (edge.has_map || edge.box[axis] < extent) return edge;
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
        sharers_(fetch.getMulticast() ? lowering.schedule.cluster.at(*fetch.getMulticast()) : 1),
        box_(sharers_ > 1 ? *transfer_.shared_box(sharers_) : transfer_.box()) {}

  void ask_cache() {
    MappedTensor tensor(lowering_, scope_, transfer_, box_);
    const layout::Digits boxes = digits_of(box_);
    // Blocks that may turn out not to share ask for all of it.
    const int step = lowering_.kernel->hasAttr(optional_pairs_attribute) ? 1 : sharers_;
    emit_.unrolled(layout::count(boxes), step, "box", [&](Int number) {
      SmallVector<Value> values{tensor.map()};
      llvm::append_range(values, tensor.coordinates(start_of(boxes, step > 1 ? number + place() : number)));
      emit_.call("tma_prefetch", values);
    });
  }

  void fill_slot() {
    ring_ = ring_of(fetch_.getTile());
    barrier_ = lowering_.fill_barrier(ring_);
    slot_ = lowering_.slot_of(fetch_.getTile());
    const std::optional<Edge> edge = edge_of(fetch_, box_);
    const int64_t bytes = fetch_.getTile().getType().getSize() * transfer_.layout.bits / 8;
    if (!edge) {
      expect(emit_.number(bytes));
      return load_whole();
    }
    const int64_t extent = transfer_.layout.shape[edge->axis], unit = edge->has_map ? 1 : edge->box[edge->axis];
    const Int needed = extent_to_load(*edge);
    expect(needed / unit * (bytes * unit / extent));
    emit_.branch(equal(needed, extent), [&] { load_whole(); }, [&] { load_edge(*edge, needed); });
  }

 private:
  void expect(Int bytes) {
    if (!lowering_.alone) return void(emit_.call("expect_bytes", {barrier_, bytes}));
    Int& sum = lowering_.rings[ring_].expected_bytes;
    sum = sum + bytes;
  }

  Int extent_to_load(const Edge& edge) {
    Value fills;
    {
      const OpBuilder::InsertionGuard guard(emit_);
      Operation* outermost = emit_.getInsertionBlock()->getParentOp();
      for (int left = edge.loops; !isa<scf::ForOp>(outermost) || --left > 0;) outermost = outermost->getParentOp();
      emit_.setInsertionPoint(outermost);
      fills = emit_.variable(emit_.getI32Type(), name_of(fetch_.getTile()) + "_fills", emit_.number(0));
    }
    const int axis = transfer_.axes[edge.axis], width = edge.box[edge.axis];
    const int64_t extent = transfer_.layout.shape[edge.axis];
    const Int high = emit_(scope_[bounds_of(transfer_.tensor, axis).high]);
    const Int room = emit_(named(min(max(high.wide() - scope_[transfer_.indices[axis]], 0), extent).narrow(), "room"));
    Int in_range = (room + (width - 1)) / width * width;
    if (edge.has_map) in_range = select(equal(room % width, high % width), room, in_range);
    const Int earlier = emit_(emit_.get(fills));
    emit_.set(fills, emit_.make<arith::AddIOp>(earlier, emit_.number(1)));  // it may wrap, which only costs time
    return emit_(named(select(earlier >= static_cast<int>(ring_.getStages()), in_range, extent), "needed"));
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

  int rank_stride() { return lowering_.rank_stride(static_cast<int>(*fetch_.getMulticast())); }
  // Among the blocks that share the fetch.
  Int place() { return lowering_.rank() / rank_stride() % sharers_; }

  // Their ranks, as bits.
  Int mask() {
    int lowest = 0;
    for (int sharer = 0; sharer < sharers_; ++sharer) lowest |= 1 << sharer * rank_stride();
    return emit_.number(lowest) << (lowering_.rank() & ~((sharers_ - 1) * rank_stride()));
  }

  // `ranks` is null for this block alone.
  void load(MappedTensor& tensor, ArrayRef<Int> start, Value ranks) {
    const SharedOffset offset = shared_offset(transfer_.layout, start, /*swizzle=*/false);
    SmallVector<Value> values{slot_ + offset.varying + offset.fixed, tensor.map(), barrier_};
    if (ranks) values.push_back(ranks);
    llvm::append_range(values, tensor.coordinates(start));
    emit_.call(ranks ? "tma_multicast" : "tma_load", values);
  }

  // The blocks that share a fetch take its boxes in turn.
  void load_boxes(ArrayRef<int> box, bool shared, int edge_axis = -1) {
    MappedTensor tensor(lowering_, scope_, transfer_, box, edge_axis);
    const layout::Digits boxes = digits_of(box);
    emit_.unrolled(layout::count(boxes), shared ? sharers_ : 1, "box", [&](Int number) {
      load(tensor, start_of(boxes, shared ? number + place() : number), shared ? mask() : Value());
    });
  }

  void load_whole() {
    emit_.branch(
        sharers_ > 1 ? lowering_.shares : emit_.truth(false), [&] { load_boxes(box_, true); },
        [&] { load_boxes(transfer_.box(), false); });
  }

  void load_edge(const Edge& edge, Int needed) {
    if (sharers_ == 1 && edge.box[edge.axis] == transfer_.layout.shape[edge.axis])
      return emit_.when(needed > 0, [&] { load_boxes(edge.box, /*shared=*/false, edge.axis); });
    MappedTensor tensor(lowering_, scope_, transfer_, edge.box);
    layout::Digits boxes = digits_of(edge.box);
    if (edge.axis == 0) std::swap(boxes[0], boxes[1]);
    const int width = edge.box[edge.axis];
    Int first = emit_.number(0), step = emit_.number(1);
    Value ranks;
    if (sharers_ > 1 && edge.is_shared) {
      first = select(lowering_.shares, place(), 0);
      step = select(lowering_.shares, sharers_, 1);
      ranks = select(lowering_.shares, mask(), emit_.number(1) << lowering_.rank());
    }
    const Int end = (needed + (width - 1)) / width * boxes[0].extent;
    auto loop = emit_.make<scf::ForOp>(first.value, end.value, step.value);
    loop->setAttr(simt::unroll_attribute, emit_.getI32IntegerAttr(1));
    const OpBuilder::InsertionGuard guard(emit_);
    emit_.setInsertionPointToStart(loop.getBody());
    const SmallVector<Int> start = start_of(boxes, emit_(named(loop.getInductionVar(), "box")));
    emit_.branch(
        edge.has_map ? start[edge.axis] + width > needed : emit_.truth(false),
        [&] {
          MappedTensor last(lowering_, scope_, transfer_, edge.box, edge.axis);
          load(last, start, ranks);
        },
        [&] { load(tensor, start, ranks); });
  }

  Lowering& lowering_;
  Emitter& emit_;
  Scope& scope_;
  tile::FetchOp fetch_;
  Transfer transfer_;
  int sharers_;
  SmallVector<int> box_;  // of which they take their shares
  tile::RingOp ring_;
  Int barrier_, slot_;
};

}  // namespace

void Lowering::lower(tile::FetchOp fetch, Scope& scope) {
  // The first warp is busy with the barriers.
  if (fetch.getToCache())
    return emit.when(equal(thread, layout::warp_size), [&] { Fetcher(*this, fetch, scope).ask_cache(); });
  note(fetch, fetch.getMulticast()
                  ? fmt::format("TMA, multicast to {} blocks", schedule.cluster.at(*fetch.getMulticast()))
                  : "TMA");
  emit.when(alone ? emit.truth(true) : equal(thread, 0), [&] { Fetcher(*this, fetch, scope).fill_slot(); });
}

}  // namespace kiln::compiler

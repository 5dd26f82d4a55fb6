// Lowers a fetch to TMA loads.
//
// Once every slot holds the zeros beyond an edge, only the lines before them are loaded, the last ones through a map
// whose box the launcher cuts to end with the tensor. One thread issues all this, and its branches can take longer
// than a small tile's gemms, so it selects wherever it can.
#include <fmt/format.h>

#include "compiler/analysis/facts.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/tensor_map.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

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

  // Blocks that may turn out not to share ask for all of it.
  void ask_cache() {
    const bool shared = sharers_ > 1 && !lowering_.kernel->hasAttr(optional_pairs_attribute);
    load_boxes(box_, shared, fetch_.getEdge() && !fetch_.getStrip() ? extent_in_range() : Int());
  }

  void fill_slot() {
    ring_ = ring_of(fetch_.getTile());
    barrier_ = emit_(named(lowering_.fill_barrier(ring_), name_of(root_of(fetch_.getTile())) + "_barrier"));
    slot_ = lowering_.slot_of(root_of(fetch_.getTile()), /*from_origin=*/true);
    fall_back_on(slot_, name_of(root_of(fetch_.getTile())) + "_slot");
    const int64_t bytes = fetch_.getTile().getType().getSize() * transfer_.layout.bits / 8;
    if (!fetch_.getEdge()) {
      expect(emit_.number(bytes));
      return load_tile({});
    }
    const int64_t extent = transfer_.layout.shape[edge()], unit = has_edge_map() ? 1 : edge_box()[edge()];
    const Int needed = extent_to_load();
    expect(needed / unit * (bytes * unit / extent));
    if (has_edge_map()) return load_tile(needed);
    emit_.branch(
        equal(needed, extent), [&] { load_tile({}); },
        [&] { fetch_.getStrip() ? load_strips(needed) : load_tile(needed); });
  }

 private:
  int edge() { return static_cast<int>(*fetch_.getEdge()); }
  bool has_edge_map() { return edge() != transfer_.layout.unit_axis && !fetch_.getStrip(); }

  // Those that hold no element are left out.
  SmallVector<int> edge_box() {
    SmallVector<int> box = transfer_.box();
    if (fetch_.getStrip()) box[edge()] = static_cast<int>(*fetch_.getStrip());
    return box;
  }

  void expect(Int bytes) {
    if (!lowering_.alone) return void(emit_.call("expect_bytes", {barrier_, bytes}));
    Int& sum = lowering_.rings[ring_].expected_bytes;
    sum = sum + bytes;
  }

  // Counts the slots that have their zeros. Where none are needed it starts at all, unless the loop is so long that
  // the power which zeros save in the tensor cores is worth their time.
  Value declare_fills() {
    constexpr int long_loop = 8;  // rounds of the ring
    Operation* outermost = emit_.getInsertionBlock()->getParentOp();
    for (unsigned left = fetch_.getEdgeLoops(); !isa<scf::ForOp>(outermost) || --left > 0;)
      outermost = outermost->getParentOp();
    Emitter emit(outermost);
    Int filled = emit.number(0);
    if ((fetch_.getUnseen() >> edge() & 1) != 0) {
      const int stages = static_cast<int>(ring_.getStages());
      auto loop = cast<scf::ForOp>(outermost);
      const Int is_short = emit(loop.getUpperBound()).wide() - loop.getLowerBound() < long_loop * stages;
      filled = select(is_short, stages, 0);
    }
    return emit.variable(emit.getI32Type(), name_of(fetch_.getTile()) + "_fills", filled);
  }

  Int extent_in_range() {
    const int axis = transfer_.axes[edge()];
    const std::string callee = fmt::format("lines_inside<{}, {}{}>", transfer_.layout.shape[edge()], edge_box()[edge()],
                                           has_edge_map() ? "" : ", false");
    const Value lines = emit_.compute(
        callee, {scope_[bounds_of(transfer_.tensor, axis).high], scope_[transfer_.indices[axis]]}, emit_.getI32Type());
    return counting_lines(fall_back_on(lines, name_of(fetch_.getTile()) + "_inside"));
  }

  Int extent_to_load() {
    const std::string callee = fmt::format("lines_to_load<{}, {}>", transfer_.layout.shape[edge()], ring_.getStages());
    const Value lines = emit_.call(callee, {declare_fills(), extent_in_range()}, emit_.getI32Type());
    return counting_lines(named(lines, name_of(fetch_.getTile()) + "_lines"));
  }

  Int counting_lines(Value lines) {
    set_range(lines, 0, transfer_.layout.shape[edge()]);
    return emit_(lines);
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
  Int place() { return lowering_.rank / rank_stride() % sharers_; }

  // Their ranks, as bits.
  Int mask() {
    int lowest = 0;
    for (int sharer = 0; sharer < sharers_; ++sharer) lowest |= 1 << sharer * rank_stride();
    return emit_.number(lowest) << (lowering_.rank & ~((sharers_ - 1) * rank_stride()));
  }

  SharedOffset offset_in_slot(ArrayRef<Int> start) {
    auto slice = fetch_.getTile().getDefiningOp<tile::SliceOp>();
    if (!slice) return shared_offset(transfer_.layout, start, /*swizzle=*/false);
    SmallVector<Int> indices;
    for (auto [offset, size] : llvm::zip(slice.getOffsets(), slice.getSizes()))
      indices.push_back(size > 0 ? start.consume_front() + scope_[offset] : emit_(scope_[offset]));
    return shared_offset(shared_layout_of(slice), indices, /*swizzle=*/false);
  }

  void load(Value map, MappedTensor& tensor, ArrayRef<Int> start, bool shared) {
    if (fetch_.getToCache()) {
      SmallVector<Value> values{map};
      llvm::append_range(values, tensor.coordinates(start));
      return void(emit_.call("tma_prefetch", values));
    }
    const SharedOffset offset = offset_in_slot(start);
    if (fetch_.getOnce()) map = emit_.compute("streamed", {map, scope_[fetch_.getOnce()]}, emit_.opaque("Source"));
    SmallVector<Value> values{slot_ + offset.varying + offset.fixed, map, barrier_};
    if (shared) values.push_back(mask());
    llvm::append_range(values, tensor.coordinates(start));
    emit_.call(shared ? "tma_multicast" : "tma_load", values);
  }

  // The blocks that share a fetch take its boxes in turn. `needed` is null for all of the tile.
  void load_boxes(ArrayRef<int> box, bool shared, Int needed) {
    MappedTensor tensor(lowering_, scope_, transfer_, box);
    const layout::Digits boxes = digits_of(box);
    emit_.unrolled(layout::count(boxes), shared ? sharers_ : 1, "box", [&](Int number) {
      const SmallVector<Int> start = start_of(boxes, shared ? number + place() : number);
      emit_.when(needed.value ? start[edge()] < needed : emit_.truth(true), [&] {
        Value map = tensor.map();
        if (needed.value && has_edge_map()) {
          const Value last = MappedTensor(lowering_, scope_, transfer_, box, MapUse::load, edge()).map();
          map = emit_.spell("{0} ? {1} : {2}", {needed < start[edge()] + box[edge()], last, map},
                            emit_.opaque("TensorMap&"));
        }
        load(map, tensor, start, shared);
      });
    });
  }

  void load_tile(Int needed) {
    emit_.branch(
        sharers_ > 1 ? lowering_.shares : emit_.truth(false), [&] { load_boxes(box_, true, needed); },
        [&] { load_boxes(transfer_.box(), false, needed); });
  }

  // Each block loads them for itself.
  void load_strips(Int needed) {
    const SmallVector<int> box = edge_box();
    MappedTensor tensor(lowering_, scope_, transfer_, box);
    layout::Digits boxes = digits_of(box);
    if (edge() == 0) std::swap(boxes[0], boxes[1]);
    const Int end = needed / box[edge()] * boxes[0].extent;
    auto loop = emit_.make<scf::ForOp>(emit_.number(0).value, end.value, emit_.number(1).value);
    loop->setAttr(simt::unroll_attribute, emit_.getI32IntegerAttr(1));
    const OpBuilder::InsertionGuard guard(emit_);
    emit_.setInsertionPointToStart(loop.getBody());
    load(tensor.map(), tensor, start_of(boxes, emit_(named(loop.getInductionVar(), "box"))), /*shared=*/false);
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
  emit.when(alone ? emit.truth(true) : equal(warp, 0), [&] {
    emit.when(alone ? emit.truth(true) : elected(), [&] { Fetcher(*this, fetch, scope).fill_slot(); });
  });
}

}  // namespace kiln::compiler

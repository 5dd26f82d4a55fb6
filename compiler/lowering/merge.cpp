// Lowers the merge of a split block's sums, through the workspace or within a cluster.
#include <fmt/format.h>

#include "compiler/analysis/liveness.h"
#include "compiler/analysis/reduction.h"
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// One fragment's place in a part. Only the same thread of another block reads it, so where each element has one
// register they lie in the order that makes accesses widest.
class Parcel {
 public:
  Parcel(Lowering& lowering, ValueRange all, unsigned number)
      : lowering_(lowering),
        emit_(lowering.emit),
        sums_(all[number]),
        layout_(*layout_of(sums_)),
        start_(Reduction::start_of(all.take_front(number))),
        is_exact_(layout_.registers() * layout_.threads() == llvm::product_of(shape_of(sums_))),
        width_(is_exact_ ? std::gcd(layout_.registers(), 8 * layout::vector_bytes / bits_of(sums_)) : 1) {}

  int width() const { return width_; }
  int words() const { return layout_.registers() * bits_of(sums_) / 32; }
  Type element() const { return tile::element_of(sums_.getType()); }
  Type run_type() const { return emit_.run_type(element(), width_); }

  // Calls `store(element, values)` for each run that this thread owns.
  void save(function_ref<void(Int, Value)> store) {
    emit_.unrolled(layout_.registers(), width_, "r", [&](Int first) {
      const auto [element, inside] = locate(first);
      emit_.when(inside & lowering_.owns(layout_), [&] { store(element, emit_.get(registers(), first, width_)); });
    });
  }

  // Adds `load(part, element, inside)` for each of `parts` in order. Loads go in batches, which share their wait.
  void add(int parts, int most_words, function_ref<Value(Int, Int, Int)> load) {
    int batch = layout_.registers();
    while (batch > width_ && (batch * parts * bits_of(sums_) / 32 > most_words || layout_.registers() % batch != 0))
      batch -= width_;
    emit_.unrolled(layout_.registers(), batch, "r", [&](Int first) {
      const Value terms = emit_.array(element(), parts * batch, "terms");
      emit_.unrolled(parts, 1, "p", [&](Int part) {
        emit_.unrolled(batch, width_, "e", [&](Int step) {
          const auto [element, inside] = locate(first + step);
          emit_.set(terms, load(part, element, inside), part * batch + step);
        });
      });
      emit_.unrolled(parts * batch, 1, "e", [&](Int term) {
        const Int index = first + term % batch;
        emit_.set(
            registers(),
            emit_.combine(tile::Reduction::sum, dtype_of(sums_), emit_.get(registers(), index), emit_.get(terms, term)),
            index);
      });
    });
  }

  void clear() {
    emit_.unrolled(layout_.registers(), 1, "r",
                   [&](Int index) { emit_.set(registers(), emit_.zero(element()), index); });
    emit_.call("pin", registers());  // which keeps a branch around this from becoming a select for each register
  }

 private:
  Value registers() const { return lowering_.fragments.at(sums_); }

  // The element of the part at which the run from register `first` starts, and whether that holds one.
  std::pair<Int, Int> locate(Int first) {
    Int element = emit_.number(0), inside = emit_.truth(true);
    if (is_exact_) return {lowering_.thread * width_ + (first * layout_.threads() + start_), inside};
    for (auto [number, extent] : llvm::enumerate(shape_of(sums_))) {
      const int axis = static_cast<int>(number);
      const Int index = position(layout_.thread(), lowering_.thread, axis) + position(layout_.reg, first, axis);
      element = element * extent + index;
      if (layout_.span(axis) > extent) inside = inside & (index < extent);
    }
    return {element + start_, inside};
  }

  Lowering& lowering_;
  Emitter& emit_;
  Value sums_;
  const layout::Fragment& layout_;
  int64_t start_;
  bool is_exact_;
  int width_;
};

// The registers that a merge's loads may take. One SM reads all parts, and needs them to hide L2's latency.
int spare_words_at(Operation* merge) {
  constexpr int least = 64;
  const SmallVector<tile::FlushOp> flushes = collect<tile::FlushOp>(kernel_of(merge));
  const Value flushed = flushes.empty() ? Value() : tile::FlushOp(flushes[0]).getTile();  // comes after the merge
  auto roles = merge->getParentOfType<tile::RolesOp>();
  return roles && spare_registers(roles, flushed) >= 2 * least ? 2 * least : least;
}

SmallVector<Parcel> parcels_of(Lowering& lowering, ValueRange sums) {
  return llvm::map_to_vector(llvm::seq<unsigned>(sums.size()),
                             [&](unsigned number) { return Parcel(lowering, sums, number); });
}

class MemoryMerge {
 public:
  MemoryMerge(Lowering& lowering, tile::MergeOp merge, Scope& scope)
      : lowering_(lowering),
        emit_(lowering.emit),
        merge_(merge),
        parcels_(parcels_of(lowering, merge.getSums())),
        size_(Reduction::start_of(merge.getSums())),
        number_(emit_(scope[merge.getNumber()])),
        count_(emit_(scope[merge.getCount()])),
        slot_(emit_(scope[merge.getSlot()])),
        parts_(workspace(2, simt::spelling(parcels_[0].element()))),
        arrivals_(workspace(1, "i64")) {}

  Value lower(Int expects_last) {
    const Value is_last = emit_.variable(emit_.getI1Type(), "is_last", equal(count_, 1));
    emit_.when(count_ > 1, [&] {
      emit_.when(expects_last, [&] { emit_.set(is_last, ask([&] { return call_counter("others_have_arrived"); })); });
      emit_.when(!emit_(emit_.get(is_last)), [&] { emit_.set(is_last, hand_in()); });
      emit_.when(emit_(emit_.get(is_last)), [&] { add_all(); });
    });
    return emit_.get(is_last);
  }

 private:
  Value workspace(int from_end, const std::string& element) {
    const auto& arguments = lowering_.program.signature.arguments;
    const int index = static_cast<int>(arguments.size()) - from_end;
    return lowering_.parameter({runtime::Parameter::Kind::pointer, index}, emit_.opaque(element + "*"),
                               arguments[index].name);
  }

  Int start_of(Int part) { return (slot_.wide() * count_ + part) * size_; }
  Value call_counter(StringRef callee) { return emit_.call(callee, {arrivals_, slot_, count_}, emit_.getI1Type()); }

  // One thread finds the answer for all.
  Value ask(function_ref<Value()> question) {
    const Value answer = emit_.variable(emit_.getI1Type(), "answer", emit_.truth(false));
    emit_.when(equal(lowering_.thread, 0), [&] { emit_.set(answer, question()); });
    SmallVector<Value> values = lowering_.barrier_of(merge_);
    values.push_back(emit_.get(answer));
    return emit_.call("any_thread", values, emit_.getI1Type());
  }

  Value hand_in() {
    const Int start = emit_(named(start_of(number_), "own_part"));
    for (Parcel& parcel : parcels_)
      parcel.save([&](Int element, Value values) { emit_.call("store_global", {parts_, start + element, values}); });
    emit_.call("sync_threads", lowering_.barrier_of(merge_));
    return ask([&] {
      emit_.call("publish", {parts_, start, emit_.number(size_)});
      return call_counter("count_arrival");
    });
  }

  // The first two terms of a sum commute, so those parts keep their own. Either way a zero is added once, which gives
  // a sum of negative zeros the same sign whoever comes last.
  void add_all() {
    constexpr int most = 8;
    const int spare_words = spare_words_at(merge_);
    emit_.when(number_ >= 2, [&] {
      for (Parcel& parcel : parcels_) parcel.clear();
    });
    for (Parcel& parcel : parcels_) {
      const int together = std::clamp(spare_words / parcel.words(), 1, most);
      auto loop = emit_.make<scf::ForOp>(emit_.number(0).value, count_.value, emit_.number(together).value);
      loop->setAttr(simt::unroll_attribute, emit_.getI32IntegerAttr(1));
      const OpBuilder::InsertionGuard guard(emit_);
      emit_.setInsertionPointToStart(loop.getBody());
      const Int first = emit_(named(loop.getInductionVar(), "other")), start = emit_(named(start_of(first), "start"));
      parcel.add(together, spare_words, [&](Int step, Int element, Int inside) {
        const Int part = first + step, is_needed = (part < count_) & (!equal(part, number_) | (number_ >= 2));
        return emit_.read(parcel.width() == 1 ? "load_global" : fmt::format("load_global<{}>", parcel.width()),
                          {parts_, start + (step * size_ + element), inside & is_needed}, parcel.run_type());
      });
    }
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::MergeOp merge_;
  SmallVector<Parcel> parcels_;
  int64_t size_;
  Int number_, count_, slot_;
  Value parts_, arrivals_;
};

class ClusterMerge {
 public:
  ClusterMerge(Lowering& lowering, tile::ClusterMergeOp merge)
      : lowering_(lowering), emit_(lowering.emit), merge_(merge), others_(lowering.schedule.splits - 1) {}

  void expect() {
    int64_t bytes = 0;
    for (const Value sums : merge_.getSums()) bytes += llvm::product_of(shape_of(sums)) * bits_of(sums) / 8;
    const Int at = barrier();
    emit_.call("init_barrier", {at, emit_.number(1)});
    emit_.call("arrive_expecting", {at, emit_.number(bytes * others_)});
  }

  void send(Int number, Int is_first) {
    const Int zero = emit_.number(0), at = barrier();
    emit_.when(!is_first, [&] {
      save([&](Int element, Value values) {
        emit_.call("send_to_rank", {place(number - 1, element), values, at, zero});
      });
    });
    emit_.when(is_first, [&] {
      emit_.call("wait_barrier", {at, zero});
      add("load_shared", [&](Int part, Int element, Int inside) -> SmallVector<Value> {
        return {place(part, select(inside, element, 0))};
      });
    });
  }

  void read_in_place(Int is_first) {
    const Int own = emit_.number(0);
    emit_.when(!is_first, [&] {
      save([&](Int element, Value values) { emit_.call("store_shared", {place(own, element), values}); });
    });
    emit_.call("sync_cluster_memory");
    emit_.when(is_first, [&] {
      add("load_from_rank", [&](Int part, Int element, Int inside) -> SmallVector<Value> {
        return {place(own, element), part + 1, inside};
      });
    });
    emit_.comment("the others stay until their sums have been read");
    emit_.call("sync_cluster_memory");
  }

 private:
  Int place(Int part, Int element) {
    return (part * Reduction::start_of(merge_.getSums()) + element) * (bits_of(merge_.getBuffer()) / 8) +
           lowering_.slot_of(merge_.getBuffer());
  }

  // It follows the last part.
  Int barrier() { return emit_(named(place(emit_.number(others_), emit_.number(0)), "parts_barrier")); }

  void save(function_ref<void(Int, Value)> store) {
    for (Parcel& parcel : parcels_of(lowering_, merge_.getSums())) parcel.save(store);
  }

  // Adds the others' parts, each run of which the function `load` gives for `operands(part, element, inside)`.
  void add(const char* load, function_ref<SmallVector<Value>(Int, Int, Int)> operands) {
    for (Parcel& parcel : parcels_of(lowering_, merge_.getSums())) {
      const std::string callee = fmt::format("{}<{}, {}>", load, simt::spelling(parcel.element()), parcel.width());
      parcel.add(others_, spare_words_at(merge_), [&](Int part, Int element, Int inside) {
        const Value values =
            emit_.read(callee, operands(part, element, inside), VectorType::get(parcel.width(), parcel.element()));
        return parcel.width() > 1 ? values : emit_.bitcast(values, parcel.element());
      });
    }
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::ClusterMergeOp merge_;
  int others_;
};

}  // namespace

void Lowering::expect_parts() { ClusterMerge(*this, sent_parts).expect(); }

void Lowering::lower(tile::MergeOp merge, Scope& scope) {
  note(merge, "through the workspace, in the part that arrives last");
  scope.map(merge.getResult(), MemoryMerge(*this, merge, scope).lower(emit(scope[merge.getExpectsLast()])));
}

void Lowering::lower(tile::ClusterMergeOp merge, Scope& scope) {
  note(merge, merge.getSent() ? "sent to the cluster's first block" : "through the cluster's shared memory");
  const Int number = emit(scope[merge.getNumber()]), is_first = emit(named(equal(number, 0), "has_total"));
  ClusterMerge parts(*this, merge);
  merge.getSent() ? parts.send(number, is_first) : parts.read_in_place(is_first);
  scope.map(merge.getResult(), is_first.value);
}

}  // namespace kiln::compiler

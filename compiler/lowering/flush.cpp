// Lowers a flush to stores into shared memory and TMA stores from there.
#include <fmt/format.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include "compiler/analysis/effects.h"
#include "compiler/lowering/memory.h"
#include "compiler/lowering/tensor_map.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Digits of a fragment's registers: where each moves, and the register's number along axis 0.
struct RegisterDigits {
  layout::Digits places, numbers;
};

class Flusher {
 public:
  Flusher(Lowering& lowering, tile::FlushOp flush)
      : lowering_(lowering),
        emit_(lowering.emit),
        flush_(flush),
        layout_(*layout_of(flush.getTile())),
        batches_(flush),
        warps_(static_cast<int>(flush.getWarps())),
        unit_(flush.getAxes()[1] == unit_axis_of(flush.getTensor()) ? 1 : 0),
        piece_(layout::Shared::choose(shape_of(flush.getStaging()).take_back(2), bits_of(flush.getTile()), 1)) {
    int weight = 1;
    for (const layout::Digit& digit : layout::factorize(layout_.reg)) {
      RegisterDigits& part = digit.stride * digit.extent <= piece_.shape[digit.axis == unit_] ? inside_ : across_;
      part.places.push_back(digit);
      part.numbers.push_back({digit.extent, 0, std::exchange(weight, weight * digit.extent)});
    }
    for (layout::Digits* digits : {&inside_.places, &inside_.numbers, &across_.places, &across_.numbers})
      *digits = layout::simplify(*digits);
  }

  // Computes a batch's elements, if that was left to the flush.
  void feed(Int batch, Scope& scope) {
    Operation* feeder = feeder_of(flush_);
    if (!feeder) return;
    for_pieces(batch, [&](Int piece, Int) {
      lowering_.lower_piece(cast<tile::ParallelOp>(feeder), scope, across_.places, piece);
    });
    emit_.setLoc(without_name(flush_.getLoc()));
  }

  void store(Int batch, Scope& scope) {
    const SmallVector<int> axes{flush_.getAxes()[1 - unit_], flush_.getAxes()[unit_]};
    const Transfer transfer{flush_.getTensor(), flush_.getIndices(), axes, piece_};
    MappedTensor tensor(lowering_, scope, transfer, transfer.box(), flush_.getAdds() ? MapUse::add : MapUse::store);
    const Int buffer = emit_(named(
        lowering_.slot_of(flush_.getStaging(), /*from_origin=*/true) +
            (lowering_.warp / warps_ * batches_.buffers + batch % batches_.buffers) * (batches_.size * piece_.bytes()),
        "buffer"));
    emit_.when(leads(),
               [&] { emit_.call("wait_for_staging", (batches_.buffers > 1 ? batch > 0 : emit_.truth(false)).value); });
    meet();
    const bool may_flush = flush_.getAdds() && dtype_of(flush_.getTile()) == f32;
    least_ = may_flush ? emit_.variable(emit_.getF32Type(), "least", emit_.constant(f32, 1)) : Value();
    for_pieces(batch, [&](Int piece, Int offset) { stage(piece, buffer + offset); });
    emit_.call("fence_async_shared");
    meet();
    // A map of an empty tensor is only a placeholder.
    Int has_elements = emit_.truth(true);
    for (int axis = 0; std::cmp_less(axis, flush_.getIndices().size()); ++axis)
      has_elements = has_elements & (emit_(scope[bounds_of(flush_.getTensor(), axis).extent]) > 0);
    const Int by_lanes =
        may_flush ? emit_(emit_.call("any_lane",
                                     {!emit_(emit_.compute("hides_subnormals", emit_.get(least_), emit_.getI1Type()))},
                                     emit_.getI1Type()))
                  : emit_.truth(false);
    emit_.when(by_lanes,
               [&] { for_pieces(batch, [&](Int piece, Int offset) { add_by_lanes(piece, buffer + offset, scope); }); });
    emit_.when(leads() & has_elements, [&] {
      emit_.when(!by_lanes, [&] {
        for_pieces(batch, [&](Int piece, Int offset) {
          SmallVector<Value> values{buffer + offset, tensor.map()};
          llvm::append_range(values, tensor.coordinates({start_of(piece, 1 - unit_), start_of(piece, unit_)}));
          emit_.call(flush_.getAdds() ? "tma_store<true>" : "tma_store", values);
        });
      });
      emit_.call("commit_stores");
    });
  }

 private:
  Int start_of(Int piece, int axis) {
    return position(layout_.warp, lowering_.warp & -warps_, axis) + position(across_.places, piece, axis);
  }

  // TMA would lose subnormal numbers beside terms that are this small.
  void add_by_lanes(Int piece, Int buffer, Scope& scope) {
    emit_.repeat(static_cast<int>(llvm::product_of(piece_.shape)), layout::warp_size, 1, "element", [&](Int first) {
      const Int number = first + lowering_.lane(), line = number / piece_.shape[1], column = number % piece_.shape[1];
      const SharedOffset offset = shared_offset(piece_, {line, column}, /*swizzle=*/true);
      auto indices = llvm::map_to_vector(flush_.getIndices(), [&](Value index) { return emit_(scope[index]); });
      for (auto [axis, step] : {std::pair(1 - unit_, line), std::pair(unit_, column)})
        indices[flush_.getAxes()[axis]] = indices[flush_.getAxes()[axis]] + start_of(piece, axis) + step;
      MemoryRun(lowering_, scope, {flush_, flush_.getTensor(), {}, true, true}, indices)
          .add(emit_.read("load_shared<f32, 1>", (buffer + offset.varying + offset.fixed).value,
                          VectorType::get(1, emit_.getF32Type())));
    });
  }

  Int leads() { return lowering_.elected() & is_multiple(lowering_.warp, warps_); }

  void meet() {
    if (warps_ == 1) return void(emit_.call("sync_warp"));
    emit_.call("sync_threads",
               {lowering_.warp / warps_ + first_team_barrier, emit_.number(warps_ * layout::warp_size)});
  }

  // Gives each one's number, and its offset in the buffer.
  void for_pieces(Int batch, function_ref<void(Int, Int)> body) {
    emit_.unrolled(batches_.size, 1, "piece", [&](Int step) {
      const Int piece = batch * batches_.size + step;
      const int pieces = layout::count(across_.places);
      emit_.when(pieces % batches_.size == 0 ? emit_.truth(true) : piece < pieces,
                 [&] { body(piece, step * piece_.bytes()); });
    });
  }

  // The `width` registers from `start` of a piece, of which `step` are neighbours in the fragment.
  Value run_at(Int piece, Int start, int width, int step) {
    const auto part_at = [&](Int part) {
      const Int number = position(across_.numbers, piece, 0) + position(inside_.numbers, start + part, 0);
      return emit_.get(lowering_.fragments.at(flush_.getTile()), number, step);
    };
    if (step == width && !least_) return part_at(emit_.number(0));
    const Value values =
        emit_.array(tile::scalar_type(emit_.getContext(), dtype_of(flush_.getTile())), width, "values");
    emit_.unrolled(width, step, "e", [&](Int part) { emit_.set(values, part_at(part), part); });
    emit_.unrolled(least_ ? width : 0, 1, "e", [&](Int part) {
      const Value size = emit_.make<math::AbsFOp>(emit_.get(values, part));
      emit_.set(least_, emit_.combine(tile::Reduction::min, f32, emit_.get(least_), size));
    });
    return emit_.get(values, emit_.number(0), width);
  }

  void stage(Int piece, Int buffer) {
    const int bits = piece_.bits;
    const layout::Digit first = inside_.places.empty() ? layout::Digit() : inside_.places[0];
    const int adjacent = inside_.numbers.empty() || inside_.numbers[0].stride != 1 ? 1 : inside_.numbers[0].extent;
    const auto moves = MatrixMove::options({inside_.places, layout_.lane, {}}, bits, 4 * 32 / bits);
    const auto move = llvm::find_if(moves, [&](const MatrixMove& option) { return option.along == unit_; });
    const bool by_matrices = move != moves.end(), by_runs = first.axis == unit_ && first.stride == 1;
    const int width = by_matrices ? move->registers
                      : by_runs   ? std::gcd(first.extent, 8 * layout::vector_bytes / bits)
                                  : 1;
    lowering_.note(flush_, std::string(by_matrices ? "stmatrix" : "stores to shared memory") +
                               (flush_.getAdds() ? ", then atomics by TMA" : ", then TMA"));
    emit_.unrolled(layout::count(inside_.places), width, "r", [&](Int start) {
      const Value run = run_at(piece, start, width, std::gcd(width, adjacent));
      auto along = [&](int axis) {
        return position(by_matrices ? move->lane : layout_.lane, lowering_.lane(), axis) +
               position(layout_.warp, lowering_.warp % warps_, axis) + position(inside_.places, start, axis);
      };
      const SharedOffset offset = shared_offset(piece_, {along(1 - unit_), along(unit_)}, /*swizzle=*/true);
      const Int address = buffer + offset.varying + offset.fixed;
      check_banks(lowering_, flush_, flush_.getStaging(), address,
                  by_matrices ? layout::vector_bytes : width * bits / 8);
      emit_.call(by_matrices ? fmt::format("store_matrices<{}>", move->transposed) : "store_shared", {address, run});
    });
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::FlushOp flush_;
  const layout::Fragment& layout_;
  Batches batches_;
  int warps_;  // of a team
  int unit_;   // the fragment's axis along which the tensor is contiguous
  layout::Shared piece_;
  Value least_;                     // a variable: the least magnitude among the thread's terms in this batch
  RegisterDigits inside_, across_;  // a piece
};

// A lambda of one parameter.
Value routine(Emitter& emit, const Twine& name, Type type, StringRef parameter, function_ref<void(Value)> body) {
  auto made = emit.make<simt::RoutineOp>(emit.opaque("auto"));
  const OpBuilder::InsertionGuard guard(emit);
  body(named(emit.createBlock(&made.getBodyRegion(), {}, type, emit.getLoc())->getArgument(0), parameter));
  return named(made, name);
}

}  // namespace

void Lowering::declare_backlog(tile::FlushOp flush, Scope& scope) {
  const std::string name = name_of(flush.getTensor());
  Backlog& backlog = backlogs[flush.getTile()];
  backlog.block = flush->getBlock();
  backlog.end = Batches(flush).count;
  backlog.first = backlog.end - static_cast<int>(flush.getHeld());
  emit.comment("a part of " + name + " is stored during the next gemms");
  backlog.next = emit.variable(emit.getI32Type(), name + "_batch", emit.number(backlog.end));
  SmallVector<Value> place(flush.getIndices());
  for (int axis = 0; std::cmp_less(axis, flush.getIndices().size()); ++axis) {
    const Bounds bounds = bounds_of(flush.getTensor(), axis);
    if (bounds.is_clipped()) place.push_back(bounds.high);
    if (bounds.is_clipped() && !llvm::is_contained(flush.getAxes(), axis)) place.push_back(bounds.low);
  }
  for (auto [number, value] : llvm::enumerate(place)) {
    const std::string what = number < flush.getIndices().size() ? fmt::format("_at{}", number) : "_bound";
    if (flush->getParentOfType<tile::RolesOp>()->isAncestor(value.getParentBlock()->getParentOp()) &&
        !backlog.saved.contains(value))
      backlog.saved[value] = emit.variable(value.getType(), name + what, emit.zero(value.getType()));
  }

  backlog.store = routine(emit, "store_" + name, emit.getI32Type(), "batch", [&](Value batch) {
    Scope inner(&scope);
    for (auto [value, variable] : backlog.saved) inner.map(value, emit.get(variable));
    const Value promised = emit.promise(batch, 1);
    set_range(promised, 0, backlog.end - 1);
    Flusher(*this, flush).store(emit(promised), inner);
  });
  // Registers can only be indexed by constants, so each batch has a call of its own.
  backlog.store_held = routine(emit, "store_held_" + name, emit.getI1Type(), "all", [&](Value all) {
    const auto next = [&] { return emit(emit.get(backlog.next)); };
    emit.when(next() < backlog.end, [&] {
      emit.unrolled(backlog.end - backlog.first, 1, "held", [&](Int held) {
        const Int batch = held + backlog.first;
        emit.when(select(emit(all), batch >= next(), equal(batch, next())),
                  [&] { emit.call("", {backlog.store, batch}); });
      });
      emit.set(backlog.next, select(emit(all), backlog.end, next() + 1));
    });
  });
}

void Lowering::lower(tile::FlushOp flush, Scope& scope) {
  Flusher flusher(*this, flush);
  const Backlog* backlog = flush.getHeld() > 0 ? &backlogs.at(flush.getTile()) : nullptr;
  if (backlog) {
    for (auto [value, variable] : backlog->saved) emit.set(variable, scope[value]);
    emit.set(backlog->next, emit.number(backlog->first));
  }
  emit.unrolled(Batches(flush).count, 1, "batch", [&](Int batch) {
    flusher.feed(batch, scope);
    backlog ? emit.when(batch < backlog->first, [&] { emit.call("", {backlog->store, batch}); })
            : flusher.store(batch, scope);
  });
}

void Lowering::lower(tile::FlushHeldOp step) {
  const Backlog& backlog = backlogs.at(step.getTile());
  emit.call("", {backlog.store_held, emit.truth(step.getAll())});
  // Where the next flush may be skipped, the compiler would keep these registers for nothing.
  if (!step.getAll() || !step->getNextNode() || step->getBlock() == backlog.block) return;
  const Value zero = emit.zero(tile::scalar_type(emit.getContext(), dtype_of(step.getTile())));
  emit.call(".fill", {fragments.at(step.getTile()), zero});
}

}  // namespace kiln::compiler

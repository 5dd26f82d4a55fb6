// Lowers a flush to stores into shared memory and TMA stores from there.
#include <fmt/format.h>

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

}  // namespace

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

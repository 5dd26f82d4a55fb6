// Lowers `tile.mma` to mma.sync or wgmma.
#include <fmt/format.h>

#include "compiler/analysis/operands.h"
#include "compiler/lowering/memory.h"
#include "compiler/support/attributes.h"
#include "compiler/targets/instructions.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

int slots_of(Value tile) {
  tile::RingOp ring = ring_of(tile);
  return ring ? static_cast<int>(ring.getStages()) : 1;
}

// A wgmma operand in shared memory.
class Descriptor {
 public:
  Descriptor(Lowering& lowering, Scope& scope, Value tile, int depth_axis, Int first, int depth)
      : emit_(lowering.emit),
        view_(MatrixView::of(tile, depth_axis)),
        layout_(shared_layout_of(tile)),
        base_(lowering.slot_of(view_.root, /*from_origin=*/true)) {
    for (const auto& offsets : view_.offsets) {
      Int& sum = start_.emplace_back(emit_.number(0));
      for (const Value offset : offsets) sum = sum + scope[offset];
    }
    start_[view_.other_axis] = start_[view_.other_axis] + first;
    // The strides of the table in the PTX manual's section on matrix descriptors.
    const int panel = layout_.panel_bytes(), eight_lines = 8 * layout_.line_bytes;
    const bool within_line = layout_.swizzled && depth * layout_.bits / 8 <= layout_.line_bytes;
    if (is_depth_major()) {
      strides_ = {within_line ? layout::vector_bytes : panel, eight_lines};
    } else {
      strides_ = layout_.swizzled ? std::pair(panel, eight_lines) : std::pair(eight_lines, panel);
    }
  }

  bool is_depth_major() const { return layout_.unit_axis == view_.depth_axis; }

  void renew_with(const Descriptor& other) {
    if (slots_of(view_.root) == 1 && slots_of(other.view_.root) > 1)
      base_ = emit_(emit_.compute("anew_with", {base_, other.base_}, emit_.getI32Type()));
  }

  Value at(Int other, Int depth) {
    SmallVector<Int> indices = start_;
    indices[view_.other_axis] = indices[view_.other_axis] + other;
    indices[view_.depth_axis] = indices[view_.depth_axis] + depth;
    fall_back_on(base_, name_of(view_.root) + "_slot");
    const SharedOffset offset = shared_offset(layout_, indices, /*swizzle=*/false);
    const Value start = emit_.compute("matrix_descriptor",
                                      {base_ + offset.varying, emit_.number(strides_.first),
                                       emit_.number(strides_.second), emit_.number(layout_.swizzle_bytes())},
                                      emit_.getI64Type());
    return emit_(named(start, name_of(view_.root) + "_desc")) + fall_back_on((offset.fixed >> 4).wide(), "skip");
  }

 private:
  Emitter& emit_;
  MatrixView view_;
  layout::Shared layout_;
  Int base_;
  SmallVector<Int> start_;
  std::pair<int, int> strides_;  // leading, and stride
};

class Product {
 public:
  Product(Lowering& lowering, tile::MmaOp mma)
      : lowering_(lowering), emit_(lowering.emit), mma_(mma), sums_(*layout_of(mma.getC())) {
    const bool sparse = static_cast<bool>(mma.getMeta());
    const Instruction instruction =
        *find_instruction(lowering.target, *family_of(dtype_of(mma.getA())), mma.getWarpgroup(), sparse);
    call_ = matrix_call(instruction, mma.getShape()[1], dtype_of(mma.getA()), dtype_of(mma.getB()),
                        is_fragment(mma.getA()));
    if (!llvm::is_contained(lowering.calls, call_)) lowering.calls.push_back(call_);
    lowering.note(mma, call_.spelling);
    const int threads = call_.warpgroup ? 128 : layout::warp_size;
    kept_ = call_.k / (sparse ? 2 : 1);
    a_count_ = call_.m * kept_ / threads;
    c_count_ = call_.m * call_.n / threads;
    steps_ = static_cast<int>(shape_of(mma.getB())[mma.getTransposeB() ? 1 : 0]) / call_.k;
    sharing_ = sparse ? steps_per_meta_register(instruction, steps_) : 1;
    int rows = 1;
    for (const layout::Digit& digit : sums_.reg) rows *= digit.axis == 0 ? digit.extent : 1;
    tiles_m_ = rows / (call_.m == 8 ? 1 : 2);
    tiles_n_ = sums_.registers() / tiles_m_ / c_count_;
  }

  void by_warp() {
    const int b_count = call_.k * call_.n / layout::warp_size;
    for_each([&](Int step, Int row, Int column) {
      const Int at = (row * tiles_n_ + column) * c_count_;
      SmallVector<Value> values{operand(mma_.getA(), (row * steps_ + step) * a_count_, a_count_),
                                operand(mma_.getB(), (column * steps_ + step) * b_count, b_count),
                                operand(mma_.getC(), at, c_count_)};
      const Type result = values.back().getType();
      if (call_.sparse) values.push_back(meta(row, step));
      const Value sums = emit_.call(function_name(call_) + (call_.sparse ? "<0>" : ""), values, result);
      emit_.set(registers(mma_.getC()), fall_back_on(sums, "sums"), at);
    });
  }

  void by_warpgroup(Scope& scope) {
    const Int first_warp = lowering_.warp & ~3;
    std::optional<Descriptor> a;
    if (!call_.a_in_registers)
      a.emplace(lowering_, scope, mma_.getA(), mma_.getTransposeA() ? 0 : 1, position(sums_.warp, first_warp, 0),
                kept_);
    Descriptor b(lowering_, scope, mma_.getB(), mma_.getTransposeB() ? 1 : 0, position(sums_.warp, first_warp, 1),
                 call_.k);
    constexpr int many_steps = 16;
    if (a && steps_ >= many_steps) a->renew_with(b);
    const Int accumulate = mma_.getAccumulate() ? emit_(scope[mma_.getAccumulate()]) : emit_.truth(true);
    for (const Value tile : mma_->getOperands()) {
      if (is_fragment(tile)) emit_.call("pin", registers(tile));
    }
    emit_.call("wgmma_fence");
    auto callee = [&](int selector) {
      return fmt::format("{}<{:d}, {:d}, {}>", function_name(call_), a && !a->is_depth_major(), !b.is_depth_major(),
                         selector);
    };
    for_each([&](Int step, Int row, Int column) {
      SmallVector<Value> values{registers(mma_.getC()), (row * tiles_n_ + column) * c_count_};
      if (a) {
        values.push_back(a->at(row * call_.m, step * kept_));
      } else {
        values.append({registers(mma_.getA()), (row * steps_ + step) * a_count_});
      }
      values.append({b.at(column * call_.n, step * call_.k), accumulate | (step > 0)});
      if (call_.sparse) values.push_back(meta(row, step));
      emit_.branch(
          equal(step % sharing_, 0), [&] { emit_.call(callee(0), values); }, [&] { emit_.call(callee(1), values); });
    });
    emit_.call("wgmma_commit");
  }

 private:
  Value registers(Value fragment) const { return lowering_.fragments.at(fragment); }

  Value operand(Value fragment, Int index, int count) {
    return emit_.bitcast(emit_.get_part(registers(fragment), index, count),
                         VectorType::get(count, tile::element_of(fragment.getType())));
  }

  Value meta(Int row, Int step) {
    const int words = 32 / bits_of(mma_.getMeta());
    return emit_.bitcast(emit_.get(registers(mma_.getMeta()), (row * steps_ + step) / sharing_ * words, words),
                         emit_.getI32Type());
  }

  void for_each(function_ref<void(Int, Int, Int)> body) {
    emit_.unrolled(steps_, 1, "k", [&](Int step) {
      emit_.unrolled(tiles_m_, 1, "m",
                     [&](Int row) { emit_.unrolled(tiles_n_, 1, "n", [&](Int column) { body(step, row, column); }); });
    });
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::MmaOp mma_;
  const layout::Fragment& sums_;
  MatrixCall call_;
  int kept_, a_count_, c_count_, steps_, sharing_, tiles_m_, tiles_n_;
};

}  // namespace

void Lowering::lower(tile::MmaOp mma, Scope& scope) {
  Product product(*this, mma);
  mma.getWarpgroup() ? product.by_warpgroup(scope) : product.by_warp();
}

void Lowering::lower(tile::MmaWaitOp wait) {
  emit.call(fmt::format("wgmma_wait<{}>", wait.getPending()));
  for (const Value tile : wait.getTiles()) {
    if (is_fragment(tile)) emit.call("pin", fragments.at(tile));
  }
}

}  // namespace kiln::compiler

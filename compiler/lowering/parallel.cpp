// Lowers a parallel loop to a loop over each thread's groups of iterations.
//
// Iterations are independent, so within a group each op may be done for all of them before the next. Accesses and
// packed arithmetic are done so, into small arrays. Other arithmetic is computed where an element of it is needed.
#include <fmt/format.h>
#include <mlir/IR/Matchers.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/loads.h"
#include "compiler/analysis/locality.h"
#include "compiler/lowering/grouping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

bool is_arithmetic(Operation* op) {
  return op->getNumRegions() == 0 && op->getNumResults() == 1 && isMemoryEffectFree(op);
}

class Group {
 public:
  Group(Lowering& lowering, tile::ParallelOp loop, const Grouping& grouping, Scope& outer, Int number)
      : lowering_(lowering),
        emit_(lowering.emit),
        loop_(loop),
        grouping_(grouping),
        outer_(outer),
        number_(number),
        size_(grouping.size()),
        start_(coordinates(grouping.layout().lane)),
        inside_(emit_.truth(true)),
        owner_(inside_) {
    for (auto [axis, extent] : llvm::enumerate(loop_.getShape())) {
      if (grouping_.overshoots(static_cast<int>(axis))) inside_ = inside_ & (start_[axis] < extent);
    }
  }

  // Sets `flag` if any iteration would take the branch that ends the loop.
  void test(Value flag) {
    auto branch = cast<scf::IfOp>(loop_.getBody()->back());
    for_each(1, [&](Int, Scope& scope) {
      for (Operation& op : llvm::drop_end(*loop_.getBody())) lowering_.lower_op(&op, scope);
      emit_.set(flag, emit_(emit_.get(flag)) | (inside_ & scope[branch.getCondition()]));
    });
  }

  void lower() {
    const Effects effects = effects_of(loop_);
    const bool keeps =
        llvm::any_of(effects, [](const Effect& effect) { return effect.writes && is_fragment(effect.root); });
    owner_ = lowering_.owns(grouping_.layout());
    Int guard = keeps ? emit_.truth(true) : std::exchange(owner_, emit_.truth(true));
    if (!is_harmless_past_edge()) guard = guard & std::exchange(inside_, emit_.truth(true));
    // ldmatrix needs every lane, so copies that have nothing to keep still come along. An async loop has none.
    const bool is_async = loop_->hasAttr(async_attribute);
    if (!keeps && !is_async && uses_matrices()) owner_ = std::exchange(guard, emit_.truth(true));
    emit_.when(guard, [&] {
      if (is_async) return copy_async();
      if (size_ > 1) return lower_together(*loop_.getBody());
      at(emit_.number(0), [&](Scope& scope) {
        for (Operation& op : *loop_.getBody()) lowering_.lower_op(&op, scope);
      });
    });
  }

 private:
  SmallVector<Int> coordinates(const layout::Digits& lane) {
    const layout::Digits thread = layout::simplify(layout::Fragment{{}, lane, grouping_.layout().warp}.thread());
    return llvm::map_to_vector(llvm::seq(static_cast<int>(loop_.getShape().size())), [&](int axis) {
      const Value own = fall_back_on(position(thread, lowering_.thread, axis), "thread_at" + Twine(axis));
      const Value step = fall_back_on(position(grouping_.across(), number_, axis), "step" + Twine(axis));
      return emit_(fall_back_on(emit_(own) + step, "at" + Twine(axis)));
    });
  }

  bool uses_matrices() {
    return llvm::any_of(accesses_in(loop_),
                        [&](const ElementAccess& access) { return grouping_.plan(access).matrices.has_value(); });
  }

  // Whether iterations past the edge may run, with their accesses to tensors masked: that keeps loads free of branches.
  bool is_harmless_past_edge() {
    if (runs_exclusively(loop_) || holds<scf::ForOp, scf::WhileOp>(loop_)) return false;
    return llvm::all_of(accesses_in(loop_), [&](const ElementAccess& access) {
      if (!is_fragment(access.memory) || !access.writes) return !is_shared(access.memory);
      return shape_of(access.memory) == loop_.getShape() &&
             llvm::equal(access.indices, loop_.getBody()->getArguments());
    });
  }

  Int register_of(Operation* access, Int element) {
    const layout::NumberMap& map = grouping_.registers(access);
    const auto parts = layout::split(map.digits, size_);
    const Int number = (parts ? position(parts->second, number_, 0) + position(parts->first, element, 0)
                              : position(map.digits, number_ * size_ + element, 0)) +
                       map.base;
    return emit_(fall_back_on(number, "at"));
  }

  // Runs `body` in the scope of one iteration of the group, or of the place that this lane points ldmatrix at.
  void at(Int element, function_ref<void(Scope&)> body, const layout::Digits* lane = nullptr) {
    const Iteration iteration{[&](Operation* access) { return register_of(access, element); }, inside_, owner_};
    Scope scope(&outer_);
    scope.enter(&iteration);
    const SmallVector<Int> start = lane ? coordinates(*lane) : start_;
    for (auto [axis, index] : llvm::enumerate(loop_.getBody()->getArguments())) {
      scope.map(index, (start[axis] + position(grouping_.within(), element, static_cast<int>(axis))).value);
    }
    scope.compute_by([&](Value value) -> Value {
      if (const Value array = arrays_.lookup(value)) return emit_.get(array, element);
      if (const Value same = uniform_.lookup(value); same && !lane) return same;
      Operation* op = value.getDefiningOp();
      return op && loop_->isAncestor(op) ? lowering_.lower_scalar(op, scope[op->getOperands()]) : Value();
    });
    body(scope);
  }

  void for_each(int step, function_ref<void(Int, Scope&)> body, const layout::Digits* lane = nullptr) {
    emit_.unrolled(size_, step, "e",
                   [&](Int element) { at(element, [&](Scope& scope) { body(element, scope); }, lane); });
  }

  // In the group's first iteration, and in its last if `value` differs there.
  void at_both_ends(Value value, function_ref<void(Scope&)> body) {
    at(emit_.number(0), body);
    if (grouping_.varies(value)) at(emit_.number(size_ - 1), body);
  }

  Value new_array(Value value) {
    auto name = dyn_cast<NameLoc>(value.getLoc());
    return emit_.array(value.getType(), size_, name ? name.getName().getValue() : "values");
  }

  // A variable with the value of every iteration.
  Value array_of(Value value) {
    if (const Value known = arrays_.lookup(value)) return known;
    const Type type = VectorType::get(size_, value.getType());
    if (!grouping_.varies(value)) {
      Value same;
      at(emit_.number(0), [&](Scope& scope) { same = scope[value]; });
      return emit_.variable(type, "values", emit_.compute(fmt::format("splat<{}>", size_), same, type));
    }
    const Value array = new_array(value);
    for_each(1, [&](Int element, Scope& scope) { emit_.set(array, scope[value], element); });
    return arrays_[value] = array;
  }

  void lower_together(Block& block) {
    for (Operation& op : block) {
      if (op.hasTrait<OpTrait::IsTerminator>()) continue;
      emit_.setLoc(without_name(op.getLoc()));
      const auto access = ElementAccess::of(&op);
      const bool is_value = (is_arithmetic(&op) || isa<tile::LoadOp>(op)) && tile::is_scalar(op.getResult(0).getType());
      auto branch = dyn_cast<scf::IfOp>(op);
      if (is_value && !grouping_.varies(op.getResult(0))) {
        at(emit_.number(0), [&](Scope& scope) {
          lowering_.lower_op(&op, scope);
          uniform_[op.getResult(0)] = scope[op.getResult(0)];
        });
      } else if (Grouping::is_packed(&op)) {
        lower_packed(&op);
      } else if (is_arithmetic(&op)) {
        bound_depth(&op);
      } else if (const AccessPlan plan = access ? grouping_.plan(*access) : AccessPlan(); plan.width > 1) {
        lower_wide(*access, plan);
      } else if (branch && op.getNumResults() == 0 && grouping_.is_convex(branch.getCondition())) {
        lower_branch(branch);
      } else if (isa<tile::CheckOp>(op) && grouping_.is_affine(op.getOperand(0))) {
        at_both_ends(op.getOperand(0), [&](Scope& scope) { lowering_.lower_op(&op, scope); });
      } else {
        lower_one_by_one(&op);
      }
    }
  }

  // Arithmetic is computed on demand, by recursion; a long chain is cut into pieces.
  void bound_depth(Operation* op) {
    constexpr int deepest = 64;
    int depth = 0;
    for (const Value operand : op->getOperands()) depth = std::max(depth, depths_.lookup(operand) + 1);
    if (depth > deepest && tile::is_scalar(op->getResult(0).getType()) &&
        !grouping_.indexing().is_arithmetic(op->getResult(0))) {
      array_of(op->getResult(0));
    } else {
      depths_[op->getResult(0)] = depth;
    }
  }

  void lower_one_by_one(Operation* op) {
    const SmallVector<Value> results =
        llvm::filter_to_vector(ValueRange(op->getResults()), [](Value result) { return !result.use_empty(); });
    const auto arrays = llvm::map_to_vector(results, [&](Value result) { return new_array(result); });
    for_each(1, [&](Int element, Scope& scope) {
      // A region must not compute, and so keep to itself, a value from outside it.
      op->walk([&](Operation* inner) {
        for (const Value operand : inner->getOperands()) prepare(operand, op, scope);
      });
      lowering_.lower_op(op, scope);
      for (auto [result, array] : llvm::zip(results, arrays)) emit_.set(array, scope[result], element);
    });
    for (auto [result, array] : llvm::zip(results, arrays)) arrays_[result] = array;
  }

  static void prepare(Value value, Operation* user, Scope& scope) {
    if (user->isAncestor(value.getParentBlock()->getParentOp())) return;
    if (tile::is_scalar(value.getType())) {
      scope[value];
    } else if (is_tensor(value)) {
      for (const Value operand : value.getDefiningOp()->getOperands()) prepare(operand, user, scope);
    }
  }

  // The nibbles from which a difference takes a zero point: a number of at most 4 bits that the group has in common.
  tile::ConvertOp nibbles_in(Operation* op) {
    if (!isa<arith::SubFOp>(op) || size_ % 8 != 0 || grouping_.varies(op->getOperand(1))) return {};
    const DType type = dtype_of(op->getResult(0));
    auto from_nibbles = [](Value value) {
      auto convert = value.getDefiningOp<tile::ConvertOp>();
      return convert && convert.getValue().getType().isInteger(4) ? convert : nullptr;
    };
    APFloat number(0.0);
    const bool is_small =
        from_nibbles(op->getOperand(1)) || (matchPattern(op->getOperand(1), m_ConstantFloat(&number)) &&
                                            number.isInteger() && std::abs(number.convertToDouble()) <= 16);
    return is_small && (type == f16 || (type == bf16 && lowering_.target.version >= 80))
               ? from_nibbles(op->getOperand(0))
               : nullptr;
  }

  void lower_packed(Operation* op) {
    const Type type = VectorType::get(size_, op->getResult(0).getType());
    if (tile::ConvertOp convert = nibbles_in(op)) {
      const Type nibble = tile::element_type(op->getContext(), convert.getIsUnsigned() ? u4 : i4);
      const Value nibbles = emit_.bitcast(emit_.get(array_of(convert.getValue())), VectorType::get(size_, nibble));
      at(emit_.number(0), [&](Scope& scope) {
        arrays_[op->getResult(0)] =
            emit_.variable(type, "values", emit_.compute("convert_less", {nibbles, scope[op->getOperand(1)]}, type));
      });
      return;
    }
    const auto arrays = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return array_of(operand); });
    const auto operands = llvm::map_to_vector(arrays, [&](Value array) { return emit_.get(array); });
    Value result;
    if (isa<tile::ConvertOp>(op)) {
      result = lowering_.lower_scalar(op, operands);
    } else if (isa<arith::ExtSIOp, arith::ExtUIOp>(op)) {
      const DType from = dtype_of(op->getOperand(0));
      result = emit_.convert_elements(operands[0],
                                      isa<arith::ExtSIOp>(op) ? from
                                      : from == i4            ? u4
                                                              : u8,
                                      dtype_of(op->getResult(0)));
    } else {
      result = emit_.create(emit_.getLoc(), op->getName().getIdentifier(), operands, type)->getResult(0);
    }
    arrays_[op->getResult(0)] = emit_.variable(type, "values", result);
  }

  void lower_wide(const ElementAccess& access, const AccessPlan& plan) {
    auto store = dyn_cast<tile::StoreOp>(access.op);
    const Value data = !access.writes ? access.op->getResult(0)
                       : store        ? store.getValue()
                                      : cast<tile::AtomicOp>(access.op).getValue();
    const int width = plan.width;
    if (is_fragment(access.memory) && access.writes && !arrays_.contains(data) && bits_of(data) >= 32)
      return lower_one_by_one(access.op);
    const Value array = access.writes ? array_of(data) : new_array(data);
    const Type type = VectorType::get(width, data.getType());
    layout::Digits lane = plan.matrices ? plan.matrices->lane : grouping_.layout().lane;
    if (plan.picks) lane[0] = {lane[0].extent};
    for_each(
        width,
        [&](Int element, Scope& scope) {
          auto put = [&](Value value) { emit_.set(array, value, width == size_ ? Value() : element.value); };
          if (is_fragment(access.memory)) {
            const Value registers = lowering_.fragments.at(access.memory);
            const Int index = register_of(access.op, element);
            return access.writes ? emit_.set(registers, emit_.get(array, element, width), index)
                                 : put(emit_.get(registers, index, width));
          }
          if (plan.broadcast)
            return put(
                emit_.compute(fmt::format("splat<{}>", width), MemoryRun(lowering_, scope, access).load(), type));
          if (plan.picks) {
            const Value chunk = MemoryRun(lowering_, scope, access, 4 * width).load();
            return put(emit_.compute("pick", {chunk, lowering_.thread % 4}, type));
          }
          MemoryRun run(lowering_, scope, access, plan.matrices ? 1 : width);
          if (plan.matrices) {
            check_banks(lowering_, access.op, access.memory, run.address(), layout::vector_bytes);
            const bool transposed = plan.matrices->transposed;
            if (access.writes)
              return void(emit_.call(fmt::format("store_matrices<{}>", transposed),
                                     {run.address(), emit_.get(array, element, width)}));
            return put(emit_.read(fmt::format("load_matrices<{}, {}, {}>", simt::spelling(data.getType()),
                                              width * bits_of(data) / 32, transposed),
                                  run.address().value, type));
          }
          emit_.branch(
              run.is_whole(),
              [&] {
                if (!access.writes) return put(run.load());
                store ? run.store(emit_.get(array, element, width)) : run.add(emit_.get(array, element, width));
              },
              [&] {
                auto each = [&](function_ref<void(Int)> body) { emit_.unrolled(width, 1, "part", body); };
                auto with_bounds = [&](Int part) {
                  at(element + part, [&](Scope& single) {
                    if (access.writes) return lowering_.lower_op(access.op, single);
                    emit_.set(array, MemoryRun(lowering_, single, access).load(), element + part);
                  });
                };
                emit_.branch(
                    access.writes ? emit_.truth(false) : run.is_inside(),
                    [&] { each([&](Int part) { emit_.set(array, run.load_one(part), element + part); }); },
                    [&] { each(with_bounds); });
              });
        },
        plan.matrices || plan.picks ? &lane : nullptr);
    if (!access.writes) arrays_[data] = array;
  }

  void lower_branch(scf::IfOp branch) {
    Int all = emit_.truth(true);
    const bool varies = grouping_.varies(branch.getCondition());
    at_both_ends(branch.getCondition(), [&](Scope& scope) { all = all & scope[branch.getCondition()]; });
    // What a side computes is not in scope after it.
    auto side = [&](function_ref<void()> body) {
      auto kept = std::pair(arrays_, uniform_);
      body();
      std::tie(arrays_, uniform_) = kept;
    };
    emit_.branch(
        all, [&] { side([&] { lower_together(*branch.thenBlock()); }); },
        [&] {
          side([&] {
            if (varies) return lower_one_by_one(branch);
            if (branch.elseBlock()) lower_together(*branch.elseBlock());
          });
        });
  }

  void copy_async() {
    const CopyLoop copy = *CopyLoop::of(loop_);
    const ElementAccess from = *ElementAccess::of(copy.load), to = *ElementAccess::of(copy.store);
    lowering_.note(loop_, fmt::format("cp.async of {} bytes", size_ * bits_of(from.memory) / 8));
    auto find_indices = [&](Scope& scope) {
      for (Operation& op : *loop_.getBody()) {
        if (&op != from.op && &op != to.op) lowering_.lower_op(&op, scope);
      }
    };
    at(emit_.number(0), [&](Scope& scope) {
      find_indices(scope);
      MemoryRun source(lowering_, scope, from, size_);
      // The condition of a fetch holds for all of its runs.
      emit_.branch(
          loop_->hasAttr(gathers_attribute) ? source.suits_async() : emit_.truth(true),
          [&] { source.copy_async(MemoryRun(lowering_, scope, to, size_)); },
          [&] {
            for_each(1, [&](Int, Scope& single) {
              find_indices(single);
              MemoryRun(lowering_, single, to).store(MemoryRun(lowering_, single, from).load());
            });
          });
    });
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::ParallelOp loop_;
  const Grouping& grouping_;
  Scope& outer_;
  Int number_;
  int size_;
  SmallVector<Int> start_;
  Int inside_, owner_;
  DenseMap<Value, Value> arrays_, uniform_;
  DenseMap<Value, int> depths_;
};

}  // namespace

Int Lowering::owns(const layout::Fragment& layout) {
  if (!layout.has_replicas()) return emit.truth(true);
  layout::Digits copies = layout.thread();
  int weight = 1;
  for (layout::Digit& digit : copies) {
    digit = digit.axis == layout::replica ? layout::Digit{digit.extent, 0, weight} : layout::Digit{digit.extent};
    weight *= digit.extent;
  }
  return equal(position(layout::simplify(copies), thread, 0), 0);
}

void Lowering::lower_piece(tile::ParallelOp loop, Scope& scope, const layout::Digits& pieces, Int piece) {
  const Grouping grouping(loop, target);
  // The digits of a group's number, each with its weight there.
  const layout::Digits digits = layout::factorize(grouping.across()), outer_digits = layout::factorize(pieces);
  layout::Digits inner, outer = outer_digits;
  for (layout::Digit& digit : outer) digit = {digit.extent};
  int weight = 1;
  for (const layout::Digit& digit : digits) {
    const auto place = std::ranges::find(outer_digits, digit);
    const layout::Digit weighted{digit.extent, 0, std::exchange(weight, weight * digit.extent)};
    (place == outer_digits.end() ? inner.emplace_back() : outer[place - outer_digits.begin()]) = weighted;
  }
  emit.unrolled(layout::count(inner), 1, "r", [&](Int number) {
    const Int group = position(layout::simplify(outer), piece, 0) + position(layout::simplify(inner), number, 0);
    Group(*this, loop, grouping, scope, group).lower();
  });
}

void Lowering::lower(tile::ParallelOp loop, Scope& scope) {
  const Grouping grouping(loop, target);
  note_widths(*this, loop, grouping);
  if (feeder_of(loop->getNextNode())) return;  // the flush does it piece by piece, which takes fewer registers
  const int groups = layout::count(grouping.across());
  // Registers can only be indexed by constants. Otherwise a few groups at a time keep enough loads in flight.
  const bool has_fragments =
      llvm::any_of(effects_of(loop), [](const Effect& effect) { return is_fragment(effect.root); });
  const int enough = holds<scf::ForOp, scf::WhileOp>(loop)                        ? 1
                     : in_producer(loop) && threads_of(loop) == layout::warp_size ? 4
                                                                                  : 16;
  Int needed = emit.truth(true);
  if (loop->hasAttr(seldom_attribute)) {
    const Value flag = emit.variable(emit.getI1Type(), "needed", emit.truth(false));
    emit.unrolled(groups, 1, "r", [&](Int number) { Group(*this, loop, grouping, scope, number).test(flag); });
    needed = emit(emit.call("any_lane", {emit.get(flag)}, emit.getI1Type()));
  }
  emit.when(needed, [&] {
    emit.repeat(groups, 1, has_fragments || groups <= enough ? 0 : enough, "r",
                [&](Int number) { Group(*this, loop, grouping, scope, number).lower(); });
  });
}

}  // namespace kiln::compiler

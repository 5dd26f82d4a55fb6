// Lowers blocks op by op: scalars, control flow and single elements here, whole tiles in the files beside this one.
#include <fmt/format.h>
#include <llvm/Support/Path.h>
#include <mlir/IR/IRMapping.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/leaving.h"
#include "compiler/analysis/locality.h"
#include "compiler/lowering/describe.h"
#include "compiler/lowering/memory.h"
#include "compiler/support/module.h"
#include "runtime/launch/rules.h"
#include "runtime/launch/tape.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// Loops and branches keep their form.
void lower_control(Lowering& lowering, Operation* op, Scope& scope) {
  Emitter& emit = lowering.emit;
  IRMapping operands;
  operands.map(op->getOperands(), scope[op->getOperands()]);
  const bool draws = op->hasAttr(blocks_attribute) && op->getParentOfType<tile::RolesOp>() &&
                     lowering.schedule.dispatch == Schedule::Dispatch::by_ticket;
  const SmallVector<Value> turns =
      draws ? SmallVector<Value>{emit.number(0), emit.number(INT32_MAX), emit.number(1)} : SmallVector<Value>();
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && op->hasAttr(tile::stages_attribute))
    named(scope[loop.getUpperBound()], "trips");
  Operation* copy = emit.cloneWithoutRegions(*op, operands);
  for (auto [number, bound] : llvm::enumerate(turns)) copy->setOperand(number, bound);
  auto leave_if = [&](Int condition) {
    emit.when(condition,
              [&] { emit.make<simt::CallOp>(Type(), "break", ValueRange(), false, false, /*pattern=*/true, nullptr); });
  };
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty()) continue;
    const OpBuilder::InsertionGuard guard(emit);
    const auto locations = llvm::map_to_vector(from.getArguments(), [](Value argument) { return argument.getLoc(); });
    Block* block = emit.createBlock(&to, {}, from.getArgumentTypes(), locations);
    if (op->hasAttr(tile::stages_attribute)) named(block->getArgument(0), "trip");
    Scope inner(&scope);
    inner.map(from.getArguments(), block->getArguments());
    if (const Value going = isa<scf::ForOp>(op) ? going_flag(cast<scf::ForOp>(op)) : Value())
      leave_if(!emit(inner[going]));
    if (draws) {
      auto loop = cast<scf::ForOp>(op);
      block->getArgument(0).setLoc(NameLoc::get(emit.getStringAttr("turn"), without_name(op->getLoc())));
      inner.map(loop.getInductionVar(), lowering.take_ticket(loop, emit(block->getArgument(0)), scope));
      leave_if(emit(inner[loop.getInductionVar()]) >= scope[loop.getUpperBound()]);
    }
    lowering.lower_block(from.front(), inner);
  }
  // A loop around tile operations is long enough as it is.
  if (isa<scf::ForOp>(op) && !op->hasAttr(simt::unroll_attribute) &&
      holds<tile::MmaOp, tile::FetchOp, tile::BarrierOp>(op)) {
    copy->setAttr(simt::unroll_attribute, emit.getI32IntegerAttr(1));
  }
  scope.map(op->getResults(), copy->getResults());
}

void lower_element(Lowering& lowering, const ElementAccess& access, Scope& scope) {
  Emitter& emit = lowering.emit;
  auto store = dyn_cast<tile::StoreOp>(access.op);
  Value result;
  if (is_fragment(access.memory)) {
    const Int index = scope.iteration() ? scope.iteration()->register_of(access.op)
                                        : emit.number(*common_register(cast<tile::LoadOp>(access.op)));
    const Value registers = lowering.fragments.at(access.memory);
    if (store) return emit.set(registers, scope[store.getValue()], index);
    result = emit.get(registers, index);
  } else {
    MemoryRun element(lowering, scope, access);
    if (store) return element.store(scope[store.getValue()]);
    result = access.writes ? element.atomic(cast<tile::AtomicOp>(access.op), scope) : element.load();
  }
  if (auto name = dyn_cast<NameLoc>(access.op->getLoc()); name && result) named(result, name.getName().getValue());
  scope.map(access.op->getResults(), result);
}

Value lower_inline(Emitter& emit, tile::InlineOp op, Scope& scope) {
  const SmallVector<Type> types(op.getTypes().getAsValueRange<TypeAttr>());
  SmallVector<Value> values;
  for (auto [value, type] : llvm::zip(op.getValues(), types)) values.push_back(emit.bitcast(scope[value], type));
  const Value result = emit.call(op.getText(), values, types.back());
  result.getDefiningOp<simt::CallOp>().setPattern(true);
  return emit.bitcast(result, op.getType());
}

void call_with_text(Lowering& lowering, StringRef callee, const Twine& text, ValueRange values) {
  lowering.emit.make<simt::CallOp>(Type(), callee, values, false, false, false, lowering.emit.getStringAttr(text));
}

std::string place_of(Operation* op) {
  const SourceLine where = line_of(op->getLoc());
  return where.line > 0 ? fmt::format("{}:{}: ", llvm::sys::path::filename(where.file).str(), where.line) : "";
}

bool speaks_for_itself(Operation* op) {
  using namespace tile;
  return isa<scf::IfOp, AcquireOp, WaitOp, ReleaseOp, MmaWaitOp, FlushHeldOp, FillOp>(op);
}

void lower_check(Lowering& lowering, tile::CheckOp check, Scope& scope) {
  Emitter& emit = lowering.emit;
  const Value value = scope[check.getValue()];
  if (facts_of(value).within(check.getLow(), check.getHigh() + 1)) return;
  SmallVector<Value> values{value, emit.number(check.getLow(), value.getType()),
                            emit.number(check.getHigh(), value.getType())};
  // With any call of printf in a kernel, ptxas makes each wgmma wait for the one before.
  if (lowering.has_wgmma) {
    values.push_back(lowering.parameter({runtime::Parameter::Kind::last_words}, emit.opaque("char*"), "last_words"));
  }
  emit.when(scope.iteration() ? scope.iteration()->inside : emit.truth(true), [&] {
    call_with_text(lowering, lowering.has_wgmma ? "check_range_quietly" : "check_range",
                   place_of(check) + check.getText(), values);
  });
}

}  // namespace

Value Scope::operator[](Value value) {
  if (const Value known = values_.lookup(value)) return known;
  if (const Value computed = source_ ? source_(value) : Value()) return values_[value] = computed;
  return (*parent_)[value];
}

SmallVector<Value> Scope::operator[](ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return (*this)[value]; });
}

void Scope::map(ValueRange from, ValueRange to) {
  for (auto [key, value] : llvm::zip(from, to)) values_[key] = value;
}

void Lowering::note(Operation* op, const std::string& instruction) {
  const runtime::Note line{line_of(op->getLoc()), describe(op).text + ": " + instruction};
  auto same = [&](const runtime::Note& other) { return other.where == line.where && other.text == line.text; };
  if (llvm::none_of(program.report.instructions, same)) program.report.instructions.push_back(line);
}

Value Lowering::lower_scalar(Operation* op, ValueRange operands) {
  if (isa<tile::DimOp, tile::ScalarOp, tile::SmCountOp>(op)) return lower_declaration(op);
  Value result;
  if (auto convert = dyn_cast<tile::ConvertOp>(op)) {
    auto with_sign = [&](Type type) {
      const bool add = convert.getIsUnsigned() && type.isInteger();
      return tile::dtype_of(add ? emit.getIntegerType(type.getIntOrFloatBitWidth(), /*isSigned=*/false) : type);
    };
    result = emit.convert_elements(operands[0], with_sign(convert.getValue().getType()), with_sign(convert.getType()));
  } else if (isa<tile::ReciprocalOp, tile::QuotientByOp>(op)) {
    result = emit.compute(isa<tile::ReciprocalOp>(op) ? "reciprocal_of" : "quotient_by", operands, emit.getI32Type());
  } else if (const Type type = op->getResult(0).getType(); isa<arith::DivSIOp, arith::RemSIOp>(op) &&
                                                           type.getIntOrFloatBitWidth() >= 32 &&
                                                           facts_of(operands[1]).low >= 0) {
    const int64_t constant = emit(operands[1]).constant().value_or(0);
    const Operand divisor = constant > 0 ? Operand(constant) : Operand(operands[1]);
    result = isa<arith::DivSIOp>(op) ? emit(operands[0]) / divisor : emit(operands[0]) % divisor;
  } else {
    IRMapping mapping;
    mapping.map(op->getOperands(), operands);
    Operation* copy = emit.clone(*op, mapping);
    SmallVector<Value> folded;
    result = !isa<arith::ConstantOp>(op) && succeeded(emit.tryFold(copy, folded)) && !folded.empty()
                 ? folded[0]
                 : copy->getResult(0);
  }
  if (auto name = dyn_cast<NameLoc>(op->getLoc()); name && result.getDefiningOp())
    named(result, name.getName().getValue());
  if (auto noted = dyn_cast<FusedLocWith<StringAttr>>(op->getLoc()))
    fall_back_on(result, noted.getMetadata().getValue());
  return result;
}

void Lowering::lower_op(Operation* op, Scope& scope) {
  using namespace tile;
  emit.setLoc(without_name(op->getLoc()));
  if (const auto access = ElementAccess::of(op)) return lower_element(*this, *access, scope);
  llvm::TypeSwitch<Operation*>(op)
      .Case<GridOp, TensorOp, TensorAtOp, ClipOp, SliceOp, CombinerOp>(
          [](Operation*) {})  // their users look through them
      .Case<CommitOp, AcquireOp, WaitOp, ReleaseOp>([&](Operation* step) { lower_ring_step(step); })
      .Case<ParallelOp, MmaOp, FetchOp, FlushOp, MergeOp, ClusterMergeOp, RolesOp>(
          [&](auto typed) { lower(typed, scope); })
      .Case<WarpReduceOp, FlipOp, ScanOp, SortKeysOp>([&](auto typed) { lower(typed, scope); })
      .Case<MmaWaitOp, FlushHeldOp, RingOp, BarrierOp, MeetOp, TradeOp>([&](auto typed) { lower(typed); })
      .Case<TakeTurnOp, PassTurnOp>([&](Operation* turn) { lower_turn(turn); })
      .Case<scf::ForOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(
          [&](Operation* control) { lower_control(*this, control, scope); })
      .Case([&](AllocOp alloc) {
        if (!is_fragment(alloc) || alloc->use_empty()) return;
        fragments[alloc] =
            emit.array(without_sign(alloc.getType().getElement()), layout_of(op)->registers(), name_of(alloc));
        for (Operation* user : alloc->getUsers()) {
          if (auto flush = dyn_cast<FlushOp>(user); flush && flush.getHeld() > 0) declare_backlog(flush, scope);
        }
      })
      .Case([&](FillOp fill) {
        emit.call(".fill", {fragments.at(fill.getTile()), scope[fill.getValue()]});
        // Otherwise it sinks among running wgmmas, or its branch becomes a select for each register. In a rotated loop
        // ptxas does neither, and would free a slot later.
        const auto gemms = llvm::filter_to_vector(fill.getTile().getUsers(), is_wgmma);
        auto is_rotated = [](Operation* gemm) { return gemm->getParentOp()->hasAttr(rotated_attribute); };
        if (!gemms.empty() && (isa<scf::IfOp>(op->getParentOp()) || llvm::none_of(gemms, is_rotated)))
          emit.call("pin", fragments.at(fill.getTile()));
      })
      .Case([&](BlockOp block) {
        scope.map(block.getResults(), {block_number, emit.compute("block_count", {}, emit.getI32Type())});
        for (const Value result : block.getResults()) set_range(scope[result], 0, std::numeric_limits<int>::max());
      })
      .Case([&](InBandsOp bands) {
        const Value patch = named(
            emit.compute("in_bands<" + Twine(bands.getBand()) + ">", scope[op->getOperands()], emit.opaque("Patch")),
            "patch");
        scope.map(op->getResults(),
                  {emit.spell("{0}.x", patch, emit.getI32Type()), emit.spell("{0}.y", patch, emit.getI32Type())});
      })
      .Case([&](SplitOp split) {
        using enum runtime::kiln_split_field;
        for (auto [result, field] : {std::pair(split.getWhole(), kiln_whole),
                                     {split.getParts(), kiln_parts},
                                     {split.getLength(), kiln_length}}) {
          const runtime::Expr value = {runtime::Expr::Op::split, field};
          const Value given = emit.promise(parameter({runtime::Parameter::Kind::int32, 0, value}, emit.getI32Type(),
                                                     expr_text(value, program.signature)),
                                           1);
          set_range(given, facts_of(result).low, facts_of(result).high);
          scope.map(result, given);
        }
      })
      .Case([&](CopyGroupOp) { emit.call("commit_copies"); })
      .Case([&](CopyWaitOp wait) { emit.call(fmt::format("wait_copies<{}>", wait.getPending())); })
      .Case([&](InlineOp custom) { scope.map(custom.getResult(), lower_inline(emit, custom, scope)); })
      .Case([&](PrintOp print) { call_with_text(*this, "print", print.getFormat(), scope[print.getValues()]); })
      .Case([&](CheckOp check) { lower_check(*this, check, scope); })
      .Case([&](AssertOp check) {
        emit.when(!emit(scope[check.getCondition()]),
                  [&] { call_with_text(*this, "fail", place_of(op) + "assertion failed: " + check.getText(), {}); });
      })
      .Default([&](Operation* scalar) {
        scope.map(scalar->getResults(), lower_scalar(scalar, scope[scalar->getOperands()]));
      });
}

void Lowering::lower_block(Block& block, Scope& scope) {
  for (Operation& op : block) {
    if (const Description words = scope.iteration() ? Description() : describe(&op);
        !words.text.empty() && !speaks_for_itself(&op)) {
      emit.setLoc(without_name(op.getLoc()));
      emit.comment(place_of(&op) + words.text);
    }
    lower_op(&op, scope);
  }
}

}  // namespace kiln::compiler

#include "compiler/lowering/memory.h"

#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/transfers.h"
#include "compiler/support/module.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

using Lanes = std::array<int, layout::warp_size>;

// The value in each lane of the first warp, with all else that is unknown taken as zero.
Lanes sample(Value value, DenseMap<Value, Lanes>& known) {
  if (auto found = known.find(value); found != known.end()) return found->second;
  Lanes lanes{};
  Operation* op = value.getDefiningOp();
  constexpr size_t most_values = 200;
  if (const std::optional<int64_t> constant = getConstantIntValue(value)) {
    lanes.fill(static_cast<int>(*constant));
  } else if (op && op->getNumOperands() == 2 && evaluate(op, 1, 1) && known.size() < most_values) {
    known[value] = lanes;
    const Lanes left = sample(op->getOperand(0), known), right = sample(op->getOperand(1), known);
    for (auto [lane, a, b] : llvm::zip(lanes, left, right)) lane = static_cast<int>(evaluate(op, a, b).value_or(0));
  }
  return known[value] = lanes;
}

}  // namespace

SharedOffset shared_offset(const layout::Shared& layout, ArrayRef<Int> indices, bool swizzle) {
  Int line_number = indices[0].builder->number(0);
  for (auto [axis, index] : llvm::enumerate(indices)) {
    if (std::cmp_not_equal(axis, layout.unit_axis))
      line_number = line_number + index.narrow() * layout.line_stride(static_cast<int>(axis));
  }
  const int width = layout.line_bytes;
  const bool is_plain = layout.panels() == 1 && !layout.swizzled;
  SplitIndex line = SplitIndex::of(line_number), column = SplitIndex::of(indices[layout.unit_axis].narrow());
  // With no carry between the parts, the panel and the swizzle of their sum follow from their own.
  column.separate(is_plain ? (layout.bits == 4 ? 1 : 0) : width * 8 / layout.bits - 1);
  if (swizzle && layout.swizzled) line.separate(7);
  if (swizzle && layout.swizzled && line.varying.value.getDefiningOp<arith::AddIOp>()) named(line.varying, "line");
  auto place = [&](Int at_line, Int at_column) {
    const Int bytes = layout.bits == 4 ? at_column >> 1 : at_column * (layout.bits / 8);
    if (layout.bits != 8) fall_back_on(bytes, "byte");
    if (is_plain) return std::pair(at_line * width + bytes, at_line.builder->number(0));
    const Int panel =
        layout.panels() == 1 ? at_line.builder->number(0) : bytes >> static_cast<int>(llvm::Log2_32(width));
    Int within = bytes & (width - 1);
    if (swizzle && layout.swizzled) within = within ^ (at_line * (width / 8) & (width - layout::vector_bytes));
    return std::pair(panel * layout.panel_bytes() + at_line * width, within);
  };
  const auto [varying, varying_within] = place(line.varying, column.varying);
  const auto [fixed, fixed_within] = place(line.fixed, column.fixed);
  if (!swizzle || !layout.swizzled) return {varying + varying_within, fixed + fixed_within};
  const Int swizzled = varying + (varying_within ^ fixed_within);
  fall_back_on(swizzled, "offset");
  return {swizzled, fixed};
}

std::vector<MatrixMove> MatrixMove::options(const layout::Fragment& layout, int bits, int most) {
  const int packed = 32 / bits;
  const auto lanes = layout::split(layout.lane, 4),
             word = packed > 0 ? layout::split(layout.reg, packed) : std::nullopt;
  if (!lanes || !word || lanes->first.size() != 1 || most < packed) return {};
  const int along = lanes->first[0].axis;
  int matrices = std::min(4, most / packed);
  while (!layout::split(word->second, matrices)) matrices /= 2;
  // Eight lanes point at the rows of each matrix.
  auto move = [&](layout::Digits rows, int axis, bool transposed) {
    llvm::append_range(rows, layout::split(word->second, matrices)->first);
    rows.push_back({4 / matrices});
    return MatrixMove{matrices * packed, axis, transposed, rows};
  };
  // Bytes are transposed in pairs.
  if (const int across = lanes->second[0].axis; bits == 8 && lanes->first[0].stride == 2 &&
                                                lanes->second == layout::Digits{{8, across, 2}} &&
                                                word->first == layout::Digits{{2, across, 1}, {2, along, 1}})
    return {move({{8, along, 1}}, across, true)};
  if (lanes->first[0].stride != packed || word->first != layout::simplify({{packed, along, 1}})) return {};
  std::vector<MatrixMove> moves{move(lanes->second, along, false)};
  if (bits == 16 && lanes->second.size() == 1 && lanes->second[0].stride == 1)
    moves.push_back(move({{8, along, 1}}, lanes->second[0].axis, true));
  return moves;
}

MemoryRun::MemoryRun(Lowering& lowering, Scope& scope, const ElementAccess& access, int count)
    : MemoryRun(lowering, scope, access,
                llvm::map_to_vector(access.indices, [&](Value index) { return lowering.emit(scope[index]); }), count) {}

MemoryRun::MemoryRun(Lowering& lowering, Scope& scope, const ElementAccess& access, ArrayRef<Int> indices, int count)
    : lowering_(lowering),
      emit_(lowering.emit),
      access_(access),
      count_(count),
      element_(tile::element_of(access.memory.getType())) {
  inside_ = aligned_ = whole_ = emit_.truth(true);
  if (const Iteration* iteration = scope.iteration())
    inside_ = access.writes ? iteration->inside & iteration->owner : iteration->inside;
  if (is_tensor(access.memory)) {
    locate_in_tensor(scope, indices);
  } else {
    locate_in_tile(indices);
  }
}

void MemoryRun::locate_in_tensor(Scope& scope, ArrayRef<Int> indices) {
  Operation* root = root_of(access_.memory).getDefiningOp();
  auto described = dyn_cast<tile::TensorAtOp>(root);
  const int unit_axis = unit_axis_of(access_.memory);
  if (described) {
    const std::string element = simt::spelling(element_);
    const Int address = emit_(scope[described.getAddress()]);
    pointer_ = emit_.compute("pointer_at<" + element + ">", address.value, emit_.opaque(element + "*"));
    if (count_ > 1) aligned_ = is_multiple(address, count_ * bits_of(access_.memory) / 8);
  } else {
    pointer_ = lowering_.pointer_to(cast<tile::TensorOp>(root));
  }
  // A gather's producer has few cycles for each row. What a row holds in registers does not change from trip to trip.
  const bool gathers = statement_of(access_.op)->hasAttr(gathers_attribute);
  Int varying = emit_.number(0, emit_.getI64Type()), fixed = varying;
  for (auto [number, index] : llvm::enumerate(indices)) {
    const int axis = static_cast<int>(number);
    const Int stride = described ? emit_(scope[described.getStrides()[axis]]).wide()
                                 : emit_(lowering_.stride_of(cast<tile::TensorOp>(root), axis));
    fall_back_on(index, name_of(access_.memory) + "_index" + Twine(axis));
    const SplitIndex split = SplitIndex::of(index, /*with_registers=*/gathers);
    varying = varying + split.varying * stride;
    fixed = fixed + split.fixed * stride;

    const Bounds bounds = bounds_of(access_.memory, axis);
    const Int low = bounds.low ? emit_(scope[bounds.low]) : emit_.number(0), high = emit_(scope[bounds.high]);
    fall_back_on(low, name_of(access_.memory) + "_low" + Twine(axis));
    fall_back_on(high, name_of(access_.memory) + "_high" + Twine(axis));
    const bool at_once = gathers && low.is(0) && facts_of(index).low < 0 && facts_of(high).low >= 0 &&
                         index.value.getType() == high.value.getType();
    inside_ = at_once ? inside_ & emit_.fold<arith::CmpIOp>(arith::CmpIPredicate::ult, index, high)
                      : inside_ & (index >= low) & (index < high);
    if (count_ == 1) continue;
    if (axis != unit_axis) {
      if (described) aligned_ = aligned_ & is_multiple(stride, count_);
      continue;
    }
    room_ = high - index;
    aligned_ = aligned_ & is_multiple(index, count_);
    // A run that starts at a multiple of its length lies on one side of such a bound.
    if (!is_multiple(low, count_).is(1)) aligned_ = aligned_ & (index >= low);
    if (!is_multiple(high, count_).is(1)) whole_ = room_ >= count_;
  }
  whole_ = aligned_ & whole_;
  if (gathers && !fixed.constant()) fixed = emit_(emit_.compute("as_a_whole", fixed.value, emit_.getI64Type()));
  fall_back_on(varying, name_of(access_.memory) + "_start");
  offset_ = varying + fixed;
  fall_back_on(offset_, name_of(access_.memory) + "_offset");
  fall_back_on(inside_, "is_inside");
}

void MemoryRun::locate_in_tile(ArrayRef<Int> indices) {
  const layout::Shared layout = shared_layout_of(access_.memory);
  const SharedOffset offset = shared_offset(layout, indices, /*swizzle=*/true);
  const Int start = lowering_.slot_of(access_.memory) + offset.varying;
  offset_ = emit_(fall_back_on(start, name_of(access_.memory) + "_start")) + offset.fixed;
  fall_back_on(offset_, name_of(access_.memory) + "_address");
  if (layout.bits == 4) nibble_ = indices[layout.unit_axis].narrow() & 1;
}

SmallVector<Value> MemoryRun::with_mask(SmallVector<Value> values) const {
  if (!inside_.is(1)) values.push_back(inside_);
  return values;
}

Value MemoryRun::with_sign(Value value) const { return emit_.bitcast(value, emit_.run_type(element_, count_)); }

Int MemoryRun::is_inside() const {
  return room_.value && !aligned_.is(1) ? inside_ & (room_ >= count_) : emit_.truth(false);
}

Value MemoryRun::load_one(Int number) {
  return emit_.bitcast(emit_.read("load_global", {pointer_, offset_ + number}, element_), tile::without_sign(element_));
}

Value MemoryRun::load() {
  const Type type = emit_.run_type(tile::without_sign(element_), count_);
  const auto read = [&](const Twine& callee, ValueRange operands, Type result) {
    return fall_back_on(emit_.read(callee, operands, result),
                        name_of(access_.memory) + (count_ > 1 ? "_values" : "_value"));
  };
  if (pointer_) {
    const bool streams = count_ * bits_of(access_.memory) == 8 * layout::vector_bytes &&
                         statement_of(access_.op)->hasAttr(streaming_attribute);
    const std::string callee =
        count_ == 1 ? "load_global" : fmt::format("{}_global<{}>", streams ? "stream" : "load", count_);
    return emit_.bitcast(read(callee, with_mask({pointer_, offset_}), emit_.run_type(element_, count_)), type);
  }
  const std::string element = simt::spelling(tile::without_sign(element_));
  check_banks(lowering_, access_.op, access_.memory, offset_, count_ * bits_of(access_.memory) / 8);
  if (count_ > 1) return read(fmt::format("load_shared<{}, {}>", element, count_), offset_.value, type);
  if (nibble_.value) return read("load_nibble<" + element + ">", {offset_, nibble_}, type);
  return read("load_shared<" + element + ">", offset_.value, type);
}

void MemoryRun::store(Value value) {
  if (pointer_) {
    emit_.call("store_global", with_mask({pointer_, offset_, with_sign(value)}));
    return;
  }
  check_banks(lowering_, access_.op, access_.memory, offset_, count_ * bits_of(access_.memory) / 8);
  emit_.when(inside_, [&] {
    if (count_ == 1 && nibble_.value) {
      emit_.call("store_nibble", {offset_, nibble_, value});
    } else {
      emit_.call("store_shared", {offset_, value});
    }
  });
}

Value MemoryRun::atomic(tile::AtomicOp op, Scope& scope) {
  SmallVector<Value> values{offset_};
  if (pointer_) values.insert(values.begin(), pointer_);
  if (op.getExpected()) values.push_back(with_sign(scope[op.getExpected()]));
  values.push_back(with_sign(scope[op.getValue()]));
  const Value old = op.use_empty() ? Value() : emit_.variable(op.getType(), "old", emit_.zero(op.getType()));
  const bool orders = op->hasAttr(ordering_attribute);
  emit_.when(inside_, [&] {
    if (orders) emit_.call("fence_device");
    const Value result = emit_.call("atomic_" + stringifyAtomicKind(op.getKind()), values, element_);
    if (old) emit_.set(old, emit_.bitcast(result, op.getType()));
    if (orders) emit_.call("fence_device");
  });
  return old ? emit_.get(old) : Value();
}

void MemoryRun::add(Value value) {
  emit_.when(inside_, [&] { emit_.call("add_global", {pointer_, offset_, count_ == 1 ? value : with_sign(value)}); });
}

void MemoryRun::copy_async(const MemoryRun& to) {
  const int bits = bits_of(access_.memory), bytes = count_ * bits / 8;
  const bool may_be_cut = count_ > 1 && !is_multiple(room_, count_).is(1);
  const Int valid = may_be_cut ? min(room_, count_).narrow() * bits / 8 : emit_.number(bytes);
  check_banks(lowering_, to.access_.op, to.access_.memory, to.offset_, bytes);
  emit_.call(fmt::format("copy_async<{}>", bytes), {to.offset_, pointer_, offset_, select(inside_, valid, 0)});
}

void check_banks(Lowering& lowering, Operation* op, Value tile, Int offset, int bytes) {
  Lanes own;
  std::iota(own.begin(), own.end(), 0);
  DenseMap<Value, Lanes> known = {{lowering.thread, own}, {lowering.lane(), own}};
  const int ways = layout::conflict_ways(sample(offset, known), bytes);
  std::vector<runtime::BankConflict>& conflicts = lowering.program.report.bank_conflicts;
  const runtime::BankConflict conflict{line_of(op->getLoc()), name_of(tile), ways};
  auto same = [&](const runtime::BankConflict& other) {
    return other.where == conflict.where && other.tile == conflict.tile && other.ways == ways;
  };
  if (ways > 1 && llvm::none_of(conflicts, same)) conflicts.push_back(conflict);
}

}  // namespace kiln::compiler

// Lowers a scan. Each warp scans its segments in registers and by shuffles. Where warps share a line, they then publish
// the segments' totals, and each adds those that come before its own.
#include "compiler/analysis/lines.h"
#include "compiler/lowering/exchange.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;
using Level = LineDigit::Level;

namespace {

layout::Digits registers_of(ArrayRef<LineDigit> digits) {
  return Lines::of_level(digits, Level::reg, &LineDigit::weight);
}

class Scan {
 public:
  Scan(Lowering& lowering, tile::ScanOp op)
      : lowering_(lowering),
        emit_(lowering.emit),
        op_(op),
        layout_(*layout_of(op.getTile())),
        lines_(layout_, static_cast<int>(op.getAxis())),
        registers_(lowering.fragments.at(op.getTile())),
        zero_(emit_.constant(dtype_of(op.getTile()), -0.0)) {}

  void lower() {
    clear_past_edges();
    const ArrayRef<LineDigit> across = lines_.across_segments();
    if (across.empty()) return each_line([&](Int first, Int) { scan(lines_.along, first); });

    Exchange exchange(lowering_, op_, op_.getBuffer(), /*follows_another=*/false);
    const Int publishes = lowering_.owns(with_copies_in_segments());
    each_line([&](Int first, Int line) {
      each_segment(across, [&](Int reg, Int segment) {
        const Value total = scan(lines_.within_segment(), first + reg);
        emit_.when(publishes, [&] { exchange.store(line + (segment + own_segment()) * lines_.count, total); });
      });
    });
    exchange.meet();
    each_line([&](Int first, Int line) { add_earlier_segments(exchange, first, line); });
  }

 private:
  Value add(Value a, Value b) {
    return a == zero_ ? b : emit_.combine(tile::Reduction::sum, dtype_of(op_.getTile()), a, b);
  }

  // Nothing has written those registers.
  void clear_past_edges() {
    for (auto [number, extent] : llvm::enumerate(shape_of(op_.getTile()))) {
      const int axis = static_cast<int>(number);
      if (layout_.span(axis) == extent) continue;
      emit_.unrolled(layout_.registers(), 1, "r", [&, extent = extent](Int reg) {
        const Int place = position(layout_.thread(), lowering_.thread, axis) + position(layout_.reg, reg, axis);
        emit_.when(place >= extent, [&] { emit_.set(registers_, zero_, reg); });
      });
    }
  }

  // Gives `body` the first register and the number of each of the thread's lines.
  void each_line(function_ref<void(Int, Int)> body) {
    emit_.unrolled(layout::count(lines_.first_registers), 1, "line", [&](Int count) {
      const Int first = position(lines_.first_registers, count, 0);
      body(first, position(lines_.number_by_thread, lowering_.thread, 0) + position(lines_.number_by_count, count, 0));
    });
  }

  // Gives `body` how far the registers among `digits` move a register's number, and a segment's.
  void each_segment(ArrayRef<LineDigit> digits, function_ref<void(Int, Int)> body) {
    emit_.unrolled(layout::count(registers_of(digits)), 1, "segment", [&](Int count) {
      const Int reg = position(registers_of(digits), count, 0);
      body(reg, position(Lines::of_level(digits, Level::reg, &LineDigit::stride), count, 0) / segment_length());
    });
  }

  int segment_length() const { return lines_.across_segments().front().stride; }

  // How far the thread moves a segment's number.
  Int own_segment() {
    return position(layout_.thread(), lowering_.thread, static_cast<int>(op_.getAxis())) / segment_length();
  }

  // All lanes of a segment know its total.
  layout::Fragment with_copies_in_segments() {
    layout::Fragment totals{{}, layout::factorize(layout_.lane), layout_.warp};
    for (layout::Digit& digit : totals.lane) {
      if (std::cmp_equal(digit.axis, op_.getAxis()) && digit.stride < segment_length()) digit = {digit.extent};
    }
    return totals;
  }

  // Adds `term` to all that `digits` count from the register `first`.
  void add_to(ArrayRef<LineDigit> digits, Int first, Value term) {
    const layout::Digits own = registers_of(digits);
    emit_.unrolled(layout::count(own), 1, "e", [&](Int count) {
      const Int reg = first + position(own, count, 0);
      emit_.set(registers_, add(term, emit_.get(registers_, reg)), reg);
    });
  }

  // Scans all that `digits` count from the register `first`, and gives its total.
  Value scan(ArrayRef<LineDigit> digits, Int first) {
    if (digits.empty()) return emit_.get(registers_, first);
    if (const LineDigit top = digits.back(); top.level == Level::reg) {
      const Value total = emit_.variable(zero_.getType(), "total", zero_);
      emit_.unrolled(top.extent, 1, "part", [&](Int part) {
        const Int start = first + part * top.weight;
        const Value own = scan(digits.drop_back(), start), before = emit_.get(total);
        add_to(digits.drop_back(), start, before);
        emit_.set(total, add(before, own));
      });
      return emit_.get(total);
    }
    ArrayRef<LineDigit> inner = digits;
    while (!inner.empty() && inner.back().level == Level::lane) inner = inner.drop_back();
    Value total = scan(inner, first), before = zero_;
    for (const LineDigit& bit : digits.drop_front(inner.size())) {
      const Value other = emit_.call("shuffle_xor", {total, emit_.number(bit.weight)}, total.getType());
      const Value more = add(before, other);
      before =
          fall_back_on(emit_.make<arith::SelectOp>(equal(lowering_.thread & bit.weight, 0), before, more), "before");
      total = fall_back_on(add(total, other), "total");
    }
    add_to(inner, first, before);
    return total;
  }

  // A *round* is a run of segments of which every thread has the same share. One pass over the totals serves all
  // rounds.
  void add_earlier_segments(Exchange& exchange, Int first, Int line) {
    ArrayRef<LineDigit> round = lines_.across_segments();
    while (round.back().level == Level::reg) round = round.drop_back();
    const int segments = round.back().stride * round.back().extent / segment_length();
    const Type type = zero_.getType();
    const Value running = emit_.variable(type, "running", zero_);
    each_segment(lines_.across_segments().drop_front(round.size()), [&](Int round_reg, Int round_start) {
      const Value earlier_rounds = emit_.get(running);
      each_segment(round, [&](Int reg, Int segment) {
        const Value own = fall_back_on(segment + own_segment(), "own_segment");
        const Value before = emit_.variable(type, "before", earlier_rounds);
        emit_.set(running, earlier_rounds);
        emit_.unrolled(segments, 1, "other", [&](Int other) {
          const Value total = exchange.load(line + (round_start + other) * lines_.count, type);
          const Value sum = add(emit_.get(running), total);
          emit_.set(running, sum);
          emit_.when(other < own, [&] { emit_.set(before, sum); });
        });
        add_to(lines_.within_segment(), first + round_reg + reg, emit_.get(before));
      });
    });
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::ScanOp op_;
  const layout::Fragment& layout_;
  Lines lines_;
  Value registers_, zero_;
};

}  // namespace

void Lowering::lower(tile::ScanOp scan, Scope& /*scope*/) { Scan(*this, scan).lower(); }

}  // namespace kiln::compiler

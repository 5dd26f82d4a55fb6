// Lowers a sort to the steps of its network: in registers, by shuffles, and between warps through shared memory.
#include "compiler/analysis/sorting_network.h"
#include "compiler/lowering/exchange.h"

namespace kiln::compiler {

using namespace mlir;
using Level = LineDigit::Level;

namespace {

using Key = SmallVector<Value, 2>;

class Sort {
 public:
  Sort(Lowering& lowering, tile::SortKeysOp op)
      : lowering_(lowering),
        emit_(lowering.emit),
        op_(op),
        axis_(static_cast<int>(op.getAxis())),
        layout_(*layout_of(op.getKeys()[0])),
        network_(op),
        lines_(layout::count(network_.lines.first_registers)),
        registers_(Lines::of_level(network_.lines.along, Level::reg, &LineDigit::weight)),
        warps_(Lines::of_level(network_.lines.along, Level::warp, &LineDigit::weight)),
        warp_(emit_.number(0)) {
    int count = 1;
    for (const layout::Digit& digit : warps_)
      warp_ = warp_ + lowering.thread / digit.stride % digit.extent * std::exchange(count, count * digit.extent);
  }

  void lower() {
    take_keys();
    for (const SortStep& step : network_.steps) {
      if (step.partner.warp != 0) {
        across_warps(step);
      } else {
        emit_.when(is_needed(step.idle_warps), [&] { within_warp(step); });
      }
    }
    network_.ends_in_place ? put_back() : hand_over();
  }

 private:
  Int is_needed(int idle_warps) const { return emit_(fall_back_on(equal(warp_ & idle_warps, 0), "is_needed")); }

  // Gives `body` each of the thread's lines with each of `count` numbers.
  void each(int count, function_ref<void(Int, Int)> body) {
    emit_.unrolled(lines_, 1, "line",
                   [&](Int line) { emit_.unrolled(count, 1, "e", [&](Int reg) { body(line, reg); }); });
  }

  Key get(Int line, Int reg) {
    const Int index = line * network_.registers + reg;
    return llvm::map_to_vector<2>(work_, [&](Value words) { return emit_.get(words, index); });
  }

  void set(Int line, Int reg, const Key& key) {
    for (auto [words, word] : llvm::zip(work_, key)) emit_.set(words, word, line * network_.registers + reg);
  }

  Int is_less(const Key& a, const Key& b) {
    auto compare = [&](arith::CmpIPredicate predicate, size_t word) {
      return emit_(emit_.make<arith::CmpIOp>(predicate, a[word], b[word]));
    };
    Int less = compare(arith::CmpIPredicate::ult, a.size() - 1);
    for (size_t word = a.size() - 1; word-- > 0;) {
      const Int ties = compare(arith::CmpIPredicate::eq, word) & less;
      less = compare(arith::CmpIPredicate::ult, word) | ties;
    }
    return less;
  }

  Key choose(Int condition, const Key& then, const Key& otherwise) {
    Key key;
    for (auto [a, b] : llvm::zip(then, otherwise)) key.push_back(emit_.fold<arith::SelectOp>(condition, a, b));
    return key;
  }

  // The fragment's own number for a register of a line.
  Int register_of(Int line, Int reg) const {
    const Int first = position(network_.lines.first_registers, line, 0);
    return first + position(registers_, reg, 0);
  }

  Int coordinate(const layout::Fragment& layout, Int reg, int axis) const {
    const Int start = position(layout.thread(), lowering_.thread, axis);
    return start + position(layout.reg, reg, axis);
  }

  // Padding, and all past an edge, gets the greatest key.
  void take_keys() {
    Key greatest;
    for (const Value keys : op_.getKeys()) {
      const Type type = tile::without_sign(tile::element_of(keys.getType()));
      work_.push_back(emit_.array(type, lines_ * network_.registers, "sorting"));
      greatest.push_back(emit_.number(-1, type));
    }
    each(network_.registers, [&](Int line, Int reg) { set(line, reg, greatest); });
    each(layout::count(registers_), [&](Int line, Int reg) {
      const Int own = register_of(line, reg);
      Int inside = emit_.truth(true);
      for (auto [axis, extent] : llvm::enumerate(shape_of(op_.getKeys()[0])))
        inside = inside & (coordinate(layout_, own, static_cast<int>(axis)) < extent);
      emit_.when(inside, [&] {
        set(line, reg, llvm::map_to_vector<2>(op_.getKeys(), [&](Value keys) {
              return emit_.get(lowering_.fragments.at(keys), own);
            }));
      });
    });
  }

  // Whether the thread is to keep the greater key in a step whose highest bit is one of its own.
  Int is_upper(const SortStep& step) const {
    if (step.halves) return emit_.truth(false);
    const Int lane = lowering_.thread & step.highest.lane;
    return emit_(fall_back_on(!equal(lane | (warp_ & step.highest.warp), 0), "is_upper"));
  }

  // Registers are taken in the pairs that the step joins, so that neither is overwritten before it is sent.
  void within_warp(const SortStep& step) {
    const int top = static_cast<int>(llvm::bit_floor(static_cast<unsigned>(step.partner.reg)));
    const bool sets_both = top != 0 && !(step.halves && step.highest.reg != 0);
    const Int upper = is_upper(step);
    auto received = [&](Key key) {
      for (Value& word : key) word = emit_.call("shuffle_xor", {word, emit_.number(step.partner.lane)}, word.getType());
      return key;
    };
    each(top == 0 ? step.registers : step.registers / 2, [&](Int line, Int pair) {
      const Int low = top == 0 ? pair : pair + (pair & -top), high = low ^ step.partner.reg;
      const Key a = get(line, low), b = top == 0 ? a : get(line, high);
      const Key for_a = step.partner.lane == 0 ? b : received(b);
      const Int a_takes = is_less(for_a, a) ^ upper;
      fall_back_on(a_takes, "swaps");
      set(line, low, choose(a_takes, for_a, a));
      if (!sets_both) return;
      const Key for_b = step.partner.lane == 0 ? a : received(a);
      const Int b_takes =
          step.partner.lane == 0 ? a_takes : is_less(for_b, b) ^ (step.highest.reg != 0 ? emit_.truth(true) : upper);
      set(line, high, choose(b_takes, for_b, b));
    });
  }

  Exchange begin_exchange() { return {lowering_, op_, op_.getBuffer(), std::exchange(has_exchanged_, true)}; }

  // Each word of the keys has its own part of the buffer.
  void store(Exchange& exchange, Int slot, const Key& key) const {
    int start = 0;
    for (const Value word : key)
      exchange.store(slot, word, std::exchange(start, start + network_.exchanged * bits_of(word) / 8));
  }

  Key load(Exchange& exchange, Int slot) {
    int start = 0;
    return llvm::map_to_vector<2>(op_.getKeys(), [&](Value keys) {
      return exchange.load(slot, emit_.getIntegerType(bits_of(keys)),
                           std::exchange(start, start + network_.exchanged * bits_of(keys) / 8));
    });
  }

  void across_warps(const SortStep& step) {
    Exchange exchange = begin_exchange();
    auto slot = [&](Int line, Int reg, Int thread) {
      return thread + (line * step.registers + reg) * layout_.threads();
    };
    emit_.when(is_needed(step.idle_warps), [&] {
      each(step.registers,
           [&](Int line, Int reg) { store(exchange, slot(line, reg, lowering_.thread), get(line, reg)); });
    });
    exchange.meet();
    const Int warp = warp_ ^ step.partner.warp, exists = warp < layout::count(warps_);
    emit_.when(exists & is_needed(step.idle_warps | (step.halves ? step.highest.warp : 0)), [&] {
      const Int first_warp = (lowering_.thread ^ step.partner.lane) - position(warps_, warp_, 0);
      const Int partner = first_warp + position(warps_, warp, 0), upper = is_upper(step);
      fall_back_on(partner, "partner");
      each(step.registers, [&](Int line, Int reg) {
        const Key own = get(line, reg), other = load(exchange, slot(line, reg ^ step.partner.reg, partner));
        set(line, reg, choose(is_less(other, own) ^ upper, other, own));
      });
    });
  }

  void set_result(Int reg, const Key& key) {
    for (auto [sorted, word] : llvm::zip(op_.getSorted(), key)) emit_.set(lowering_.fragments.at(sorted), word, reg);
  }

  void put_back() {
    each(layout::count(registers_), [&](Int line, Int reg) {
      const Key key = get(line, reg);
      set_result(register_of(line, reg), key);
    });
  }

  // The place in the result of the key in a register of the last run.
  Int place_of(Int reg) const {
    Int place = emit_.number(0);
    for (const auto [number, bit] : llvm::enumerate(network_.run)) {
      const Int source = bit.reg != 0 ? reg : bit.lane != 0 ? lowering_.thread : warp_;
      const int mask = bit.reg | bit.lane | bit.warp;
      place = place + (source & mask) / mask * (1 << number);
    }
    return place;
  }

  // Passes the last run to the threads that the result's layout names.
  void hand_over() {
    const ArrayRef<int64_t> shape = shape_of(op_.getSorted()[0]);
    auto if_inside = [&](function_ref<Int(int)> index_along, function_ref<void(Int)> body) {
      Int inside = emit_.truth(true), index = emit_.number(0);
      for (auto [axis, extent] : llvm::enumerate(shape)) {
        const Int along = index_along(static_cast<int>(axis));
        inside = inside & (along < extent);
        index = index * extent + along;
      }
      emit_.when(inside, [&] { body(SortingNetwork::padded(index)); });
    };
    Exchange exchange = begin_exchange();
    const Int owner = lowering_.owns(layout_), needed = owner & is_needed(network_.dropped.warp);
    emit_.when(needed & equal(lowering_.thread & network_.dropped.lane, 0), [&] {
      each(network_.registers - network_.dropped.reg, [&](Int line, Int reg) {
        const Int first = position(network_.lines.first_registers, line, 0);
        if_inside([&](int axis) { return axis == axis_ ? place_of(reg) : coordinate(layout_, first, axis); },
                  [&](Int slot) { store(exchange, slot, get(line, reg)); });
      });
    });
    exchange.meet();
    const layout::Fragment& wanted = *layout_of(op_.getSorted()[0]);
    emit_.unrolled(wanted.registers(), 1, "r", [&](Int reg) {
      if_inside([&](int axis) { return coordinate(wanted, reg, axis); },
                [&](Int slot) { set_result(reg, load(exchange, slot)); });
    });
  }

  Lowering& lowering_;
  Emitter& emit_;
  tile::SortKeysOp op_;
  int axis_;
  const layout::Fragment& layout_;
  SortingNetwork network_;
  int lines_;                         // of a thread
  layout::Digits registers_, warps_;  // from their counts along a line to a register's and a thread's number
  Int warp_;                          // counted along the line
  Key work_;                          // an array for each word of the keys
  bool has_exchanged_ = false;
};

}  // namespace

void Lowering::lower(tile::SortKeysOp sort, Scope& /*scope*/) { Sort(*this, sort).lower(); }

}  // namespace kiln::compiler

// Lowers a trade to shuffles. In each round, two lanes that differ in one bit swap half of their registers.
#include "compiler/lowering/lowering.h"

namespace kiln::compiler {

using namespace mlir;

void Lowering::lower(tile::TradeOp trade) {
  const Value from = fragments.at(trade.getFrom()), to = fragments.at(trade.getTo());
  const int per_word = std::max(32 / bits_of(trade.getFrom()), 1), run = static_cast<int>(trade.getRun());
  const Type word = emit.getIntegerType(per_word * bits_of(trade.getFrom()));
  emit.set(to, emit.get(from));
  for (int bit = 1; std::cmp_less(bit, trade.getLanes()); bit *= 2) {
    const Int is_upper = emit(fall_back_on(!is_multiple(thread / bit, 2), "is_upper"));
    const int distance = run * bit;
    emit.unrolled(layout_of(trade.getTo())->registers() / 2, per_word, "r", [&](Int number) {
      const Int lower = number / distance * (2 * distance) + number % distance, upper = lower + distance;
      const Value first = emit.get(to, lower, per_word);
      const Int a = emit(emit.bitcast(first, word)), b = emit(emit.bitcast(emit.get(to, upper, per_word), word));
      for (const auto& [value, name] : {std::pair(lower, "lower"), {upper, "upper"}, {a, "first"}, {b, "second"}})
        fall_back_on(value, name);
      const Value received = emit.call("shuffle_xor", {select(is_upper, a, b), emit.number(bit)}, word);
      emit.set(to, emit.bitcast(select(is_upper, received, a), first.getType()), lower);
      emit.set(to, emit.bitcast(select(is_upper, b, received), first.getType()), upper);
    });
  }
}

}  // namespace kiln::compiler

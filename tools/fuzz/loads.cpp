// The generator's ways to fill a gemm's operand: in pieces, and by rows whose indices are kept somewhere.
#include <numeric>

#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

Generator::RowIndex Generator::row_index(int rows, int extent, const Term& first) {
  const Global table = declare(Argument::Kind::input, choices_.pick({u8, i32}), {extent});
  auto computed = [=](const Term& i) { return as(i32, table({first + i})) * 7 + i; };
  const int form = choices_.below(4);
  if (form == 0) return computed;
  const Buffer kept = script_.tile(choices_.chance(50), i32, {rows});
  if (form == 1) {
    script_.copy_in(table, {first}, kept);
  } else {
    script_.parallel({rows}, [&](const Terms& at) { script_.store(kept, at, computed(at[0])); });
  }
  // No single iteration could compute this again.
  if (form == 3) script_.sort(kept, kept, {}, 0, /*descending=*/false);
  return [=](const Term& i) { return kept({i}); };
}

void Generator::copy_in_pieces(const Global& from, const Terms& start, const Buffer& to) {
  const int axis = choices_.below(2), count = std::gcd(to.shape[axis], choices_.pick({1, 2, 4})),
            size = to.shape[axis] / count;
  const bool is_cut = choices_.chance(40);
  auto piece = [&](const Term& number) {
    std::vector<Part> parts(2), bounds(2);
    parts[axis] = {number * size, size};
    Terms at = start;
    at[axis] = at[axis] + (number + 1) % count * size;
    if (is_cut) bounds[axis] = {0, script_.run_time(from.shape[axis] * 3 / 4)};
    script_.copy_in(from.slice(bounds), at, to.slice(parts));
  };
  if (choices_.chance(30)) return script_.serial(0, count, 1, piece);
  for (int number = 0; number < count; ++number) piece(number);
}

}  // namespace kiln::fuzz

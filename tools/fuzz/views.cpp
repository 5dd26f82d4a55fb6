// The generator's reshaped and retyped views of tiles.
#include <numeric>

#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

Shape Generator::reshape_of(const Shape& shape) {
  // Most often the last axis stays, as it does around a gemm.
  const bool keeps_rows = shape.size() > 1 && !choices_.chance(50);
  int rest = std::reduce(shape.begin(), shape.end() - (keeps_rows ? 1 : 0), 1, std::multiplies());
  Shape other;
  for (int more = choices_.below(3); more > 0; --more) {
    std::vector<int> divisors;
    for (int divisor = 1; divisor <= rest; ++divisor) {
      if (rest % divisor == 0) divisors.push_back(divisor);
    }
    rest /= other.emplace_back(choices_.pick(divisors));
  }
  other.push_back(rest);
  if (keeps_rows) other.push_back(shape.back());
  return other;
}

Buffer Generator::new_view(DType type, const Shape& shape, bool shared) {
  Shape other = reshape_of(shape);
  const DType wanted = choices_.chance(50) ? choices_.pick({u32, u8, f16, u4, u64}) : type;
  const int row_bits = other.back() * bit_width(type);
  const DType own = type != boolean && row_bits % bit_width(wanted) == 0 ? wanted : type;
  other.back() = row_bits / bit_width(own);
  return script_.let(reshaped(as_bits(type, script_.tile(shared, own, other)), shape));
}

// Fills a tile with any bits, overwrites a part through views of other types, and shows it through more of them.
void Generator::any_bits_views() {
  auto integer_type = [&] { return choices_.pick({u32, u8, i16, u4, i64, i4}); };
  auto fill = [&](const Buffer& tile) {
    const Global bits = declare(Argument::Kind::input, tile.type, tile.shape, Argument::Content::any_bits);
    script_.copy_in(bits, Terms(tile.rank(), 0), tile);
  };
  auto viewed = [&](const Buffer& tile) {
    const Buffer part = part_of(tile);
    const DType type = integer_type();
    return part.shape.back() * bit_width(part.type) % bit_width(type) == 0 ? script_.let(as_bits(type, part)) : part;
  };
  const int rows = choices_.between(1, 9), columns = choices_.pick({16, 32, 6, 48});
  const Buffer whole = new_tile(integer_type(), {rows, columns}, 60);
  fill(whole);
  choices_.maybe(70, [&] { fill(viewed(viewed(whole))); });
  show(viewed(viewed(whole)));
}

}  // namespace kiln::fuzz

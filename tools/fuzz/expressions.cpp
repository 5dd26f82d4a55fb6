// The generator's scalar expressions.
#include "tools/fuzz/generator.h"

namespace kiln::fuzz {

Term Generator::number(int value) { return choices_.chance(50) ? script_.run_time(value) : Term(value); }

// An i32 of a few digits at most, of either sign.
Term Generator::integer() {
  if (wide_ && choices_.chance(20)) return overflowing_integer();
  switch (choices_.below(8)) {
    case 0: return choices_.below(4);
    case 1: return script_.run_time(choices_.between(0, 6) - 1);
    case 2: return element(i32);
    case 3: return visible_.variables.empty() ? Term(1) : as(i32, choices_.pick(visible_.variables).read());
    case 4: {
      const Term first = choices_.pick(visible_.integers);
      return first + choices_.pick({1, -1, 2});
    }
    case 5: return choices_.pick(visible_.integers);
    default: return visible_.trip.value_or(place_[2]);
  }
}

Term Generator::condition() {
  const Term left = as(i32, !visible_.axes.empty() && choices_.chance(70) ? choices_.pick(visible_.axes) : integer());
  if (choices_.chance(30)) return apply("==", left % 2, 0);
  const char* symbol = choices_.pick({"<", ">=", "!="});
  return apply(symbol, left, integer());
}

// An index in range, most often the loop's own for `axis`, which counts from the last.
Term Generator::index_below(int extent, int axis) {
  const int rank = static_cast<int>(visible_.axes.size()), kind = choices_.below(12);
  if (rank == 0 || kind >= 10) return kind % 2 == 0 ? Term(choices_.below(extent)) : magnitude(integer()) % extent;
  int own = kind == 7 ? choices_.below(rank) : std::max(rank - 1 - axis, 0);
  for (int other = 0; other < rank && visible_.extents[own] != extent; ++other) {
    if (visible_.extents[other] == extent) own = other;
  }
  Term index = visible_.extents[own] > extent ? visible_.axes[own] % extent : visible_.axes[own];
  if (kind == 8) return extent - 1 - index;
  if (kind == 9) return choices_.chance(50) ? index / 2 : (index + magnitude(integer())) % extent;
  return index;
}

// A small integer from memory.
Term Generator::element(DType type) {
  auto may_read = [&](const Buffer& tile) { return tile.root != visible_.written; };
  if (const auto tile = choices_.chance(70) ? find_tile(may_read) : std::nullopt) {
    Terms indices;
    for (int axis = 0; axis < tile->rank(); ++axis)
      indices.push_back(index_below(tile->shape[axis], tile->rank() - 1 - axis));
    return as(type, tile->is_large ? as(i32, (*tile)(indices)) % (small + 1) : (*tile)(indices));
  }
  const bool whole = !visible_.axes.empty() && choices_.chance(60);
  const Global tensor = readable(
      element_type(), whole ? visible_.extents : Shape{visible_.extents.empty() ? 6 : visible_.extents.back()});
  Terms indices;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int own = static_cast<int>(visible_.axes.size()) - tensor.rank() + axis;
    const Term shift = choices_.chance(own < 0 ? 90 : 40) ? choices_.pick(visible_.integers) : Term(0);
    indices.push_back(own < 0 ? shift : shift + visible_.axes[own]);
  }
  return as(type, tensor(indices));
}

// A small integer from a function of one. Sixteen times any of these results is far from a tie, by any error bound.
Term Generator::function_value(const Term& argument) {
  const std::string_view name = choices_.pick(
      {"exp", "exp2", "tanh", "erf", "sin", "cos", "log", "log2", "sqrt", "rsqrt", "fast_tanh", "sigmoid", "pow"});
  const Term whole = as(i32, argument) % (small + 1);
  const bool needs_positive = name.starts_with("log") || name.ends_with("sqrt") || name == "pow";
  const Term operand = as(choices_.pick({f32, f32, f64}), needs_positive ? magnitude(whole) + 1 : whole);
  const Term result = name == "pow" ? power(operand, real(1.5)) : call(name, operand);
  return as(i32, call("rint", result * 16)) % (small + 1);
}

// At most 4^(2^depth) in size, which bf16 holds exactly for a depth of 2.
Term Generator::expression(DType type, int depth) {
  const int kind = choices_.below(depth == 0 ? 3 : 8);
  if (kind < 2) return element(type);
  if (kind == 2)
    return as(type,
              (!visible_.axes.empty() && choices_.chance(70) ? choices_.pick(visible_.axes) : integer()) % (small + 1));
  const Term left = expression(type, depth - 1);
  const Term right = choices_.chance(25) ? Term(choices_.between(1, 3)) : expression(type, depth - 1);
  if (kind == 3) return choose(condition(), left, right);
  if (is_float(type) && choices_.chance(15)) return as(type, function_value(left));
  return apply(choices_.pick({"+", "*", "-", "max", "min"}), left, right);
}

Term Generator::small_value(DType destination) {
  const DType type =
      is_float(destination) ? choices_.pick({f32, f32, i32, f16, bf16, f64}) : choices_.pick({i32, i32, f32, i64, i16});
  const int depth = choices_.below(3);
  const Term value = expression(type, depth);
  const Term sized = depth == 0 ? value : is_integer(type) ? value % (small + 1) : clamped(value, -small, small);
  return keeps_small(type, destination) ? sized : magnitude(sized);
}

// Any bits of any type, through operations that have one right answer.
Term Generator::any_value(const Term& index, int depth) {
  const auto type = static_cast<DType>(choices_.below(static_cast<int>(boolean) + 1));
  auto bits = [&] {
    return declare(Argument::Kind::input, type, visible_.extents, Argument::Content::any_bits)({index});
  };
  const int kind = depth == 0 ? 0 : choices_.below(5);
  if (kind == 0) return bits();
  if (type != boolean && choices_.chance(15)) {
    std::vector<DType> alike;
    for (int other = 0; other < static_cast<int>(boolean); ++other) {
      if (bit_width(static_cast<DType>(other)) == bit_width(type)) alike.push_back(static_cast<DType>(other));
    }
    const DType to = choices_.pick(alike);
    return as_bits(to, bits());
  }
  if (kind == 1 || type == boolean) return as(type, any_value(index, depth - 1));
  if (is_float(type) && kind == 2) {
    const Term first = bits();
    if (!choices_.chance(25))
      return call(choices_.pick({"floor", "ceil", "round", "rint", "abs", "sqrt", "isnan"}), first);
    const Term second = bits();
    return fused(first, second, bits());
  }
  if (is_float(type)) {
    // The operands are loads, so nothing can be fused.
    const Term left = bits(), right = bits();
    return as(type == f32 || type == f64 ? f16 : type,
              apply(choices_.pick({"+", "*", "-", "min", "max", "<", "!="}), left, right));
  }
  const Term left = as(type, any_value(index, depth - 1)), right = as(type, any_value(index, depth - 1));
  if (choices_.chance(10)) return random_word(left, right, choices_.below(5));
  if (kind == 2) return apply(choices_.pick({">>", "<<"}), left, apply("&", right, bit_width(type) - 1));
  if (kind == 3)
    return apply(choices_.pick({"/", "%", "floor_div", "ceil_div", "floor_mod"}), left,
                 choose(apply("==", apply("|", right, 1), as(type, -1)), 3, apply("|", right, 1)));
  if (type == i32 || type == i64) return apply(choices_.pick({"^", "&", "|", "min", "max", "<"}), left, right);
  return apply(choices_.pick({"+", "*", "-", "^", "min", "max", ">="}), left, right);
}

}  // namespace kiln::fuzz

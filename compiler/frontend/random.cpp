// Records Philox 4x32-10, of Salmon, Moraes, Dror and Shaw, as plain integer arithmetic.
#include "compiler/frontend/scalars.h"

namespace kiln {

using namespace frontend;

std::array<Value, 4> random_bits(const Operand& seed, const Operand& counter, const Operand& stream) {
  constexpr int rounds = 10, word_bits = 32;
  constexpr std::array<std::uint32_t, 2> factors{0xD2511F53, 0xCD9E8D57}, key_steps{0x9E3779B9, 0xBB67AE85};
  const Trace& trace = Trace::at(seed.where());
  auto here = [&](const Value& value) { return Operand(value, seed.where()); };
  // The low word and the high one.
  auto words_of = [&](const Value& value) {
    const Operand whole = here(cast(u64, here(value)));
    return std::array{cast(u32, whole), cast(u32, here(whole >> here(word_bits)))};
  };
  for (const auto& [what, operand] : {std::pair("seed", &seed), {"counter", &counter}, {"stream", &stream}}) {
    if (const DType type = operand->value().dtype(Here()); !is_integer(type)) {
      trace.refuse(fmt::format("a random {} must be an integer, but is {}", what, dtype_name(type)),
                   "use cast or bitcast");
    }
  }
  const auto key = words_of(seed.value()), low = words_of(counter.value()), high = words_of(stream.value());
  std::array words{low[0], low[1], high[0], high[1]};
  for (std::uint32_t round = 0; round < rounds; ++round) {
    auto product = [&](int pair) { return words_of(here(cast(u64, here(words[2 * pair]))) * here(factors[pair])); };
    auto mixed = [&](int pair, const Value& other) {
      const Value round_key = here(key[pair]) + here(round * key_steps[pair]);
      return here(here(other) ^ here(words[2 * pair + 1])) ^ here(round_key);
    };
    const auto first = product(0), second = product(1);
    const std::array next{mixed(0, second[1]), second[0], mixed(1, first[1]), first[0]};
    for (std::size_t each = 0; each < words.size(); ++each) words[each] = here(next[each]);
  }
  return words;
}

Value random_uniform(const Operand& seed, const Operand& counter, const Operand& stream) {
  auto here = [&](const Value& value) { return Operand(value, seed.where()); };
  const Value fraction = here(random_bits(seed, counter, stream)[0]) >> here(8);
  return here(cast(f32, here(fraction))) * here(0x1p-24);
}

}  // namespace kiln

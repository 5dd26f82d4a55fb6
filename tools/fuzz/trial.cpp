#include "tools/fuzz/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "tools/fuzz/placement.h"

namespace kiln::fuzz {
namespace {

using Bytes = std::vector<std::uint8_t>;

std::uint64_t code_at(const Bytes& bytes, DType type, std::int64_t index) {
  if (bit_width(type) == 4) return bytes[index / 2] >> (index % 2 * 4) & 0xF;
  std::uint64_t code = 0;
  std::memcpy(&code, &bytes[index * bit_width(type) / 8], bit_width(type) / 8);
  return code;
}

std::uint64_t random_code(const Argument& argument, std::mt19937_64& random) {
  const DType type = argument.type;
  if (argument.content == Argument::Content::small_integers) {
    const auto number = static_cast<double>(random() % (2 * small + 1)) - small;
    return encode_value(type, is_unsigned_integer(type) ? std::abs(number) : type == boolean ? number > 0 : number);
  }
  if (argument.content == Argument::Content::any_bits) {
    // The ends of the range, and for floats the infinities, NaNs and subnormal numbers, lie near these bits.
    if (type != boolean && random() % 4 == 0) {
      const std::uint64_t sign = std::uint64_t{1} << (bit_width(type) - 1);
      const std::uint64_t near = random() % 2 == 0 ? 0 : encode_value(type, std::numeric_limits<double>::infinity());
      const std::uint64_t step = random() % 5 - 2;
      return (near + step) ^ (random() % 2 * sign);
    }
    // Half of the rest are eighths of moderate size, which land on ties.
    if (type == boolean || random() % 2 == 0)
      return encode_value(type, std::ldexp(static_cast<double>(random() % 4097) - 2048, -3));
    return random();
  }
  constexpr std::array<std::uint64_t, 6> nibbles{0x4, 0xE, 0x8, 0xC, 0x9, 0xD};
  std::uint64_t word = 0;
  for (int count = 0; count < 8; ++count)
    word = word << 4 | nibbles.at(random() % (argument.content == Argument::Content::metadata_of_pairs ? 2 : 6));
  return word;
}

Bytes contents(const Argument& argument, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const int bits = bit_width(argument.type);
  const std::int64_t count = Placement(argument).size;
  Bytes bytes(count * bits / 8);
  for (std::int64_t index = 0; index < count; ++index) {
    const std::uint64_t code = random_code(argument, random);
    if (bits == 4) {
      bytes[index / 2] |= (code & 0xF) << (index % 2 * 4);
    } else {
      std::memcpy(&bytes[index * bits / 8], &code, bits / 8);
    }
  }
  return bytes;
}

// The allocation of each argument after the run.
std::vector<Bytes> run(const Program& program, const Device& device) {
  std::vector<Array> arrays;
  std::vector<Arg> given;
  for (const Argument& argument : program.arguments) {
    const bool is_scalar = argument.kind == Argument::Kind::scalar;
    const Bytes bytes = is_scalar || argument.is_workspace() ? Bytes(1) : contents(argument, arrays.size());
    const Array& array = arrays.emplace_back(device.array(u8, {std::ssize(bytes)}, bytes));
    if (is_scalar) given.emplace_back(argument.extents[0]);
    if (is_scalar || argument.is_workspace()) continue;
    const Placement placement(argument);
    const std::vector<std::int64_t> extents(argument.extents.begin(), argument.extents.end());
    const TensorView view = array.reinterpreted(argument.type).restrided(extents, placement.strides, placement.offset);
    if (!argument.by_address) {
      given.emplace_back(view);
      continue;
    }
    given.emplace_back(reinterpret_cast<std::intptr_t>(view.data()));
    if (argument.has_dims) given.insert(given.end(), extents.begin(), extents.end());
  }
  device.compile(program.kernel, {.precise = program.precise, .schedule = program.schedule}).launch(given);
  std::vector<Bytes> results;
  for (const Array& array : arrays) results.push_back(array.to_vector<std::uint8_t>());
  return results;
}

std::string difference(const Argument& argument, const Bytes& got, const Bytes& expected) {
  if (got == expected) return {};
  const Placement placement(argument);
  std::string first;
  int count = 0;
  for (std::int64_t index = 0; index < placement.size; ++index) {
    const std::uint64_t a = code_at(got, argument.type, index), b = code_at(expected, argument.type, index);
    const double x = decode_value(argument.type, a), y = decode_value(argument.type, b);
    if (a == b || (is_float(argument.type) && (x == y || (std::isnan(x) && std::isnan(y))))) continue;
    if (count++ == 0) first = fmt::format("the first, at offset {}, is {} and not {}", index - placement.offset, x, y);
  }
  return count == 0 ? "" : fmt::format("wrong result\n{} has {} wrong elements; {}", argument.name, count, first);
}

}  // namespace

std::string compare_with_reference(const Program& program, const Device& device) {
  std::vector<Bytes> expected, got;
  try {
    expected = run(program, Device::reference({.sm_count = device.sm_count()}));
  } catch (const Error& error) {
    return fmt::format("the reference refuses it: {}", error.what());
  }
  try {
    got = run(program, device);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    return std::string(text.find("of shared memory, but") != std::string_view::npos ? too_large : text);
  }
  for (std::size_t number = 0; number < got.size(); ++number) {
    if (std::string wrong = difference(program.arguments[number], got[number], expected[number]); !wrong.empty())
      return wrong;
  }
  return {};
}

std::string describe_arguments(const Program& program) {
  std::string text = program.precise ? "// compiled with --precise\n" : "";
  if (program.schedule != Schedule()) text += fmt::format("// compiled with --schedule '{}'\n", program.schedule.str());
  for (const Argument& argument : program.arguments) {
    if (argument.is_workspace()) continue;
    if (argument.kind == Argument::Kind::scalar) {
      text += fmt::format("// {} = {}\n", argument.name, argument.extents[0]);
      continue;
    }
    const Placement placement(argument);
    text += fmt::format(
        "// {}: shape ({}), strides ({}){}\n", argument.name, fmt::join(argument.extents, ", "),
        fmt::join(placement.strides, ", "),
        placement.offset == 0 ? "" : fmt::format(", {} elements past an aligned address", placement.offset));
  }
  return text;
}

}  // namespace kiln::fuzz

// `convert` between every pair of types, for scalars and vectors, against `encode_value` and `decode_value`.
#include <bit>
#include <cmath>

#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

KILN_ON_EACH_DEVICE(Conversions);

constexpr int type_count = static_cast<int>(boolean) + 1;

std::string_view cuda_name(DType type) { return type == boolean ? "bool" : dtype_name(type); }
std::uint64_t mask_of(DType type) { return ~std::uint64_t{0} >> (64 - bit_width(type)); }

// Every code of a narrow type. For a wide one: where narrower types round or saturate, and codes at random.
std::vector<std::uint64_t> codes_of(DType type) {
  std::vector<std::uint64_t> codes;
  if (bit_width(type) <= 16) {
    // Apart from a table of values, 16-bit integers take the paths of the other integers.
    const std::uint64_t step = is_integer(type) && bit_width(type) == 16 ? 15 : 1;
    for (std::uint64_t code = 0; code <= (type == boolean ? 1 : mask_of(type)); code += step) codes.push_back(code);
    return codes;
  }
  const auto add_around = [&](double value) {
    for (const int step : {-1, 0, 1}) codes.push_back((encode_value(type, value) + step) & mask_of(type));
  };
  for (const DType narrow : {f16, bf16, e4m3, e5m2, e2m1, e8m0}) {
    for (std::uint64_t code = 0; code < mask_of(narrow); code += bit_width(narrow) == 16 ? 127 : 1) {
      add_around((decode_value(narrow, code) + decode_value(narrow, code + 1)) / 2);
    }
  }
  for (int exponent = -1; exponent <= 65; ++exponent) {
    for (const double sign : {-1, 1}) add_around(std::ldexp(sign, exponent));
  }
  for (const double value : {0.0, -0.0, 65520.0, 464.0, 61440.0, 0x1.ffp127, 1e300, HUGE_VAL, -HUGE_VAL})
    add_around(value);
  std::mt19937_64 random(1);
  for (int i = 0; i < 500; ++i) codes.push_back(random() & mask_of(type));
  return codes;
}

std::uint64_t expected_code(DType to, DType from, std::uint64_t code) {
  if (to == from) return code;
  const double value = decode_value(from, code);
  if (is_float(from) || to == boolean || to == f64) return encode_value(to, value);
  const int spare = 64 - bit_width(from);
  const std::int64_t extended = static_cast<std::int64_t>(code << spare) >> spare;
  if (is_integer(to)) return (is_signed_integer(from) ? extended : code) & mask_of(to);
  // A double may not hold the integer. Its odd neighbour then rounds as the integer would.
  const long double exact =
      is_signed_integer(from) ? static_cast<long double>(extended) : static_cast<long double>(code);
  const bool keep = exact == value || (std::bit_cast<std::uint64_t>(value) & 1) != 0;
  return encode_value(to, keep ? value : std::nextafter(value, exact > value ? HUGE_VAL : -HUGE_VAL));
}

bool agree(DType type, std::uint64_t code, std::uint64_t expected) {
  return code == expected || (std::isnan(decode_value(type, code)) && std::isnan(decode_value(type, expected)));
}

// Each thread converts eight codes both ways, and stores the pairs of results.
constexpr const char* helpers = R"(
template <class To, int N, class From> KILN_INLINE void convert_to(const Vec<From, N>& x, u64* out) {
  const Vec<To, N> y = convert<To>(x);
#pragma unroll 1
  for (int i = 0; i < N; ++i) store_global(out, 2 * i, Vec<u64, 2>{{bitcast<u64>(convert<To>(x[i])), bitcast<u64>(y[i])}});
}
template <int N, class From, class... To> KILN_INLINE void convert_all(const u64* in, u64* out) {
  Vec<From, N> x = {};
  for (int i = 0; i < N; ++i) x.set(i, bitcast<From>(load_global(in, i)));
  int column = 0;
  (convert_to<To>(x, out + 2 * N * column++), ...);
})";

class ConversionCheck {
 public:
  ConversionCheck(const std::string& arch, int width, const std::vector<DType>& sources, std::vector<DType> targets)
      : kernel{.arch = arch, .helpers = helpers}, width_(width), targets_(std::move(targets)) {
    std::vector<std::string_view> names;
    for (const DType to : targets_) names.push_back(cuda_name(to));
    for (const DType from : sources) {
      std::vector<std::uint64_t> codes = codes_of(from);
      codes.resize((codes.size() / (32 * width) + 1) * 32 * width);
      for (const std::uint64_t code : codes) inputs_.emplace_back(from, code);
      kernel.blocks = static_cast<int>(inputs_.size()) / (32 * width);
      kernel.body += fmt::format("if (block_index() < {}) return convert_all<{}, {}, {}>(in + at, out + {} * at);\n",
                                 kernel.blocks, width, cuda_name(from), fmt::join(names, ", "), 2 * names.size());
    }
    kernel.body = fmt::format("const i64 at = (block_index() * 32 + t) * {};\n", width) + kernel.body;
    in = Buffer("in", u64, {std::ssize(inputs_)});
    in.kind = runtime::Argument::Kind::input;
    out = Buffer("out", u64, {2 * std::ssize(inputs_) * std::ssize(targets_)});
    for (int i = 0; i < in.size(); ++i) in.set_code(i, inputs_[i].second);
  }

  void check() {
    int failures = 0;
    for (std::int64_t i = 0; i < out.size() / 2 && failures < 20; ++i) {
      const std::int64_t group = i / width_, count = std::ssize(targets_);
      const auto [from, code] = inputs_[group / count * width_ + i % width_];
      const DType to = targets_[group % count];
      const std::uint64_t expected = expected_code(to, from, code);
      if (agree(to, out.code(2 * i), expected) && agree(to, out.code(2 * i + 1), expected)) continue;
      ++failures;
      ADD_FAILURE() << fmt::format("{}: {} {:#x} to {} gives {:#x} alone and {:#x} in a vector, not {:#x}", kernel.arch,
                                   dtype_name(from), code, dtype_name(to), out.code(2 * i), out.code(2 * i + 1),
                                   expected);
    }
  }

  HandKernel kernel;
  Buffer in{"in", u64, {1}}, out{"out", u64, {1}};

 private:
  int width_;
  std::vector<DType> targets_;
  std::vector<std::pair<DType, std::uint64_t>> inputs_;
};

std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int i = 0; i < type_count; ++i) types.push_back(static_cast<DType>(i));
  return types;
}

// NVRTC takes half a minute over so many, so a GPU gets only the pairs below, which use instructions of their own.
TEST(SoftwareConversions, EveryPair) {
  ConversionCheck all("sm_75", 8, all_types(), all_types());
  Emulation(all.kernel, {&all.in, &all.out}).run();
  all.check();
}

TEST_P(Conversions, WithoutNewerInstructions) {
  ConversionCheck all("sm_75", 8, {f64, f32, e4m3}, {f16, bf16, e4m3, e5m2, e2m1, i64, u64, i32, u32, i8, u4});
  run(all.kernel, {&all.in, &all.out}, false);
  all.check();
}

TEST_P(Conversions, ToEveryFloatWithInstructions) {
  ConversionCheck all("sm_89", 8, all_types(), {f32, f16, bf16, e4m3, e5m2});
  run(all.kernel, {&all.in, &all.out}, false);
  all.check();
}

TEST_P(Conversions, VectorsThatEndInsideAWord) {
  for (const auto& [arch, width] : {std::pair{"sm_80", 3}, {"sm_90a", 10}}) {
    ConversionCheck all(arch, width, {f32, e4m3, e2m1, i4, u8}, {f32, f16, bf16, e4m3, i8});
    run(all.kernel, {&all.in, &all.out}, false);
    all.check();
  }
}

}  // namespace
}  // namespace kiln::test

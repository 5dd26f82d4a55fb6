// The prelude's arithmetic, vectors and atomics.
#include <cmath>
#include <deque>

#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

KILN_ON_EACH_DEVICE(Functions);

using testing::ElementsAre;

void expect_half_results(DType type, double a, double b, Buffer& out, int at) {
  const auto truth = [](bool x) { return x ? 1.0 : 0.0; };
  const std::array expected = {a + b,         a - b,         a * b,           -a,
                               a + b,         a - b,         a * b,           -a,
                               a / b,         std::abs(a),   std::fmin(a, b), std::fmax(a, b),
                               truth(a < b),  truth(a <= b), truth(a > b),    truth(a >= b),
                               truth(a == b), truth(a != b)};
  for (int j = 0; j < std::ssize(expected); ++j) {
    const bool fits = std::isnan(expected[j]) ? std::isnan(out.get(at + j))
                      : j == 10 || j == 11    ? out.get(at + j) == expected[j]
                                              : out.code(at + j) == encode_value(type, expected[j]);
    ASSERT_TRUE(fits) << dtype_name(type) << " result " << j << " of " << a << " and " << b << " is "
                      << out.get(at + j);
  }
}

TEST_P(Functions, HalfArithmeticRoundsOnce) {
  for (const auto& [arch, type] : {std::pair{"sm_75", f16}, {"sm_75", bf16}, {"sm_80", bf16}}) {
    Buffer in("in", type, {2048, 2}), out("out", type, {2048, 18});
    std::mt19937 random(1);
    const std::array<double, 8> special = {0.0, -0.0, 1, -1, HUGE_VAL, -HUGE_VAL, std::nan(""), decode_value(type, 1)};
    for (int i = 0; i < 2048; ++i) {
      const auto code = static_cast<std::uint16_t>(random());
      in.set_code(2 * i, i < 64 ? encode_value(type, special[i % 8]) : code);
      in.set_code(2 * i + 1,
                  i < 64 ? encode_value(type, special[i / 8]) : code ^ (random() & (i % 2 != 0 ? 0x87ff : 0xffff)));
    }
    run({.arch = arch, .blocks = 64, .helpers = fmt::format("typedef {} T;", dtype_name(type)), .body = R"(
      const i32 i = block_index() * 32 + t;
      const T a = load_global(in, 2 * i), b = load_global(in, 2 * i + 1);
      const Vec<T, 5> x = splat<5>(a), y = splat<5>(b);
      const T results[] = {a + b, a - b, a * b, -a, (x + y)[1], (x - y)[2], (x * y)[3], (-x)[4], a / b, absolute(a),
                           minimum(a, b), maximum(a, b), convert<T>(a < b), convert<T>(a <= b), convert<T>(a > b),
                           convert<T>(a >= b), convert<T>(a == b), convert<T>(a != b)};
      for (i32 j = 0; j < 18; ++j) store_global(out, 18 * i + j, results[j]);)"},
        {&in, &out});
    for (int i = 0; i < 2048 && !HasFailure(); ++i)
      expect_half_results(type, in.get(2 * i), in.get(2 * i + 1), out, 18 * i);
  }
}

TEST_P(Functions, IntegerDivisionRoundsEachWayAndNeverTraps) {
  Buffer out("out", i32, {32, 9, 5}), ends("ends", i64, {2});
  run({.body = R"(
    for (i32 b = -4; b <= 4; ++b) {
      const i32 a = t - 16, at = (t * 9 + b + 4) * 5;
      store_global(out, at, floor_div(a, b));
      store_global(out, at + 1, i32(ceil_div(i64(a), i64(b))));
      store_global(out, at + 2, i32(quotient(i8(a), i8(b))));
      store_global(out, at + 3, remainder_of(a, b));
      store_global(out, at + 4, i32(ceil_div(u32(t), u32(absolute(b)))));
    }
    if (t == 1) store_global(ends, 0, quotient(i64(1ull << 63), i64(-t)) + remainder_of(i32(1u << 31), -t));
    if (t == 2) store_global(ends, 1, i64(quotient(~0u, ~0u - t + 2) + minimum(~0u, 5u) + maximum(i8(-3), i8(2))));)"},
      {&out, &ends});
  for (int i = 0; i < 32 * 9; ++i) {
    const int t = i / 9, a = t - 16, b = i % 9 - 4;
    if (b == 0) continue;
    const double exact = static_cast<double>(a) / b;
    const std::vector<double> all = {out.get(5 * i), out.get(5 * i + 1), out.get(5 * i + 2), out.get(5 * i + 3),
                                     out.get(5 * i + 4)};
    ASSERT_THAT(all, ElementsAre(std::floor(exact), std::ceil(exact), a / b, a % b, std::ceil(t / std::fabs(b))));
  }
  EXPECT_EQ(ends.get(1), 8);
}

TEST_P(Functions, MathematicsIsCloseToTheHosts) {
  for (const auto& [type, precise] : {std::pair{f32, false}, {f32, true}, {f64, false}}) {
    Buffer out("out", type, {32, 18});
    run({.precise = precise, .helpers = fmt::format("typedef {} T;", dtype_name(type)), .body = R"(
      const T x = T(t + 1) / 4, huge = T(0x1p127) + t;
      const T results[] = {math_exp(x), math_exp2(-x), math_log(x), math_log2(x), math_sqrt(x), math_rsqrt(x),
                           math_tanh(x), math_erf(x), math_sin(x), math_cos(x), math_floor(-x), math_round(x),
                           math_rint(x), math_fmod(x, T(0.75)), math_fma(x, x, x), divide(T(3), x),
                           divide(huge, huge), math_exp2(T(-infinity)) + divide(x, T(infinity))};
      for (i32 j = 0; j < 18; ++j) store_global(out, 18 * t + j, results[j]);)"},
        {&out});
    for (int t = 0; t < 32; ++t) {
      const double x = (t + 1) / 4.0;
      const std::array expected = {std::exp(x),
                                   std::exp2(-x),
                                   std::log(x),
                                   std::log2(x),
                                   std::sqrt(x),
                                   1 / std::sqrt(x),
                                   std::tanh(x),
                                   std::erf(x),
                                   std::sin(x),
                                   std::cos(x),
                                   std::floor(-x),
                                   std::round(x),
                                   std::rint(x),
                                   std::fmod(x, 0.75),
                                   x * x + x,
                                   3 / x,
                                   1.0,
                                   0.0};
      for (int j = 0; j < 18; ++j) {
        ASSERT_NEAR(out.get(18 * t + j), expected[j], std::abs(expected[j]) * (type == f64 ? 1e-15 : 1e-6))
            << x << ", " << j;
      }
    }
  }
}

TEST_P(Functions, VectorsPackTheirElementsLowestFirst) {
  Buffer out("out", u32, {8});
  run({.body = R"(
    if (t > 0) return;
    Vec<u4, 19> nibbles = {};
    for (i32 i = 0; i < 19; ++i) nibbles.set(i, convert<u4>(i));
    nibbles.set_part(2, splat<2>(u4{15}));
    store_global(out, 0, bitcast<Vec<u32, 2>>(nibbles.part<16>(0)));
    store_global(out, 2, u32(bitcast<u16>(nibbles.part<4>(12))));
    Vec<bool, 6> flags = {};
    flags.set(1, true);
    flags.set(5, true);
    store_global(out, 3, bitcast<u32>(flags.part<4>(0)) + flags[5] + flags[4]);
    Vec<i8, 4> bytes = splat<4>(i8(-2));
    bytes.set(2, 5);
    store_global(out, 4, u32(bytes[3] * bytes[2] + 20));
    store_global(out, 5, bitcast<u32>(round_tf32(splat<2>(bitcast<f32>(0xbf801000)))[1]));
    store_global(out, 6, bitcast<u32>(round_tf32(bitcast<f32>(0x3f800fff))));
    store_global(out, 7, bitcast<u32>(round_tf32(infinity)));)"},
      {&out});
  EXPECT_THAT(out.values(), ElementsAre(0x7654ff10, 0xfedcba98, 0xfedc, 0x101, 10, 0xbf802000, 0x3f800000, 0x7f800000));
}

TEST_P(Functions, EachLanePicksItsNibblesAndTakesAnOffsetOff) {
  Buffer out("out", f32, {32 * 32});
  run({.helpers = R"(
    template <class To, class From> KILN_INLINE void show(f32* out, i32 t, i32 less) {
      Vec<From, 32> all = {};
      for (i32 i = 0; i < 32; ++i) all.set(i, From{u8((i + i / 16 + t) % 16)});
      const Vec<To, 8> own = convert_less<To>(pick(all, t % 4), convert<To>(less));
      for (i32 i = 0; i < 8; ++i) store_global(out, 32 * t + i, convert<f32>(own[i]));
    })",
       .body = "show<f16, u4>(out, t, 8), show<f16, i4>(out + 8, t, -3), show<bf16, u4>(out + 16, t, 8), "
               "show<bf16, i4>(out + 24, t, -3);"},
      {&out});
  std::vector<double> wanted;
  for (int at = 0; at < out.size(); ++at) {
    const int t = at / 32, i = at % 8 / 2 * 8 + t % 4 * 2 + at % 2, code = (i + i / 16 + t) % 16;
    wanted.push_back(at / 8 % 2 == 0 ? code - 8 : (code ^ 8) - 8 + 3);
  }
  EXPECT_EQ(out.values(), wanted);
}

TEST_P(Functions, ThreadsShareTheNibblesOfAByte) {
  Buffer in("in", i4, {63}, {1}), out("out", i4, {64});
  std::mt19937 random(1);
  in.randomize(random);
  run({.threads = 64, .shared_bytes = 32, .body = R"(
    store_nibble(t / 2, t % 2, load_global(in, t, t < 63));
    sync_block();
    store_global(out, t, load_nibble<i4>((63 - t) / 2, (63 - t) % 2));)"},
      {&in, &out});
  for (int i = 0; i < 64; ++i) EXPECT_EQ(out.get(63 - i), i < 63 ? in.get(i) : 0);
}

TEST_P(Functions, AtomicsOfEveryType) {
  for (const std::string arch : {"sm_75", "sm_90a"}) {
    std::deque<Buffer> cells;
    HandKernel kernel{.arch = arch, .threads = 64, .shared_bytes = 32, .helpers = R"(
      template <class T> KILN_INLINE void update(T* cells, i32 t) {
        constexpr int size = sizeof(T);
        const T one = convert<T>(1), own = convert<T>(t + 3);
        if (t < 4) store_shared(t * size, convert<T>(20));
        sync_block();
        atomic_add(cells, 0, one), atomic_add(0, one);
        atomic_max(cells, 1, own), atomic_max(size, own);
        atomic_min(cells, 2, own), atomic_min(2 * size, own);
        if (atomic_cas(cells, 3, convert<T>(20), one) != one) atomic_add(cells, 0, one);
        if (atomic_cas(3 * size, convert<T>(20), one) != one) atomic_add(0, one);
        add_global(cells, 8, splat<16 / size>(one));
        add_global(cells, 8, splat<2>(one));
        sync_block();
        if (t < 4) store_global(cells, 4 + t, load_shared<T>(t * size));
        sync_block();
      })"};
    Buffers buffers;
    for (const DType type : {f16, bf16, f32, f64, i16, u16, i32, u32, i64, u64}) {
      Buffer& buffer =
          cells.emplace_back(fmt::format("cells_{}", dtype_name(type)), type, std::vector<std::int64_t>{16});
      for (int i = 0; i < 16; ++i) buffer.set(i, 20);
      buffers.push_back(&buffer);
      kernel.body += fmt::format("update({}, t);\n", buffer.name);
    }
    run(kernel, buffers);
    for (Buffer& buffer : cells) {
      std::vector<double> expected = {85, 66, 3, 1, 85, 66, 3, 1, 148, 148};
      expected.resize(8 + 128 / bit_width(buffer.type), 84);
      expected.resize(16, 20);
      EXPECT_EQ(buffer.values(), expected) << arch << " " << buffer.name;
    }
  }
}

}  // namespace
}  // namespace kiln::test

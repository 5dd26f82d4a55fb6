// pack_weights and packed_gemm against sums formed on the host.
#include <kiln/ops/packed.h>

#include <array>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
using ops::WeightLayout;

struct Form {
  std::int64_t m, n, k;
  int group = 128;
  DType a = f16, scale = a, codes = u4;
  WeightLayout layout = WeightLayout::plain;
  int greatest_zero = 15;  // 0 for none
  bool reordered = false, gated = false, interleaved = false;
  std::optional<Params> params;
};

// Eight of `nibbles` in each word, at distances of `step` and in `order`.
Numbers words_of(const Numbers& nibbles, std::int64_t step, const std::array<int, 8>& order, int less = 0) {
  Numbers words(nibbles.size() / 8);
  for (std::int64_t at = 0; at < std::ssize(words); ++at) {
    std::uint32_t word = 0;
    for (int i = 0; i < 8; ++i)
      word |= static_cast<std::uint32_t>(nibbles[(at / step * 8 + order.at(i)) * step + at % step] - less) << 4 * i;
    words[at] = static_cast<std::int32_t>(word);
  }
  return words;
}

class Packed : public OnEachDevice {
 protected:
  Numbers between(int least, int most, const Sizes& shape) {
    return testkit::Initializer::integers(least, most).values(i32, count_of(shape), pool().random());
  }

  void check(const Form& f) {
    SCOPED_TRACE(::testing::Message() << f.m << "x" << f.n << "x" << f.k << " in groups of " << f.group);
    constexpr std::array straight = {0, 1, 2, 3, 4, 5, 6, 7}, of_awq = {0, 2, 4, 6, 1, 3, 5, 7};
    const bool gptq = f.layout == WeightLayout::gptq, awq = f.layout == WeightLayout::awq;
    const Sizes groups = {f.k / f.group, f.n};
    const Numbers codes = between(0, 15, {f.k, f.n}), zeros = between(int{gptq}, f.greatest_zero + int{gptq}, groups);
    const Numbers scales = testkit::Initializer::scales().values(f.scale, count_of(groups), pool().random());
    Numbers g_idx(f.k);
    for (std::int64_t k = 0; k < f.k; ++k) g_idx[k] = static_cast<int>((f.reordered ? k * 37 % f.k : k) / f.group);

    ops::PackOptions how = {.group = f.group, .layout = f.layout, .call = here()};
    if (f.reordered) how.g_idx = holding(i32, {f.k}, g_idx);
    const TensorView given = gptq  ? holding(i32, {f.k / 8, f.n}, words_of(codes, f.n, straight))
                             : awq ? holding(i32, {f.k, f.n / 8}, words_of(codes, 1, of_awq))
                                   : holding(u4, {f.k, f.n}, codes, 16, 0).reinterpreted(f.codes);
    std::optional<TensorView> points;
    if (f.greatest_zero > 0)
      points = gptq || awq ? holding(i32, {groups[0], f.n / 8}, words_of(zeros, 1, gptq ? straight : of_awq, int{gptq}))
                           : holding(u8, groups, zeros, 1);
    const ops::PackedWeights weights = ops::pack_weights(given, holding(f.scale, groups, scales, 2), points, how);

    const Numbers a = numbers({f.m, f.k}, 2), bias = numbers({f.n}, 9);
    Numbers sums(f.m * f.n);
    for (std::int64_t at = 0; at < std::ssize(sums); ++at) {
      for (std::int64_t k = 0, n = at % f.n; k < f.k; ++k) {
        const std::int64_t own = static_cast<std::int64_t>(g_idx[k]) * f.n + n;
        const double code = codes[k * f.n + n];
        const double element =
            f.codes == e2m1 ? decode_value(e2m1, static_cast<std::uint64_t>(code)) : code - (points ? zeros[own] : 8);
        sums[at] += a[at / f.n * f.k + k] * element * scales[own];
      }
      sums[at] = sums[at] / 2 + bias[at % f.n];
    }
    const std::int64_t width = f.gated ? f.n / 2 : f.n;
    Numbers wanted(f.m * width);
    for (std::int64_t at = 0; at < std::ssize(wanted); ++at) {
      const std::int64_t gate = at / width * f.n + at % width * (f.interleaved ? 2 : 1);
      wanted[at] = f.gated ? sums[gate] - 2 * sums[gate + (f.interleaved ? 1 : width)] : sums[gate];
    }
    const TensorView out = blank(f32, {f.m, width});
    ops::PackedGemmOptions options = {.alpha = holding(f32, {1}, {0.5}),
                                      .bias = holding(f.a, {f.n}, bias),
                                      .interleaved = f.interleaved,
                                      .call = {.device = device(), .params = f.params}};
    if (f.gated) options.epilogue = [](Value gate, Value up) { return gate - 2 * up; };
    ops::packed_gemm(holding(f.a, {f.m, f.k}, a), weights, out, options);
    EXPECT_EQ(mismatch(out, wanted), "");
  }
};

TEST_P(Packed, TakesAnySizesAndGroups) {
  check({.m = 1, .n = 72, .k = 1152});
  check({.m = 19, .n = 203, .k = 96, .group = 32, .a = bf16, .greatest_zero = 0});
  check({.m = 150, .n = 136, .k = 384, .group = 192, .scale = bf16});
  for (const Form& empty : {Form{0, 8, 128}, {3, 0, 128}, {3, 8, 0}}) check(empty);
}

TEST_P(Packed, TakesEveryZeroPoint) {
  for (const DType type : {f16, bf16})
    check({.m = 3, .n = 200, .k = 256, .group = 32, .a = type, .greatest_zero = 255});
}

TEST_P(Packed, ReadsTheLayoutsOfGptqAndAwq) {
  check({.m = 5, .n = 72, .k = 384, .layout = WeightLayout::awq});
  check({.m = 5, .n = 72, .k = 384, .layout = WeightLayout::gptq, .reordered = true});
}

TEST_P(Packed, TakesFloatCodes) {
  check({.m = 9, .n = 40, .k = 272, .group = 16, .scale = e4m3, .codes = e2m1, .greatest_zero = 0});
  for (const DType type : {bf16, f16})
    check({.m = 9, .n = 40, .k = 288, .group = 32, .a = type, .scale = e8m0, .codes = e2m1, .greatest_zero = 0});
}

TEST_P(Packed, JoinsGatesWithTheirPartners) {
  check({.m = 5, .n = 168, .k = 256, .gated = true});
  check({.m = 70, .n = 74, .k = 128, .gated = true, .interleaved = true});
}

TEST_P(Packed, SplitsK) {
  check({.m = 12, .n = 72, .k = 1280, .params = Params{{"splits", 3}}});
  check({.m = 8, .n = 72, .k = 1280, .params = Params{{"splits", 2}, {"merge_in_cluster", true}}});
}

KILN_ON_EACH_DEVICE(Packed);

TEST(PackedArguments, AreRefusedByName) {
  const Device device = Device::reference();
  const Array codes = device.array(u4, {128, 16}), scales = device.array(f16, {2, 16}),
              words = device.array(i32, {16, 16});
  const auto refusal = [&](const TensorView& given, const std::optional<TensorView>& zeros, ops::PackOptions options) {
    options.call.device = device;
    return error_of([&] { ops::pack_weights(given, scales, zeros, options); });
  };
  EXPECT_THAT(refusal(words, {}, {}), HasSubstr("'codes' of pack_weights must be u4 or e2m1"));
  EXPECT_THAT(refusal(codes, {}, {.group = 48}), HasSubstr("must be a multiple of 32, but is 48"));
  EXPECT_THAT(refusal(codes, {}, {.group = 96}), HasSubstr("must divide K = 128"));
  EXPECT_THAT(refusal(codes, {}, {.group = 32}), HasSubstr("(K / group, N) = (4, 16)"));
  EXPECT_THAT(refusal(words, words, {.layout = WeightLayout::gptq}), HasSubstr("(K / group, N / 8) = (2, 2)"));
  EXPECT_THAT(refusal(codes, {}, {.g_idx = device.array(i32, {128})}),
              HasSubstr("each group from 0 to 1 for 64 rows, but names 0 for 128"));

  const ops::PackedWeights weights = ops::pack_weights(codes, scales, {}, {.call = {.device = device}});
  EXPECT_THAT(error_of([&] { ops::packed_gemm(scales, weights, scales); }), HasSubstr("(M, K) = (2, 128)"));
  EXPECT_THAT(error_of([&] { ops::PackedWeights(weights.format(), weights.bytes().sliced(0, 0, 16)); }),
              HasSubstr("the format's bytes"));
}

TEST(PackedFormats, AreTextWithAVersion) {
  const ops::PackedFormat format = {4096, 14336, 128, u4, bf16, true, true};
  EXPECT_EQ(format.str(), "v1:u4:4096x14336:g128:bf16:zeros:reordered");
  EXPECT_EQ(ops::PackedFormat::parse(format.str()), format);
  EXPECT_THAT(error_of([] { ops::PackedFormat::parse("v2:anything"); }), HasSubstr("have version 2"));
  for (const char* text : {"", "v0:u4:32x8:g32:f16", "v1:u4:32x8:g0:f16", "v1:u4:40x8:g32:f16", "v1:e2m1:32x8:g32:e4m3",
                           "v1:u4:32x8:g32:f16:more"})
    EXPECT_THAT(error_of([&] { ops::PackedFormat::parse(text); }), HasSubstr("is no format of packed weights")) << text;
}

}  // namespace
}  // namespace kiln::testing_host

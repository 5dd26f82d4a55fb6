// The grouped products against sums formed on the host.
#include <kiln/ops/grouped.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
constexpr double untouched = 96;

struct Form {
  int a_rank, b_rank;
  DType a, b, out;
  bool fast_accum = false;
  int alignment = 16;
  bool b_along_k = true;
};
constexpr std::array<std::pair<int, int>, 4> all_ranks = {{{2, 2}, {2, 3}, {3, 2}, {3, 3}}};

// One call's numbers. The axis that is split has its total in `m`, `n` or `k`.
struct Problem {
  Form form;
  std::int64_t m, n, k;
  Numbers ends, a, b, sa, sb;

  std::int64_t groups() const { return std::ssize(ends); }
  bool splits_k() const { return form.a_rank == 2 && form.b_rank == 2; }
  bool stacks() const { return form.a_rank == form.b_rank; }

  double element(std::int64_t g, std::int64_t i, std::int64_t j, std::int64_t first, std::int64_t end) const {
    const std::int64_t of_a = form.a_rank == 3 ? g : 0, of_b = form.b_rank == 3 ? g : 0;
    double sum = 0;
    for (std::int64_t at = first; at < end; ++at) sum += a[(of_a * m + i) * k + at] * b[(of_b * k + at) * n + j];
    return sa.empty() ? sum : sum * sa[(splits_k() ? g : of_a) * m + i] * sb[(splits_k() ? g : of_b) * n + j];
  }

  Numbers answer() const {
    Numbers out((stacks() ? groups() : 1) * m * n, untouched);
    const bool splits_m = form.a_rank<form.b_rank, splits_n = form.a_rank> form.b_rank;
    std::int64_t end = 0;
    for (std::int64_t g = 0; g < groups(); ++g) {
      const std::int64_t begin = end;
      end = std::clamp(static_cast<std::int64_t>(ends[g]), begin, splits_m ? m : splits_n ? n : k);
      for (std::int64_t i = splits_m ? begin : 0; i < (splits_m ? end : m); ++i) {
        for (std::int64_t j = splits_n ? begin : 0; j < (splits_n ? end : n); ++j) {
          out[((stacks() ? g : 0) * m + i) * n + j] = element(g, i, j, splits_k() ? begin : 0, splits_k() ? end : k);
        }
      }
    }
    return out;
  }
};

class Grouped : public OnEachDevice {
 protected:
  void check(const Form& form, std::int64_t m, std::int64_t n, std::int64_t k, const Numbers& ends,
             const std::optional<Params>& params = {}) {
    SCOPED_TRACE(::testing::PrintToString(std::tuple(form.a_rank, form.b_rank, dtype_name(form.a), m, n, k, ends)));
    Problem problem = {form, m, n, k, ends};
    const std::int64_t groups = problem.groups();
    const auto shape = [&](bool each, std::vector<std::int64_t> extents) {
      if (each) extents.insert(extents.begin(), groups);
      return Sizes(extents);
    };
    const Sizes a_shape = shape(form.a_rank == 3, {m, k}), b_shape = shape(form.b_rank == 3, {k, n});
    problem.a = numbers(a_shape, 2);
    problem.b = numbers(b_shape, 2);
    const TensorView a = holding(form.a, a_shape, problem.a, form.alignment);
    const TensorView b = holding(form.b, b_shape, problem.b, form.alignment, form.b_rank - (form.b_along_k ? 2 : 1));
    const TensorView out = blank(form.out, shape(problem.stacks(), {m, n}), form.alignment);
    const auto offs = form.a_rank + form.b_rank < 6 ? std::optional(holding(i32, {groups}, ends, 4)) : std::nullopt;
    const ops::CallOptions call = {.device = device(), .params = params};
    if (bit_width(form.a) > 8) {
      ops::grouped_gemm(a, b, offs, out, {call});
    } else {
      const auto scales = [&](Numbers& values, int rank, std::int64_t count) {
        const Sizes extents = problem.splits_k() ? Sizes{groups * count} : shape(rank == 3, {count});
        values = numbers(extents, 5, 0.25);
        return holding(f32, extents, values, form.alignment);
      };
      const TensorView sa = scales(problem.sa, form.a_rank, m), sb = scales(problem.sb, form.b_rank, n);
      ops::scaled_grouped_gemm(a, b, sa, sb, offs, out, {form.fast_accum, call});
    }
    EXPECT_EQ(mismatch(out, problem.answer()), "");
  }

  // The axis that the form splits is 304 long.
  void check_split(const Form& form, const Numbers& ends, const std::optional<Params>& params = {}) {
    constexpr std::int64_t total = 304;
    check(form, form.a_rank < form.b_rank ? total : 36, form.a_rank > form.b_rank ? total : 72,
          form.a_rank + form.b_rank == 4 ? total : 144, ends, params);
  }
};

// Each form is one compiled kernel here, since only the device sees the ends.
TEST_P(Grouped, EachScaledFormTakesAnyEnds) {
  for (const auto& [a_rank, b_rank] : all_ranks) {
    const Form form = {a_rank, b_rank, e4m3, b_rank == 2 ? e5m2 : e4m3, bf16, a_rank == 3};
    check_split(form, {0, 48, 48, 304});
    if (a_rank + b_rank == 6) continue;
    check_split(form, {1, 130, 131, 290});
    check_split(form, {0, 0, 0, 0});
    check_split(form, {-7, 200, 90, 2147483647});
  }
}

TEST_P(Grouped, PlainTypes) {
  const Numbers ends = {7, 7, 200, 301};
  check_split({2, 3, f16, f16, f16, false, 2, false}, ends);
  check_split({2, 2, bf16, bf16, f32, false, 16, false}, ends);
  check_split({3, 2, f32, f32, f32, false, 4}, ends);
}

TEST_P(Grouped, TeamsShareAnOddRowOfTiles) {
  const Params teams = {{"block_m", 64}, {"block_n", 32}, {"threads", 128}, {"stages", 2}, {"team", 2}, {"band", 2}};
  check_split({2, 3, f16, f16, f16}, {200, 200, 201, 300}, teams);
}

TEST_P(Grouped, TheLargestTiles) {
  const auto tile = [](int m, int n) {
    return Params{{"block_m", m}, {"block_n", n}, {"block_k", 128}, {"threads", 256}, {"team", 2}};
  };
  check({2, 3, e4m3, e4m3, bf16, false}, 300, 304, 272, {144, 290}, tile(128, 256));
  check({3, 2, e4m3, e4m3, bf16, true}, 300, 304, 272, {144, 290}, tile(256, 128));
}

TEST_P(Grouped, MoreGroupsThanRows) {
  Numbers ends(1100);
  for (std::size_t g = 0; g < ends.size(); ++g) ends[g] = std::floor(static_cast<double>(g) / 25);
  check({2, 3, e4m3, e4m3, f32}, 44, 5, 16, ends);
  check({3, 2, f16, f16, f32}, 5, 44, 16, ends);
}

TEST_P(Grouped, AnySizeMayBeZero) {
  for (const auto& [a_rank, b_rank] : all_ranks) {
    const Form form = {a_rank, b_rank, e4m3, e4m3, f32};
    check(form, 0, 8, 16, {4, 8});
    check(form, 8, 0, 16, {4, 8});
    check(form, 8, 8, 0, {4, 8});
    check(form, 8, 8, 16, {});
  }
}

TEST_P(Grouped, EveryFormInTeams) {
  const Params teams = {{"block_m", 64}, {"block_n", 16}, {"threads", 128}, {"team", 2}, {"band", 3}};
  check({3, 2, f16, f16, f32}, 300, 100, 20, {33, 99}, teams);
  check({2, 2, f16, f16, f32}, 300, 40, 20, {3, 19}, teams);
}

KILN_ON_EACH_DEVICE(Grouped);

TEST(GroupedChoices, AThousandSizesNeedAHandfulOfKernels) {
  const Device device = Device::emulator({.sm_count = 132});
  const auto nowhere = [](int number, DType type, const Sizes& extents) {
    return TensorView(reinterpret_cast<void*>(std::uintptr_t{1} << (40 + number)), type, extents, Memory::host);
  };
  std::set<std::string> choices;
  for (std::int64_t m = 1; m < 20000; m += 20) {
    ops::Plan plan;
    ops::grouped_gemm(nowhere(0, bf16, {m, 4096}), nowhere(1, bf16, {8, 2048, 4096}).transposed(), nowhere(2, i32, {8}),
                      nowhere(3, bf16, {m, 2048}), {{.device = device, .action = ops::Action::check, .plan = &plan}});
    std::string text;
    for (const Param& param : plan.params.given()) text += param.text + " ";
    choices.insert(text);
  }
  EXPECT_LE(choices.size(), 6);
}

TEST(GroupedMistakes, NameTheOperandAndWriteNothing) {
  const Device host = Device::reference();
  const Array a = host.array(e4m3, {6, 16}), b = host.array(e4m3, {2, 16, 8}),
              offs = host.array_of(i32, {2}, Numbers{3, 6});
  const Array sa = host.array(f32, {6}), sb = host.array(f32, {2, 8}), out = host.array_of(f32, {6, 8}, Numbers(48, 1));
  const auto scaled = [&](const TensorView& x, const TensorView& y, const TensorView& sx, const TensorView& sy,
                          const std::optional<TensorView>& ends, const TensorView& z) {
    return error_of([&] { ops::scaled_grouped_gemm(x, y, sx, sy, ends, z, {.call = {.device = host}}); });
  };
  EXPECT_THAT(scaled(host.array(f16, {6, 16}), b, sa, sb, offs, out),
              HasSubstr("'a' of scaled_grouped_gemm must be e4m3 or e5m2"));
  EXPECT_THAT(scaled(a, host.array(e4m3, {2, 15, 8}), sa, sb, offs, out),
              HasSubstr("'b' of scaled_grouped_gemm must have the shape (G, K, N) = (2, 16, 8)"));
  EXPECT_THAT(scaled(a, b, sb, sb, offs, out), HasSubstr("'sa' of scaled_grouped_gemm must have the shape (M) = (6)"));
  EXPECT_THAT(scaled(a, b, sa, sa, offs, out),
              HasSubstr("'sb' of scaled_grouped_gemm must have the shape (G, N) = (2, 8)"));
  EXPECT_THAT(scaled(a, b.indexed(0, 0), sa, sb, offs, host.array(f32, {2, 6, 8})), HasSubstr("(G * M) = (12)"));
  EXPECT_THAT(scaled(a, b, sa, sb, {}, out), HasSubstr("'offs' of scaled_grouped_gemm must hold each group's end"));
  EXPECT_THAT(scaled(a.broadcast(0, 2), b, sa, sb, offs, out),
              HasSubstr("'offs' of scaled_grouped_gemm must be left out"));
  EXPECT_THAT(scaled(a, b, sa, sb, host.array(i64, {2}), out), HasSubstr("'offs' of scaled_grouped_gemm must be i32"));
  EXPECT_THAT(scaled(a, b, sa, sb, host.array(i32, {3}), out), HasSubstr("(G) = (2)"));
  EXPECT_THAT(scaled(a, b, sa, sb, offs, out.transposed()),
              HasSubstr("'out' of scaled_grouped_gemm must have the shape (M, N) = (6, 8)"));
  EXPECT_THAT(scaled(a, b, out.indexed(1, 0), sb, offs, out), HasSubstr("is written, but overlaps 'sa'"));
  EXPECT_THAT(error_of([&] { ops::grouped_gemm(host.array(f16, {6, 16}), host.array(bf16, {2, 16, 8}), offs, out); }),
              HasSubstr("'b' of grouped_gemm must be f16 like 'a'"));
  EXPECT_EQ(out.values(), Numbers(48, 1));
}

}  // namespace
}  // namespace kiln::testing_host

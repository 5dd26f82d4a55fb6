// Every mma and wgmma form against a plain product of small integers.
#include <deque>

#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

using compiler::MatrixCall;

KILN_ON_EACH_DEVICE(TensorCores);

std::string ptx_name(DType type) {
  if (type == f32) return "tf32";
  return is_signed_integer(type) ? fmt::format("s{}", bit_width(type)) : std::string(dtype_name(type));
}

MatrixCall call_of(bool warpgroup, bool sparse, int m, int n, int k, DType a, DType b) {
  const DType d = is_integer(a) ? i32 : a == f64 ? f64 : f32;
  const std::string sum = d == i32 ? "s32" : std::string(dtype_name(d));
  const std::string shape = fmt::format("sync.aligned.m{}n{}k{}", m, n, k), types = ptx_name(a) + "." + ptx_name(b);
  const std::string spelling =
      warpgroup
          ? fmt::format("wgmma.mma_async.{}{}.{}.{}", sparse ? "sp." : "", shape, sum, types)
          : fmt::format("mma.{0}{1}.row.col.{2}.{3}.{2}", sparse ? "sp::ordered_metadata." : "", shape, sum, types);
  return {spelling, warpgroup, sparse, true, m, n, k, a, b, d};
}

// Operands with k contiguous, each lane's metadata, and the expected result.
struct Problem {
  Problem(const MatrixCall& call, int selector, int id)
      : columns(call.sparse ? call.k / 2 : call.k),
        a(fmt::format("a{}", id), call.a, {call.m, columns}),
        b(fmt::format("b{}", id), call.b, {call.n, call.k}),
        c(fmt::format("c{}", id), call.d, {call.m, call.n}),
        meta(fmt::format("meta{}", id), i32, {128}) {
    std::mt19937 random(id);
    for (Buffer* buffer : {&a, &b, &c}) buffer->randomize(random);
    std::vector<int> column(a.size());
    for (int i = 0; i < a.size(); ++i) column[i] = i % columns;
    for (int thread = 0; call.sparse && thread < 2 * call.m; ++thread)
      choose_places(call, selector, thread, random, column);
    expected = c.values();
    for (int i = 0; i < a.size(); ++i) {
      for (int n = 0; n < call.n; ++n) expected[i / columns * call.n + n] += a.get(i) * b.get(n * call.k + column[i]);
    }
  }

  // Lanes that the selector leaves out keep zeros, which are illegal.
  void choose_places(const MatrixCall& call, int selector, int thread, std::mt19937& random, std::vector<int>& column) {
    const int bits = bit_width(call.a), g = thread / 32 * 16 + thread % 32 / 4, t = thread % 4;
    const bool full = call.k * bits == 512;
    if ((bits >= 16 ? (full ? t / 2 : t) : (full ? 0 : t / 2)) != selector) return;
    const int span = bits == 32 ? 2 : bits == 4 ? 8 : 4;
    for (int q = 0; q < 8; ++q) {
      const int nibble = std::array{0x4, 0xe, 0x8, 0x9, 0xc, 0xd}[random() % (bits == 32 ? 2 : 6)];
      meta.set_code(thread, meta.code(thread) | nibble << 4 * q);
      const int row = g + 8 * (bits >= 16 ? q / 4 : t % 2);
      const int first = span * (bits >= 16 ? (full ? 4 * (t % 2) : 0) + q % 4 : (full ? 8 * (t / 2) : 0) + q);
      int* kept = &column[row * columns + first / 2];
      const int p0 = nibble % 4, p1 = nibble / 4;
      const std::vector<int> places = bits == 32  ? std::vector{p0 / 2}
                                      : bits == 4 ? std::vector{2 * p0, 2 * p0 + 1, 2 * p1, 2 * p1 + 1}
                                                  : std::vector{p0, p1};
      for (const int place : places) *kept++ = first + place;
    }
  }

  int columns;
  Buffer a, b, c, meta;
  std::vector<double> expected;
};

constexpr const char* fragment_helpers = R"(
template <int N, class T> KILN_INLINE Vec<T, N> load_a(const T* from, int columns, int t) {
  constexpr int per = Vec<T, N>::per_word;
  Vec<T, N> x = {};
  for (int r = 0; r < N / per; ++r)
    x.set_part(r * per, load_global<per>(from, (t / 32 * 16 + t % 32 / 4 + r % 2 * 8) * columns + (r / 2 * 4 + t % 4) * per));
  return x;
}
template <int N, class T> KILN_INLINE Vec<T, N> load_b(const T* from, int t) {
  constexpr int per = Vec<T, N>::per_word;
  Vec<T, N> x = {};
  for (int r = 0; r < N / per; ++r) x.set_part(r * per, load_global<per>(from, t / 4 * 4 * N + (4 * r + t % 4) * per));
  return x;
}
KILN_INLINE int place_of(int i, int n, int t) { return (t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8) * n + i / 4 * 8 + t % 4 * 2 + i % 2; }
template <int N, class T> KILN_INLINE Vec<T, N> load_c(const T* from, int n, int t) {
  Vec<T, N> x;
  for (int i = 0; i < N; ++i) x.set(i, load_global(from, place_of(i, n, t)));
  return x;
}
template <int N, class T> KILN_INLINE void store_c(T* to, const Vec<T, N>& x, int n, int t) {
  for (int i = 0; i < N; ++i) store_global(to, place_of(i, n, t), x[i]);
}
// Stores rows of `depth` elements as panels of swizzled lines.
template <class T> KILN_INLINE void stage(int at, const T* from, int rows, int depth, bool mn_major, int width, int t) {
  for (int i = t; i < rows * depth; i += 128) {
    const int line = mn_major ? i % depth : i / depth, byte = (mn_major ? i / depth : i % depth) * sizeof(T);
    const int o = byte / width * (mn_major ? depth : rows) * width + line * width + byte % width;
    store_shared(at + (o ^ (o >> 3 & (width - 16))), load_global(from, i));
  }
})";

// Several products in one kernel, which is quicker to build than one kernel for each.
class Products {
 public:
  explicit Products(const std::string& arch, int threads = 32)
      : kernel{
            .arch = arch, .threads = threads, .shared_bytes = threads == 32 ? 0 : 49152, .helpers = fragment_helpers} {}

  void add_mma(int m, int k, DType a, DType b, int selector = -1) {
    const MatrixCall call = call_of(false, selector >= 0, m, 8, k, a, b);
    const Problem& p = add(call, selector);
    kernel.body += fmt::format(
        "store_c({0}, {1}{2}(load_a<{3}>({4}, {5}, t), load_b<{6}>({7}, t), load_c<{8}>({0}, 8, t){9}), 8, t);\n",
        p.c.name, function_name(call), call.sparse ? fmt::format("<{}>", selector) : "", m * p.columns / 32, p.a.name,
        p.columns, k / 4, p.b.name, m / 4, call.sparse ? fmt::format(", load_global({}, t)", p.meta.name) : "");
  }

  // A layout is a swizzle's width, negative if it is MN-major; 0 puts A in registers.
  void add_wgmma(int n, DType a, DType b, int a_layout, int b_layout, int selector = -1) {
    MatrixCall call = call_of(true, selector >= 0, 64, n, (selector >= 0 ? 512 : 256) / bit_width(a), a, b);
    call.a_in_registers = a_layout == 0;
    const Problem& p = add(call, selector);
    std::string& body = kernel.body;
    const auto stage = [&](int at, const Buffer& from, int rows, int depth, int layout) {
      const int width = std::abs(layout), panel = (layout < 0 ? depth : rows) * width;
      body += fmt::format("stage({}, {}, {}, {}, {}, {}, t);\n", at, from.name, rows, depth, layout < 0, width);
      return layout == -16 ? fmt::format("matrix_descriptor({}, 128, {}, 16)", at, panel)
                           : fmt::format("matrix_descriptor({}, {}, {}, {})", at, panel, 8 * width, width);
    };
    body += fmt::format("{{ auto c = load_c<{}>({}, {}, t);\n", n / 2, p.c.name, n);
    if (a_layout == 0)
      body += fmt::format("auto a = load_a<{}>({}, {}, t); pin(a);\n", p.columns / 2, p.a.name, p.columns);
    const std::string a_operand = a_layout == 0 ? "a, 0" : stage(0, p.a, 64, p.columns, a_layout);
    const std::string b_operand = stage(8192, p.b, n, call.k, b_layout);
    body += fmt::format(
        "const i32 meta = load_global({}, t); fence_async_shared(); sync_block(); pin(c); wgmma_fence();\n"
        "{}<{:d}, {:d}, {}>(c, 0, {}, {}, true{});\n"
        "wgmma_commit(); wgmma_wait<0>(); pin(c); store_c({}, c, {}, t); sync_block(); }}\n",
        p.meta.name, function_name(call), a_layout < 0, b_layout < 0, std::max(selector, 0), a_operand, b_operand,
        call.sparse ? ", meta" : "", p.c.name, n);
  }

  void check() {
    for (std::size_t i = 0; i < problems.size(); ++i) {
      EXPECT_EQ(problems[i].c.values(), problems[i].expected) << i << ": " << kernel.calls[i].spelling;
    }
  }

  HandKernel kernel;
  std::deque<Problem> problems;
  Buffers buffers;

 private:
  const Problem& add(const MatrixCall& call, int selector) {
    kernel.calls.push_back(call);
    Problem& p = problems.emplace_back(call, selector, static_cast<int>(problems.size()));
    buffers.insert(buffers.end(), {&p.a, &p.b, &p.c, &p.meta});
    return p;
  }
};

TEST_P(TensorCores, DenseMmaOfTuring) {
  Products all("sm_75");
  all.add_mma(16, 8, f16, f16);
  all.add_mma(8, 16, i8, u8);
  all.add_mma(8, 32, u4, i4);
  run(all.kernel, all.buffers);
  all.check();
}

TEST_P(TensorCores, DenseMmaOfLaterTargets) {
  Products all("sm_90a");
  for (const auto& [a, b] : {std::pair{f16, f16}, {bf16, bf16}, {f32, f32}, {u8, i8}, {i4, i4}, {e4m3, e5m2}}) {
    for (const int bits : {128, 256}) all.add_mma(16, bits / bit_width(a), a, b);
  }
  all.add_mma(8, 4, f64, f64);
  for (const int k : {4, 8, 16}) all.add_mma(16, k, f64, f64);
  run(all.kernel, all.buffers);
  all.check();
}

TEST_P(TensorCores, SparseMmaWithEachSelector) {
  Products all("sm_89");
  for (const DType type : {f16, bf16, f32, i8, u4}) {
    const int full = 512 / bit_width(type), selectors = bit_width(type) >= 16 ? 2 : 1;
    for (int selector = 0; selector < selectors; ++selector) all.add_mma(16, full, type, type, selector);
    for (int selector = 0; selector < 2 * selectors; ++selector) all.add_mma(16, full / 2, type, type, selector);
  }
  all.add_mma(16, 64, e5m2, e4m3, 0);
  run(all.kernel, all.buffers);
  all.check();
}

TEST_P(TensorCores, WgmmaInEachLayout) {
  Products all("sm_90a", 128);
  for (const int width : {16, 32, 64, 128}) {
    all.add_wgmma(64, f16, f16, width, -width);
    all.add_wgmma(24, bf16, bf16, -width, width);
  }
  all.add_wgmma(208, f16, f16, 0, -128);
  all.add_wgmma(8, f32, f32, 0, 64);
  all.add_wgmma(48, i8, u8, 128, 32);
  all.add_wgmma(16, e4m3, e5m2, 0, 16);
  run(all.kernel, all.buffers);
  all.check();
}

TEST_P(TensorCores, SparseWgmma) {
  Products all("sm_90a", 128);
  all.add_wgmma(24, f16, f16, 64, 128, 0);
  all.add_wgmma(24, f16, f16, 0, 32, 1);
  all.add_wgmma(64, bf16, bf16, -128, -64, 1);
  all.add_wgmma(16, bf16, bf16, -16, -16, 0);
  all.add_wgmma(8, f32, f32, 32, 16, 1);
  all.add_wgmma(32, i8, i8, 0, 64, 0);
  all.add_wgmma(16, e4m3, e4m3, 16, 128, 0);
  run(all.kernel, all.buffers);
  all.check();
}

TEST_P(TensorCores, Fp8WgmmaKeepsFourteenBits) {
  Products all("sm_90a", 128);
  all.add_wgmma(8, e4m3, e4m3, 32, 32);
  Problem& p = all.problems[0];
  for (int i = 0; i < p.a.size(); ++i) p.a.set(i, i % 32 == 0 ? 1 : 0);
  for (int i = 0; i < p.b.size(); ++i) p.b.set(i, 1);
  for (int i = 0; i < p.c.size(); ++i) {
    p.c.set(i, i % 2 == 0 ? 8192 : 16384);
    p.expected[i] = i % 2 == 0 ? 8193 : 16384;
  }
  run(all.kernel, all.buffers, false);
  all.check();
}

TEST(TensorCoreFindings, ShapesAndTargetsThatDoNotExist) {
  const auto finding = [](const std::string& arch, int m, int k, DType a, DType b, int selector = -1) {
    Products all(arch);
    all.add_mma(m, k, a, b, selector);
    return Emulation(all.kernel, all.buffers).finding({});
  };
  EXPECT_THAT(finding("sm_75", 16, 16, f16, f16),
              testing::StartsWith("test.cpp:1: error: sm_75 has no mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"));
  EXPECT_THAT(finding("sm_80", 16, 16, f16, bf16), testing::StartsWith("test.cpp:1: error: there is no instruction"));
  EXPECT_THAT(finding("sm_80", 16, 32, f16, f16, 2), testing::HasSubstr("has no selector 2"));
}

TEST(TensorCoreFindings, IllegalMetadata) {
  Products all("sm_80");
  all.add_mma(16, 32, f16, f16, 0);
  all.problems[0].meta.set_code(5, 0x44440444);
  EXPECT_THAT(Emulation(all.kernel, all.buffers).finding({}),
              testing::AllOf(testing::StartsWith("test.cpp:1: error: the sparse metadata has the illegal nibble 0x0"),
                             testing::HasSubstr("row 1 of this warp's share, from column 28")));
}

}  // namespace
}  // namespace kiln::test

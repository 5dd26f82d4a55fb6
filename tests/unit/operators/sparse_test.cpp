// The 2:4 operators against their host versions, and both against the dense product.
#include <kiln/ops/sparse.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using Numbers = std::vector<double>;
constexpr std::array element_types = {f16, bf16, f32, i8, u8, e4m3, e5m2};

Numbers product(const Numbers& a, const Numbers& b, std::int64_t m, std::int64_t n, std::int64_t k) {
  Numbers c(m * n);
  for (std::int64_t at = 0; at < m * n; ++at) {
    for (std::int64_t i = 0; i < k; ++i) c[at] += a[at / n * k + i] * b[i * n + at % n];
  }
  return c;
}

Array on_host(DType type, const Sizes& shape) { return Device::reference().array(type, shape); }

class Sparse : public OnEachDevice {
 protected:
  // Groups have every legal pattern of non-zeros, and half of the zeros are negative.
  Numbers sparse_numbers(DType type, std::int64_t m, std::int64_t k) {
    const int group = type == f32 ? 2 : 4;
    Numbers values(m * k);
    for (double& zero : values) zero = pool().random() % 2 == 0 ? 0.0 : -0.0;
    for (std::int64_t draw = 0; draw < m * k / 2; ++draw) {
      const int number = static_cast<int>(pool().random() % 5) - (type == u8 ? 0 : 2);
      values[draw / (group / 2) * group + pool().random() % group] = number;
    }
    return values;
  }

  // The same bits in the device's memory.
  TensorView uploaded(const Array& array, int alignment = 16, int unit_axis = 1) {
    const TensorView view = blank(array.dtype(), array.extents(), alignment, unit_axis);
    device().write(view, array.device().read(array));
    return view;
  }
  bool same_bits(const TensorView& got, const Array& wanted) const {
    return device().read(got) == wanted.device().read(wanted);
  }

  // Any bits, NaN and infinity included.
  Array random_bits(DType type, const Sizes& shape) {
    std::vector<std::uint8_t> bytes(count_of(shape) * bit_width(type) / 8);
    for (std::uint8_t& byte : bytes) byte = pool().random() % 4 == 0 ? 0x7F << pool().random() % 3 : pool().random();
    return Device::reference().array(type, shape, bytes);
  }

  // Prunes, compresses and decompresses on the device and on the host.
  void convert_both_ways(DType type, DType word, std::int64_t m, std::int64_t k, int alignment, int unit_axis) {
    SCOPED_TRACE(on_host(type, {m, k}).str());
    const Array a = random_bits(type, {m, k}), again = on_host(type, {m, k});
    const Array values = on_host(type, {m, k / 2}), meta = on_host(word, {m, k / meta_factor(type, word)});
    const auto like = [&](const Array& array) { return blank(array.dtype(), array.extents(), alignment, unit_axis); };
    const TensorView pruned = like(a), our_values = like(values), our_meta = like(meta), our_again = like(a);

    ops::prune(uploaded(a, alignment, unit_axis), pruned, {here()});
    ops::compress(pruned, our_values, our_meta, {.check = false, .call = here()});
    ops::decompress(our_values, our_meta, our_again, {here()});
    ops::host::prune(a, a);
    ops::host::compress(a, values, meta);
    ops::host::decompress(values, meta, again);
    EXPECT_TRUE(same_bits(pruned, a));
    EXPECT_TRUE(same_bits(our_values, values));
    EXPECT_TRUE(same_bits(our_meta, meta));
    EXPECT_TRUE(same_bits(our_again, again));
    EXPECT_EQ(mismatch(our_again, a.values()), "");
  }

  std::string multiply(DType type, DType b_type, DType out_type, std::int64_t m, std::int64_t n, std::int64_t k,
                       std::array<int, 3> unit_axes, int alignment, const std::optional<Params>& params = {}) {
    const auto spec = [&](DType element, const Sizes& shape, int unit_axis) {
      return ops::OperandSpec{.type = element, .sample = shape, .unit_axis = unit_axis, .alignment = alignment};
    };
    const testkit::SparseOperand a = testkit::sparse(pool(), spec(type, {m, k / 2}, unit_axes[0]),
                                                     spec(i16, {m, k / meta_factor(type, i16)}, unit_axes[0]));
    const TensorView b = pool().take(spec(b_type, {k, n}, unit_axes[1]), testkit::Initializer::exact(b_type));
    const TensorView out = blank(out_type, {m, n}, alignment, unit_axes[2]);
    ops::sparse_gemm(a.values, a.meta, b, out, {{.device = device(), .params = params}});
    return mismatch(out, product(a.dense, device().read_values(b), m, n, k));
  }
};

TEST_P(Sparse, BothCompressorsGiveTheDenseProduct) {
  constexpr int m = 70, n = 12, k = 160;
  for (const DType type : element_types) {
    const Numbers a = sparse_numbers(type, m, k), b = testkit::Initializer::exact(type).values(type, k * n, 1);
    const Array host_a = Device::reference().array_of(type, {m, k}, a);
    const TensorView our_b = holding(type, {k, n}, b, 16, 0);
    for (const DType word : {i8, i16, i32}) {
      SCOPED_TRACE(std::string(dtype_name(type)) + " with " + std::string(dtype_name(word)));
      const Array values = on_host(type, {m, k / 2}), meta = on_host(word, {m, k / meta_factor(type, word)});
      ops::host::compress(host_a, values, meta);
      const TensorView our_values = blank(type, values.extents()), our_meta = blank(word, meta.extents());
      ops::compress(uploaded(host_a), our_values, our_meta, {.call = here()});
      EXPECT_TRUE(same_bits(our_values, values) && same_bits(our_meta, meta));
      for (const auto& [kept, places] : {std::pair(our_values, our_meta), {uploaded(values), uploaded(meta)}}) {
        const TensorView out = blank(is_integer(type) ? i32 : f32, {m, n});
        ops::sparse_gemm(kept, places, our_b, out, {here()});
        EXPECT_EQ(mismatch(out, product(a, b, m, n, k)), "");
      }
    }
  }
}

TEST_P(Sparse, ConversionsKeepEveryBit) {
  convert_both_ways(f16, i16, 19, 640, 16, 1);
  convert_both_ways(f16, i16, 0, 640, 16, 1);
  convert_both_ways(f32, i8, 131, 36, 4, 1);
  convert_both_ways(e5m2, i32, 5, 96, 16, 0);
  convert_both_ways(i8, i8, 3, 1032, 1, 1);
}

TEST_P(Sparse, PrunesInPlaceAndRowsOfAnyLength) {
  const TensorView a = holding(bf16, {2, 7}, {1, -3, 2, -2, 5, 4, -6, /**/ 1, 1, -1, 1, 0, 0, 1});
  ops::prune(a, a, {here()});
  EXPECT_EQ(mismatch(a, {0, -3, 2, 0, 5, 0, -6, /**/ 1, 1, 0, 0, 0, 0, 1}), "");
}

TEST_P(Sparse, ReportsTheFirstCrowdedGroup) {
  constexpr int m = 150, k = 160;
  Numbers values = sparse_numbers(f16, m, k);
  const TensorView kept = blank(f16, {m, k / 2}), meta = blank(i16, {m, k / 16}), status = blank(i64, {});
  ops::compress(holding(f16, {m, k}, values), kept, meta, {.status = status, .call = here()});
  EXPECT_EQ(mismatch(status, {-1}), "");

  for (const int place : {149 * k, 70 * k + 156, 70 * k + 148, 71 * k + 4}) std::fill_n(&values[place + 1], 3, NAN);
  const TensorView a = holding(f16, {m, k}, values);
  ops::compress(a, kept, meta, {.check = false, .status = status, .call = here()});
  EXPECT_EQ(mismatch(status, {70 * k + 148}), "");
  const auto names_it = HasSubstr("is not 2:4 sparse: row 70 has more than 2 non-zeros in columns 148 to 151");
  EXPECT_THAT(error_of([&] { ops::compress(a, kept, meta, {.call = here()}); }), names_it);
  const Array host_a = Device::reference().array_of(f16, {m, k}, values);
  EXPECT_THAT(error_of([&] { ops::host::compress(host_a, on_host(f16, {m, k / 2}), on_host(i16, {m, k / 16})); }),
              names_it);
}

TEST_P(Sparse, MultipliesAnyLayoutAndSize) {
  EXPECT_EQ(multiply(bf16, bf16, bf16, 67, 45, 208, {0, 1, 0}, 2), "");
  EXPECT_EQ(multiply(i8, u8, i32, 33, 75, 416, {1, 1, 1}, 1), "");
  EXPECT_EQ(multiply(e4m3, e5m2, f16, 65, 9, 256, {0, 0, 1}, 16), "");
  for (const auto& [m, n, k] : {std::array{0, 8, 128}, {8, 0, 128}, {8, 8, 0}}) {
    EXPECT_EQ(multiply(f16, f16, f32, m, n, k, {1, 0, 1}, 16), "");
  }
}

TEST_P(Sparse, MultipliesWithTheTilesOfALargeCall) {
  const Params large{{"block_m", device().arch() == "sm_90a" ? 256 : 128}, {"block_n", 128}, {"threads", 256}};
  EXPECT_EQ(multiply(f16, f16, f16, 270, 136, 512, {1, 0, 1}, 16, large), "");
}

KILN_ON_EACH_DEVICE(Sparse);

TEST(SparseFormat, IsTheDocumentedOne) {
  const Device device = Device::reference();
  const Array a = device.array_of(f16, {1, 16}, Numbers{1, 2, 0, 0, 0, 3, 0, 4, 0, 0, 5, 6, 7, 0, 0, 8});
  const ops::Compressed made = ops::compress(a, {}, {.call = {.device = device}});
  EXPECT_THAT(made.values.values(), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(made.meta.to_vector<std::uint16_t>(), ElementsAre(0xCED4));

  const Array pairs = device.array_of(f32, {1, 4}, Numbers{1, 0, -0.0, 2});
  const Array values = on_host(f32, {1, 2}), meta = on_host(i8, {1, 1});
  ops::host::compress(pairs, values, meta);
  EXPECT_THAT(values.values(), ElementsAre(1, 2));
  EXPECT_THAT(meta.to_vector<std::uint8_t>(), ElementsAre(0xE4));
  EXPECT_EQ(ops::compress(on_host(u8, {1, 32}), {}, {.call = {.device = device}}).meta.str(), "i32 (1, 1)");
}

TEST(SparseArguments, AreRefusedByName) {
  const Array a = on_host(f16, {4, 32}), values = on_host(f16, {4, 16}), meta = on_host(i16, {4, 2});
  const Array b = on_host(f16, {32, 8}), out = on_host(f32, {4, 8}), status = on_host(i64, {2});
  const auto expect = [](const std::string& text, const auto& action) {
    EXPECT_THAT(error_of(action), HasSubstr(text));
  };
  expect("'a' of compress must be f16, bf16, f32, i8, u8, e4m3 or e5m2", [&] { ops::compress(on_host(f64, {4, 32})); });
  expect("'a' of compress has K = 24, which does not fill whole i16 words", [&] { ops::compress(a.sliced(1, 0, 24)); });
  expect("'meta_type' of compress must be i8, i16 or i32", [&] { ops::compress(a, i64); });
  expect("'values' of compress must be f16 like 'a'", [&] { ops::compress(a, values.reinterpreted(bf16), meta); });
  expect("(M, K / meta_factor) = (4, 2)", [&] { ops::compress(a, values, meta.sliced(1, 0, 1)); });
  expect("'status' of compress must have one element", [&] { ops::compress(a, values, meta, {.status = status}); });
  expect("'values' of compress is written, but overlaps 'a'",
         [&] { ops::compress(a, a.sliced(1, 0, 16), meta, {.status = status.indexed(0, 0)}); });
  EXPECT_THAT(status.values(), ElementsAre(0, 0));
  expect("'runs' must be a power of two", [&] { ops::prune(a, a, {{.params = Params{{"runs", 512}}}}); });
  expect("'out' of prune must have the shape (M, K)", [&] { ops::prune(a, values); });
  expect("'values' of decompress must have the shape (M, K / 2)", [&] { ops::decompress(a, meta, a); });
  expect("illegal nibble 0x0 for the group at row 0, column 0", [&] { ops::host::decompress(values, meta, a); });
  expect("'a' of prune must be in host memory", [&] { ops::host::prune(a.on_gpu(0), a); });
  expect("'b' of sparse_gemm must have the shape (K, N) = (32, 8)",
         [&] { ops::sparse_gemm(values, meta, b.sliced(0, 0, 16), out); });
  expect("'b' of sparse_gemm must be f16 like 'values'",
         [&] { ops::sparse_gemm(values, meta, b.reinterpreted(bf16), out); });
  expect("'meta' of sparse_gemm must be i8, i16 or i32", [&] { ops::sparse_gemm(values, values, b, out); });
  expect("'out' of sparse_gemm must be f32, f16 or bf16",
         [&] { ops::sparse_gemm(values, meta, b, out.reinterpreted(i32)); });
}

}  // namespace
}  // namespace kiln::testing_host

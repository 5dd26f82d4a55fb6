// Tensors of more than 2^31 elements are copied and multiplied. The same checks run at a small size on the emulator.
#include <cstring>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

struct Case {
  bool on_gpu;
  std::string arch;  // empty for the device's own
};

Kernel copy_tiles() {
  return kernel("copy_tiles", [&] {
    const Value m = dim("M"), n = dim("N");
    const Tensor x = input("X", f16, {m, n}), y = output("Y", f16, {m, n});
    auto [bx, by] = grid({ceil_div(n, 64), ceil_div(m, 64)}, 128);
    const Tile tile = alloc_shared(f16, {64, 64});
    copy(x.at(by * 64, bx * 64), tile);
    copy(tile, y.at(by * 64, bx * 64));
  });
}

Kernel copy_flat() {
  return kernel("copy_flat", [&] {
    const Value n = dim("N", i64);
    const Tensor x = input("X", f16, {n}), y = output("Y", f16, {n});
    auto [block] = grid({ceil_div(n, 2048)}, 128);
    for (const Value i : parallel(2048)) y(block * 2048 + i) = x(block * 2048 + i);
  });
}

Kernel multiply() {
  return kernel("multiply", [&] {
    const Value m = dim("M"), n = dim("N"), k = dim("K");
    const Tensor a = input("A", f16, {m, k}), b = input("B", f16, {n, k}), c = output("C", f16, {m, n});
    auto [bx, by] = grid({ceil_div(n, 64), ceil_div(m, 128)}, 128);
    const Tile a_tile = alloc_shared(f16, {128, 32}), b_tile = alloc_shared(f16, {64, 32});
    const Tile sums = fragment(f32, {128, 64});
    clear(sums);
    for (const Value step : pipelined(ceil_div(k, 32), 3)) {
      copy(a.at(by * 128, step * 32), a_tile);
      copy(b.at(bx * 64, step * 32), b_tile);
      gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    copy(sums, c.at(by * 128, bx * 64));
  });
}

// Rows repeat with a prime period. So the host needs only one chunk of each tensor, and yet an offset that wraps at a
// power of two finds other values.
class LargeTensors : public ::testing::TestWithParam<Case> {
 protected:
  static constexpr int width = 128, period = 101;
  using Codes = std::vector<std::uint16_t>;

  void SetUp() override {
    const Case& given = GetParam();
    if (given.on_gpu && !Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
    if (given.on_gpu && given.arch == "sm_80" && Device::gpu().arch() == "sm_75") GTEST_SKIP() << "the GPU is sm_75";
    device_ = Device::named(given.on_gpu ? "gpu" : "emulator", {.arch = given.arch});
    rows_ = (given.on_gpu ? (std::int64_t{1} << 31) / width : 0) + 3 * period + 2;
    chunk_rows_ = period * (given.on_gpu ? 512 : 2);
  }

  Array filled(const std::vector<double>& pattern) const {
    Array tensor = blank();
    const Codes chunk = repeated(pattern);
    for (std::int64_t row = 0; row < rows_; row += chunk_rows_) {
      const TensorView part = chunk_at(tensor, row);
      device_.write(part, std::as_bytes(std::span(chunk).first(part.size())));
    }
    return tensor;
  }

  Array blank() const { return device_.array(f16, {rows_, width}); }

  void expect_rows(const Array& tensor, const std::vector<double>& pattern) const {
    const Codes chunk = repeated(pattern);
    for (std::int64_t row = 0; row < rows_; row += chunk_rows_) {
      const std::vector<std::byte> found = device_.read(chunk_at(tensor, row));
      ASSERT_EQ(std::memcmp(found.data(), chunk.data(), found.size()), 0) << "in the chunk that starts at row " << row;
    }
  }

  const Device& device() const { return device_; }

 private:
  TensorView chunk_at(const Array& tensor, std::int64_t row) const {
    return tensor.sliced(0, row, std::min(chunk_rows_, rows_ - row));
  }

  Codes repeated(const std::vector<double>& pattern) const {
    Codes once, chunk;
    for (const double value : pattern) once.push_back(encode_value(f16, value));
    for (std::int64_t row = 0; row < chunk_rows_; row += period) chunk.insert(chunk.end(), once.begin(), once.end());
    return chunk;
  }

  Device device_ = Device::reference();
  std::int64_t rows_ = 0, chunk_rows_ = 0;
};

TEST_P(LargeTensors, AreCopiedAndMultiplied) {
  const std::vector<double> a = small_integers(period * width, 1), b = small_integers(width * width, 2);
  const Array x = filled(a);
  {
    // Each copy is the next one's input, so one comparison checks both.
    const Array between = blank(), y = blank();
    device().compile(copy_tiles())(x, between);
    device().compile(copy_flat())(between.restrided({x.size()}, {1}), y.restrided({x.size()}, {1}));
    expect_rows(y, a);
  }

  std::vector<double> c(a.size());
  for (int at = 0; at < period * width; ++at) {
    for (int k = 0; k < width; ++k) c[at] += a[at / width * width + k] * b[at % width * width + k];
  }
  const Array weights = device().array_of(f16, {width, width}, b), y = blank();
  device().compile(multiply())(x, weights, y);
  expect_rows(y, c);
}

INSTANTIATE_TEST_SUITE_P(, LargeTensors,
                         ::testing::Values(Case{true, ""}, Case{true, "sm_80"}, Case{true, "sm_75"}, Case{false, ""}),
                         [](const auto& on) { return (on.param.on_gpu ? "Gpu" : "SmallOnEmulator") + on.param.arch; });

}  // namespace
}  // namespace kiln::testing_host

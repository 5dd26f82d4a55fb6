// Views, and moving their elements.
#include <kiln/c_api.h>

#include <array>
#include <numeric>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

Array counting(DType type, const Sizes& extents) {
  std::vector<double> values(TensorView(static_cast<void*>(nullptr), type, extents).size());
  std::iota(values.begin(), values.end(), 0);
  return Device::reference().array_of(type, extents, values);
}

std::vector<double> values_of(const TensorView& view) { return Device::reference().read_values(view); }

TEST(View, SelectsTheRightElements) {
  const Array a = counting(i16, {3, 4});
  EXPECT_THAT(values_of(a.transposed().indexed(0, 1)), ElementsAre(1, 5, 9));
  EXPECT_THAT(values_of(a.sliced(0, 1, 2).sliced(-1, 3, 2, -2)), ElementsAre(7, 5, 11, 9));
  EXPECT_THAT(values_of(a.indexed(1, 2).broadcast(-1, 2)), ElementsAre(2, 2, 6, 6, 10, 10));
  EXPECT_THAT(values_of(a.indexed(0, 2).indexed(0, 3)), ElementsAre(11));
  EXPECT_THAT(values_of(a.sliced(0, 3, 0)), ElementsAre());
  EXPECT_THAT(values_of(a.indexed(0, 0).reinterpreted(i32)), ElementsAre(1 << 16, 2 + (3 << 16)));
}

TEST(View, RefusesWhatItLacks) {
  const Array a = counting(u4, {2, 4});
  EXPECT_THAT(error_of([&] { a.extent(2); }), HasSubstr("a view of u4 (2, 4) has no axis 2"));
  EXPECT_THAT(error_of([&] { a.sliced(1, 2, 3); }), HasSubstr("does not hold 3 elements from 2"));
  EXPECT_THAT(error_of([&] { a.sliced(1, 1, 2); }), HasSubstr("cannot start in the middle of a byte"));
  EXPECT_THAT(error_of([&] { a.reinterpreted(f32); }), HasSubstr("cannot be read as f32"));
  EXPECT_THAT(error_of([&] { a.restrided({2, -1}, {1, 1}); }), HasSubstr("negative extent"));
  EXPECT_THAT(error_of([&] { a.restrided({2, 1}, {1}); }), HasSubstr("one stride for each axis"));
  EXPECT_THAT(error_of([] { counting(u8, {1, 1, 1, 1, 1, 1, 1, 1, 1}); }), HasSubstr("at most 8 axes"));
  EXPECT_THAT(error_of([] { counting(u8, {1LL << 40, 1LL << 40}); }), HasSubstr("too large to address"));
}

TEST(View, FourBitRowsStartAtWholeBytes) {
  const Array a = counting(u4, {2, 3});
  EXPECT_THAT(a.to_vector<std::uint8_t>(), ElementsAre(0x10, 0x02, 0x43, 0x05));
  a.device().write_values(a.sliced(1, 2, 1), std::array{9.0, 8.0});
  EXPECT_THAT(a.values(), ElementsAre(0, 1, 9, 3, 4, 8));
}

TEST(View, WritingLeavesTheGapsAlone) {
  const Array a = counting(f16, {2, 3});
  a.device().write_values(a.transposed().sliced(0, 0, 2, 2), std::array{10.0, 11.0, 12.0, 13.0});
  EXPECT_THAT(a.values(), ElementsAre(10, 1, 12, 11, 4, 13));
  EXPECT_THAT(error_of([&] { a.device().array(f16, {2}, std::array{1.0F, 2.0F}); }),
              HasSubstr("holds 4 bytes, but was given 8"));
}

TEST(View, ComesFromDlpack) {
  std::array<std::uint8_t, 8> bytes = {0xFF, 0xFF, 0x21, 0x43, 0x65, 0x07, 0x21, 0x43};
  const std::array<std::int64_t, 2> shape = {3, 2}, strides = {1, 3};
  kiln_tensor tensor = {bytes.data(), {1, 0}, 2, {17, 4, 2}, shape.data(), strides.data(), 2};
  const TensorView packed = TensorView::from_dlpack(tensor);
  EXPECT_EQ(packed.str(), "e2m1 (6, 2)");
  EXPECT_THAT(values_of(packed.indexed(1, 0)), ElementsAre(0.5, 1, 1.5, 2, 3, 4));

  tensor = {bytes.data(), {2, 3}, 2, {10, 8, 1}, shape.data(), nullptr, 0};
  const TensorView dense = TensorView::from_dlpack(tensor);
  EXPECT_EQ(dense.dtype(), e4m3);
  EXPECT_EQ(dense.gpu_index(), 3);
  EXPECT_EQ(dense.strides(), Sizes({2, 1}));
  tensor.dtype = {5, 64, 1};
  EXPECT_THAT(error_of([&] { TensorView::from_dlpack(tensor); }), HasSubstr("no type for DLPack's code 5"));
}

}  // namespace
}  // namespace kiln::testing_host

// Runs a suite on the reference, on the emulator for three targets, and on the GPU for its own and the two older ones.
#pragma once

#include <kiln/ops/options.h>
#include <kiln/testkit.h>

#include <optional>
#include <string>

#include "tests/support/host.h"

namespace kiln::testing_host {

class OnEachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& name = GetParam();
    const std::size_t arch = name.find("sm_");
    const DeviceOptions options{.arch = arch == std::string::npos ? "" : name.substr(arch)};
    if (name.starts_with("Gpu") && !Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
    pool_.emplace(name.starts_with("Gpu") ? Device::gpu(options)
                  : name == "reference"   ? Device::reference()
                                          : Device::emulator(options));
  }

  testkit::Pool& pool() { return *pool_; }
  const Device& device() const { return pool_->device(); }
  ops::CallOptions here() const { return {.device = device()}; }

  /// A padded view with `alignment` and no better.
  TensorView holding(DType type, const Sizes& shape, const std::vector<double>& values, int alignment = 16,
                     int unit_axis = OperandFacts::last_axis) {
    return pool_->holding({.type = type, .sample = shape, .unit_axis = unit_axis, .alignment = alignment}, values);
  }
  /// The same, full of a value that no test expects.
  TensorView blank(DType type, const Sizes& shape, int alignment = 16, int unit_axis = OperandFacts::last_axis) {
    return holding(type, shape, std::vector<double>(count_of(shape), 96), alignment, unit_axis);
  }
  /// Integers from `-most` to `most`, times `unit`.
  std::vector<double> numbers(const Sizes& shape, int most, double unit = 1) {
    std::vector<double> made =
        testkit::Initializer::integers(-most, most).values(i32, count_of(shape), pool_->random());
    for (double& number : made) number *= unit;
    return made;
  }
  std::string mismatch(const TensorView& got, const std::vector<double>& wanted,
                       testkit::Tolerance tolerance = {}) const {
    return testkit::mismatch(device(), got, wanted, tolerance);
  }

  static std::int64_t count_of(const Sizes& shape) { return TensorView(static_cast<void*>(nullptr), u8, shape).size(); }

 private:
  std::optional<testkit::Pool> pool_;
};

}  // namespace kiln::testing_host

#define KILN_ON_EACH_DEVICE(Suite)                                                                          \
  INSTANTIATE_TEST_SUITE_P(                                                                                 \
      , Suite, ::testing::Values("reference", "sm_75", "sm_80", "sm_90a", "Gpu", "Gpu_sm_75", "Gpu_sm_80"), \
      [](const auto& place) { return place.param; })

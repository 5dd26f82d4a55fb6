// Calls through the host API, on each device.
#include <array>
#include <future>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

class Calls : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Gpu" && !Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
    device_ = Device::named(GetParam() == "Gpu" ? "gpu" : GetParam());
  }

  Array filled(DType type, const Sizes& extents, unsigned seed) const {
    return device_.array_of(type, extents, small_integers(device_.array(type, extents).size(), seed));
  }

  void expect_product(const Function& f, const TensorView& a, const TensorView& b) const {
    const std::int64_t m = a.extent(0), n = b.extent(0), k = a.extent(1);
    const Array c = filled(f32, {m, n}, 3);
    f(a, b, c);
    const std::vector<double> xs = device_.read_values(a), ys = device_.read_values(b);
    std::vector<double> want(m * n);
    for (std::int64_t at = 0; at < m * n * k; ++at)
      want[at / k] += xs[at / k / n * k + at % k] * ys[at / k % n * k + at % k];
    EXPECT_EQ(c.values(), want) << a.str() << " with strides " << a.strides().str();
  }

  Device device_ = Device::reference();
};

TEST_P(Calls, AnyViewGivesTheRightProduct) {
  const Function f = device_.compile(product());
  const Array a = filled(f16, {80, 80}, 1), b = filled(f16, {40, 80}, 2);
  expect_product(f, a, b);
  expect_product(f, a.sliced(0, 3, 1), b);
  expect_product(f, a.sliced(1, 0, 0), b.sliced(1, 0, 0));
  expect_product(f, a.sliced(0, 0, 0), b);
  EXPECT_LE(f.variant_count(), 1) << "one row and empty tensors run the usual variant";
  expect_product(f, a.transposed(), b);
  expect_product(f, a.sliced(1, 1, 37), b.sliced(1, 79, 37, -2).sliced(0, 0, 33));
}

TEST_P(Calls, WorkspacesAndTablesArrive) {
  const Function f = device_.compile(total());
  const std::array<std::int32_t, 3> extra = {0, 100, 0};
  const TensorView table(extra.data(), i32, {3}, Memory::host);
  const Array x = device_.array(i32, {5}, std::array{1, 2, 3, 4, 5}), sum = device_.array(i32, {1});
  ASSERT_EQ(f.workspace_bytes({x, table, sum}), 512);
  const Array own = filled(u8, {512}, 1);
  for (const LaunchOptions& options : {LaunchOptions{}, LaunchOptions{nullptr, own.data(), 512}}) {
    for (int again = 0; again < 2; ++again) {
      device_.write_values(sum, std::array{0.0});
      f.launch({x, table, sum}, options);
      EXPECT_THAT(sum.values(), ElementsAre(115));
    }
  }
  EXPECT_THAT(error_of([&] { f.launch({x, table, sum}, {nullptr, own.data(), 511}); }),
              HasSubstr("needs a workspace of 512 bytes"));
}

TEST_P(Calls, ThreadsShareAFunction) {
  const Function f = device_.compile(scale_rows());
  std::vector<std::future<void>> threads;
  threads.reserve(4);
  for (int factor = 0; factor < 4; ++factor) {
    threads.push_back(std::async(std::launch::async, [&, factor] {
      const Array x = filled(f32, {9, 36}, factor), y = device_.array(f32, {9, 36});
      f(x, factor, y);
      std::vector<double> want = x.values();
      for (double& value : want) value *= factor;
      EXPECT_EQ(y.values(), want);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_LE(f.variant_count(), 1);
}

TEST_P(Calls, TheTunerDropsWhatIsRefusedOrWrong) {
  const runtime::TemporaryFolder folder;
  const Array x = filled(f32, {9, 36}, 1), y = device_.array(f32, {9, 36});
  const std::vector<Params> candidates = {
      {{"bias", 1.0}}, {{"rows", 4}}, {{"rows", 8}}, {{"threads", 33}}, {{"row", 2}}};
  int steps = 0;
  TuneOptions options = {.progress = [&](const TuneProgress&) { ++steps; },
                         .records = folder.path() / "new/records.json"};
  const TuneResult result = tune(device_, scale_rows, candidates, {x, 1, y}, options);

  std::vector<Trial::Outcome> outcomes;
  for (const Trial& trial : result.trials) outcomes.push_back(trial.outcome);
  using enum Trial::Outcome;
  EXPECT_THAT(outcomes, ElementsAre(wrong, timed, timed, refused, refused));
  EXPECT_THAT(result.trials[3].reason, HasSubstr("32"));
  EXPECT_EQ(steps, 5 + 3 + 2);
  EXPECT_EQ(result.best.microseconds, std::min(result.trials[1].microseconds, result.trials[2].microseconds));
  EXPECT_GT(result.best.microseconds, 0);
  EXPECT_EQ(y.values(), x.values());
  const TuningRecord stored = read_tuning_records(options.records).at(0);
  EXPECT_EQ(std::tie(stored.kernel, stored.shape, stored.gpu),
            std::tuple("scale_rows", "f32[9x36] 1 f32[9x36]", device_.name()));
  EXPECT_EQ(stored.params.given(), result.best.params.given());

  options.check = [] { return "never right"; };
  EXPECT_THAT(error_of([&] { tune(device_, scale_rows, {{{"rows", 4}}}, {x, 2, y}, options); }),
              AllOf(HasSubstr("none of the 1 candidates works"), HasSubstr("never right")));
  EXPECT_EQ(y.values(), x.values()) << "a failed run puts the arguments back";
}

TEST_P(Calls, TheTunerStoresNothingWithoutAMajority) {
  const runtime::TemporaryFolder folder;
  const Array x = filled(f32, {9, 36}, 1), y = device_.array(f32, {9, 36});
  const TuneOptions options = {.records = folder.path() / "records.json"};
  const Params wrong{{"bias", 1.0}}, also_wrong{{"bias", 2.0}}, right{{"rows", 8}};
  for (const auto& candidates : {std::vector{wrong, right}, {right, right, wrong, also_wrong}}) {
    EXPECT_THAT(error_of([&] { tune(device_, scale_rows, candidates, {x, 1, y}, options); }),
                AllOf(HasSubstr("no majority"), HasSubstr("bias=1"), HasSubstr("rows=8")));
  }
  EXPECT_FALSE(std::filesystem::exists(options.records));
}

INSTANTIATE_TEST_SUITE_P(On, Calls, ::testing::Values("reference", "emulator", "Gpu"),
                         [](const auto& each) { return each.param; });

TEST(Devices, SayWhatTheyAre) {
  EXPECT_EQ(Device::emulator({.arch = "sm_80"}).description(), "emulator on the CPU (sm_80, 4 SMs)");
  EXPECT_EQ(Device::emulator(), Device::named("emulator"));
  EXPECT_NE(Device::emulator().id(), Device::emulator({.seed = 1}).id());
  EXPECT_THAT(error_of([] { Device::named("cpu"); }), HasSubstr("no device named 'cpu'"));
  EXPECT_THAT(error_of([] { Device::emulator({.arch = "sm_70"}); }), HasSubstr("'sm_70' is not an architecture"));
  EXPECT_THAT(error_of([] { Device::gpu({.gpu_index = 1000}); }), HasSubstr("there is no"));
  const ScopedVariable chosen("KILN_DEVICE", "reference");
  EXPECT_EQ(Device::best().kind(), Device::Kind::reference);
}

}  // namespace
}  // namespace kiln::testing_host

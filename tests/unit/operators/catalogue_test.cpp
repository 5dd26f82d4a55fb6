// The catalogue, calls by name and tuning, and a sweep over every operator's entries.
#include <kiln/ops.h>

#include <algorithm>
#include <set>
#include <thread>

#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using ops::Configuration;

// Runs the sample at the least alignment that the entry declares. The answer comes from the reference interpreter, with
// the operator's own choice of tiles.
void check_entry(const Configuration& entry, std::uint64_t seed) {
  SCOPED_TRACE(entry.name());
  testkit::Pool pool(entry.device(), seed), plain(Device::reference(), seed);
  const ops::Description& description = entry.description();
  const ops::Arguments got = testkit::arguments(pool, description), wanted = testkit::arguments(plain, description);
  ASSERT_EQ(error_of([&] { entry.run(got); }), "nothing was thrown");
  ops::call(entry.operator_name(), wanted, {.device = plain.device()});
  const bool rounds =
      std::set<std::string>{"attention", "paged_attention", "rms_norm", "softmax"}.contains(entry.operator_name());
  const testkit::Tolerance tolerance = rounds ? testkit::Tolerance{1e-2, 1e-2} : testkit::Tolerance{};
  int compared = 0;
  for (std::size_t at = 0; at < got.operands.size(); ++at) {
    if (description.operands[at].role != ops::OperandSpec::Role::output) continue;
    for (std::size_t member = 0; member < got.operands[at].members.size(); ++member, ++compared) {
      const std::vector<double> values = plain.device().read_values(wanted.operands[at].members[member]);
      EXPECT_EQ(testkit::mismatch(entry.device(), got.operands[at].members[member], values, tolerance), "");
    }
  }
  EXPECT_GT(compared, 0);
}

// Checks every `step`-th entry of one operator from `first` on.
void sweep(const Device& device, const std::string& name, std::size_t first, std::size_t step) {
  const std::vector<Configuration> entries = ops::catalogue(device, name);
  ASSERT_FALSE(entries.empty());
  for (std::size_t at = first; at < entries.size(); at += step) check_entry(entries[at], at);
}

using Sweep = ::testing::TestWithParam<std::string>;
const std::vector<std::string> targets = {"sm_75", "sm_80", "sm_90a"};

// The targets take turns through the entries.
TEST_P(Sweep, OnTheEmulator) {
  for (std::size_t turn = 0; turn < targets.size(); ++turn) {
    sweep(Device::emulator({.arch = targets[turn]}), GetParam(), turn, targets.size());
  }
}

TEST_P(Sweep, NoWgmmaIsSerialised) {
  for (const Configuration& entry : ops::catalogue(Device::emulator({.arch = "sm_90a"}), GetParam())) {
    for (const Compiled& kernel : entry.compile()) {
      if (kernel.source().find("wgmma") == std::string::npos) continue;
      EXPECT_THAT(kernel.log(), ::testing::Not(::testing::ContainsRegex("C75|warning"))) << entry.name();
    }
  }
}

// For --gtest_also_run_disabled_tests.
TEST_P(Sweep, DISABLED_WholeOnTheEmulator) {
  for (const char* arch : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90a"})
    sweep(Device::emulator({.arch = arch}), GetParam(), 0, 1);
}

TEST_P(Sweep, WholeOnTheGpu) {
  if (!Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  std::vector<std::jthread> compilers;
  for (const Configuration& entry : ops::catalogue(Device::gpu(), GetParam())) {
    compilers.emplace_back([entry] { error_of([&] { std::ranges::for_each(entry.compile(), &Compiled::cubin); }); });
  }
  compilers.clear();
  sweep(Device::gpu(), GetParam(), 0, 1);
}

INSTANTIATE_TEST_SUITE_P(, Sweep, ::testing::ValuesIn(ops::operator_names()),
                         [](const auto& name) { return name.param; });

class Catalogue : public ::testing::Test {
 protected:
  // A product of ones, with a B that is contiguous along K.
  ops::Arguments ones(std::int64_t m, std::int64_t k = 24, std::int64_t shift = 0) {
    const auto filled = [&](const Sizes& shape, double value) {
      return kept.emplace_back(device.array_of(f16, shape, std::vector<double>(shape[0] * shape[1], value)));
    };
    const TensorView a = filled({m, k + 8}, 1).sliced(1, shift, k), b = filled({32, k}, 1).transposed();
    return {{{"a", a}, {"b", b}, {"out", filled({m, 32}, -1)}}};
  }
  std::vector<double> result() const { return kept.back().values(); }

  Device device = Device::emulator({.arch = "sm_80"});
  std::vector<Array> kept;
};

TEST_F(Catalogue, ListsWhatFitsTheArguments) {
  const std::vector<Configuration> all = ops::catalogue(device, "gemm");
  const std::vector<Configuration> aligned = ops::catalogue(device, "gemm", ones(20));
  const std::vector<Configuration> shifted = ops::catalogue(device, "gemm", ones(20, 24, 2));
  EXPECT_GT(ops::catalogue(device).size(), all.size());
  EXPECT_GT(all.size(), aligned.size());
  EXPECT_GT(aligned.size(), shifted.size());
  std::set<int> alignments;
  for (const Configuration& entry : shifted) alignments.insert(entry.description().operands[0].alignment);
  EXPECT_THAT(alignments, ElementsAre(2, 4));
  EXPECT_EQ(ops::find_configuration(device, all[3].name()).name(), all[3].name());
  EXPECT_THAT(error_of([&] { ops::find_configuration(device, "gemm()"); }), HasSubstr("has no configuration 'gemm()'"));
  EXPECT_THAT(error_of([&] { ops::catalogue(device, "gem"); }), HasSubstr("did you mean 'gemm'?"));
}

TEST_F(Catalogue, AnEntrySaysWhyNotAndWritesNothing) {
  const Configuration entry = ops::catalogue(device, "gemm", ones(20)).front();
  EXPECT_THAT(entry.why_not(ones(20, 24, 1)),
              HasSubstr("'a' must have an address and forward strides that are multiples of 16"));
  ops::Arguments other = ones(20);
  other.operands[1].members[0] = other.operands[1].members[0].reinterpreted(bf16);
  EXPECT_THAT(entry.why_not(other), HasSubstr("'b' must be f16 of rank 2, but is bf16"));
  other.operands.erase(other.operands.begin() + 1);
  EXPECT_THAT(entry.why_not(other), HasSubstr("'b' must be given"));
  other = ones(20);
  other.keywords.set({"alpha", 2});
  EXPECT_THAT(entry.why_not(other), HasSubstr("need a kernel with scales=true"));
  EXPECT_EQ(error_of([&] { entry.run(other); }), entry.why_not(other));
  EXPECT_THAT(result(), ::testing::Each(-1));

  // The operator's own function is held to the entry too.
  const std::vector<ops::Operand> x = ones(20, 24, 1).operands;
  const auto direct = [&](const ops::CallOptions& call) {
    return error_of([&] { ops::gemm(x[0].members[0], x[1].members[0], x[2].members[0], {.call = call}); });
  };
  EXPECT_THAT(direct({.configuration = &entry}), HasSubstr("'a' of gemm must have an address"));
  EXPECT_THAT(direct({.params = Params{}, .configuration = &entry}), HasSubstr("cannot have params"));
  EXPECT_THAT(direct({.device = Device::reference(), .configuration = &entry}), HasSubstr("it is for the emulator"));
}

TEST_F(Catalogue, AnEntryIsOneKernelForAnySizeAndBetterAlignment) {
  const Configuration entry = ops::catalogue(device, "gemm", ones(20, 24, 1)).front();
  const std::vector<Compiled> compiled = entry.compile();
  ASSERT_EQ(compiled.size(), 1);
  for (const auto& [m, k, shift] : {std::array{1, 24, 0}, {70, 5, 1}, {200, 40, 4}}) {
    const ops::Arguments arguments = ones(m, k, shift);
    ops::Plan plan;
    entry.run(arguments, {.action = ops::Action::inspect, .plan = &plan});
    EXPECT_EQ(plan.kernels.at(0).source(), compiled[0].source());
    entry.run(arguments);
    EXPECT_THAT(result(), ::testing::Each(k));
  }
}

TEST_F(Catalogue, CallsByNameAreChecked) {
  const auto complaint = [&](const ops::Arguments& arguments) {
    return error_of([&] { ops::call("gemm", arguments); });
  };
  const TensorView a = ones(4).operands[0].members[0];
  EXPECT_THAT(complaint({{{"a", a}, {"out", a}}}), HasSubstr("'b' of gemm is missing"));
  EXPECT_THAT(complaint({{{"a", a}, {"a", a}}}), HasSubstr("'a' of gemm is given twice"));
  EXPECT_THAT(complaint({{{"biass", a}}}), HasSubstr("did you mean 'bias'?"));
  EXPECT_THAT(complaint({{{"a", std::vector{a}}, {"b", a}, {"out", a}}}), HasSubstr("must be one tensor"));
  EXPECT_THAT(complaint({ones(4).operands, {{"alfa", 2}}}), HasSubstr("no keyword named 'alfa'"));
  EXPECT_THAT(complaint({ones(4).operands, {{"alpha", "x"}}}), HasSubstr("'alpha' must be a number"));
}

TEST_F(Catalogue, ThreadsMayCallAtOnce) {
  std::vector<ops::Arguments> calls;
  for (int i = 0; i < 8; ++i) calls.push_back(ones(3 + 5 * i, 8 + 8 * i));
  {
    std::vector<std::jthread> threads;
    for (const ops::Arguments& arguments : calls) {
      threads.emplace_back([&] { ops::call("gemm", arguments, {.device = Device::reference({.seed = 77})}); });
    }
  }
  for (int i = 0; i < 8; ++i)
    EXPECT_THAT(device.read_values(calls[i].operands[2].members[0]), ::testing::Each(8 + 8 * i));
}

TEST_F(Catalogue, LaterCallsUseTheTunersWinner) {
  const runtime::TemporaryFolder folder;
  const ScopedVariable records("KILN_TUNING_FILE", (folder.path() / "tuning.json").string());
  const Device reference = Device::reference({.sm_count = 7});
  const auto depth_for = [&](std::int64_t m, const std::optional<Params>& params = {}) {
    ops::Plan plan;
    ops::call("gemm", ones(m), {.device = reference, .params = params, .action = ops::Action::check, .plan = &plan});
    return plan.params.get("block_k", 0);
  };
  const int usual = depth_for(23);
  ops::Arguments arguments = ones(23);
  arguments.keywords.set({"beta", 1});
  const TuneResult tuned =
      ops::tune(reference, "gemm", arguments, {{{"block_k", 48}}, {{"block_k", 80}}, {{"threads", 33}}});
  EXPECT_THAT(result(), ::testing::Each(23)) << "as one call leaves it";
  EXPECT_EQ(tuned.trials[2].outcome, Trial::Outcome::refused);
  EXPECT_THAT(depth_for(23), AllOf(tuned.best.params.get("block_k", 0), ::testing::AnyOf(48, 80)));
  EXPECT_EQ(depth_for(24), usual);
  EXPECT_EQ(depth_for(23, Params{}), usual);
  EXPECT_GT(ops::tune(reference, "gemm", ones(25), {}, {.store = false}).trials.size(), 5);
}

}  // namespace
}  // namespace kiln::testing_host

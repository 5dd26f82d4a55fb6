// The tuner's file.
#include <fstream>
#include <thread>

#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

// As version 1 was first written. Every later Kiln must open it.
constexpr const char* version_1 = R"({
  "format": "kiln-tuning",
  "records": [
    {
      "arch": "sm_90a",
      "gpu": "emulator",
      "kernel": "matmul",
      "microseconds": 12.5,
      "params": {"block_m": "64", "in": "bf16"},
      "shape": "f16[3x8] f16[8x3:0] 7"
    }
  ],
  "version": 1
})";

class TuningRecords : public ::testing::Test {
 protected:
  runtime::TemporaryFolder folder_;
  std::filesystem::path file_ = folder_.path() / "tuning.json";
};

TEST_F(TuningRecords, VersionOneIsFoundByKernelShapeAndDevice) {
  std::ofstream(file_) << version_1;
  const ScopedVariable chosen("KILN_TUNING_FILE", file_.string());
  store_tuning_record(default_tuning_file(), {"other", "", "emulator", "sm_90a", {{"x", 1}}, 1});

  const Device device = Device::emulator({.arch = "sm_90a"});
  const Array a = device.array(f16, {3, 8});
  const Params found = tuned_params(device, "matmul", {a, a.transposed(), 7, 0.5}).value_or(Params());
  EXPECT_EQ(found.get("block_m", 0), 64);
  EXPECT_EQ(found.get("in", f16), bf16);
  EXPECT_FALSE(tuned_params(device, "matmul", {a, a, 7}));
  EXPECT_FALSE(tuned_params(device, "gemm", {a, a.transposed(), 7}));
  EXPECT_FALSE(tuned_params(Device::emulator({.arch = "sm_80"}), "matmul", {a, a.transposed(), 7}));
}

TEST_F(TuningRecords, WritersLoseNothingAndReplaceTheirOwn) {
  {
    std::vector<std::jthread> writers;
    writers.reserve(8);
    for (int i = 0; i < 8; ++i) {
      writers.emplace_back([&, i] {
        for (const double time : {2.0, 1.0})
          store_tuning_record(file_, {"k\"" + std::to_string(i), "s", "g", "a", {}, time});
      });
    }
  }
  const std::vector<TuningRecord> records = read_tuning_records(file_);
  EXPECT_EQ(records.size(), 8);
  for (const TuningRecord& record : records) EXPECT_EQ(record.microseconds, 1);
}

TEST_F(TuningRecords, AnEmptyFileIsFilledAndKeepsItsMode) {
  using std::filesystem::perms;
  std::ofstream(file_) << "\n";
  std::filesystem::permissions(file_, perms::owner_read | perms::owner_write | perms::group_write);
  store_tuning_record(file_, {"k", "s", "g", "a", {}, 1});
  EXPECT_EQ(read_tuning_records(file_).size(), 1);
  EXPECT_EQ(std::filesystem::status(file_).permissions(), perms::owner_read | perms::owner_write | perms::group_write);
}

TEST_F(TuningRecords, AKernelAndAnOperatorOfOneNameKeepTheirOwn) {
  using enum TuningRecord::Owner;
  for (const auto owner : {kernel, op, kernel}) store_tuning_record(file_, {"gemm", "s", "g", "a", {}, 1, owner});
  EXPECT_THAT(read_tuning_records(file_),
              ElementsAre(::testing::Field(&TuningRecord::owner, op), ::testing::Field(&TuningRecord::owner, kernel)));
}

TEST_F(TuningRecords, AnUnusableFileIsLeftAsItIs) {
  const std::vector<std::pair<std::string, const char*>> cases = {
      {std::string(version_1).substr(0, 90), "parse error"},
      {R"({"format": "kiln-tuning", "version": 2})", "its version is 2"},
      {R"({"format": "other"})", "some other JSON file"},
      {R"({"format": "kiln-tuning", "version": 1, "records": [{}]})", "'kernel' not found"},
      {std::string(100000, '['), "nests too deeply"}};
  for (const auto& [text, message] : cases) {
    std::ofstream(file_) << text;
    EXPECT_THAT(error_of([&] { store_tuning_record(file_, {}); }), AllOf(HasSubstr("tuning.json"), HasSubstr(message)));
    EXPECT_EQ(runtime::read_file(file_), text);
  }
}

}  // namespace
}  // namespace kiln::testing_host

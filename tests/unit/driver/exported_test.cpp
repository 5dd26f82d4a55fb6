// Libraries that kilnc writes for operators and tuned kernels, against what the runtime asks of the mock driver.
#include <dlfcn.h>
#include <kiln/ops.h>

#include <sstream>

#include "compiler/jit/compilation.h"
#include "runtime/launch/rules.h"
#include "runtime/support/installation.h"
#include "tests/unit/driver/launches.h"

namespace kiln::testing_host {
namespace {

using Size = std::int64_t;

// Nothing is read through these addresses.
void* place(int number) { return runtime::as_pointer((number + 1ULL) << 44); }
TensorView at(int number, DType type, const Sizes& extents) { return {place(number), type, extents}; }
void* const workspace = place(15);

class Exported : public MockDriver {
 protected:
  // Runs kilnc, with @ for this test's folder.
  std::string kilnc(const std::string& line) const {
    std::vector<std::string> command = {runtime::library_path().parent_path() / "../bin/kilnc"};
    std::istringstream words(line);
    for (std::string word; words >> word;) command.push_back(word[0] == '@' ? file(word.substr(1)) : word);
    return runtime::run_process(command).output;
  }
  std::string file(const std::string& name) const { return folder_.path() / name; }

  void load(const std::string& line) {
    ASSERT_EQ(kilnc(line + " --emit lib --name made -o @"), "");
    handle_ = load_library("made", runtime::read_file(file("made.h")).value(),
                           runtime::read_file(file("made.c")).value(), true);
  }
  template <class Result = int, class... Types>
  Result call(const std::string& function, Types... arguments) const {
    return reinterpret_cast<Result (*)(Types...)>(::dlsym(handle_, function.c_str()))(arguments...);
  }
  template <class... Types>
  std::string launch(Types... arguments) const {
    return call<const char*>("made_error_text", call("made_launch", arguments..., workspace, SIZE_MAX, stream_));
  }

  // That the library makes the launches of `direct`, with the same parameters.
  template <class... Types>
  void expect_same(const std::function<void(const ops::CallOptions&)>& direct, Types... arguments) const {
    ops::Plan plan;
    direct({.action = ops::Action::inspect, .plan = &plan});
    std::vector<const runtime::Program*> programs;
    for (const Compiled& kernel : plan.kernels) programs.push_back(&kernel.compilation().program());
    const auto want = record_all(programs, [&] { direct({stream_, workspace, plan.workspace_bytes}); });
    EXPECT_TRUE(want == record_all(programs, [&] { EXPECT_EQ(launch(arguments...), "success"); }))
        << plan.shape << " with " << want.size() << " launches";
  }

  runtime::TemporaryFolder folder_;
  void* handle_ = nullptr;
};

TEST_F(Exported, AProductChoosesByItsRowsAsTheRuntimeDoes) {
  std::ofstream(file("hooks.cpp")) << R"(#include <kiln/ops.h>
    using namespace kiln;
    Value add(Value x, ops::Row i, ops::Column j, Tensor other) { return x + other(i, j); }
    KILN_EXPORT_HOOK(add);)";
  load(
      "op gemm a=f16:Mx2048@2056x1 b=f16:128x2048.T out=f16:Mx128 alpha=0.5 --hooks @hooks.cpp epilogue=add "
      "epilogue.0=f32:Mx128 M=600 --sm-count 6");
  const ops::Hook add = ops::Hook::load(file("hooks.cpp"), "add");
  for (Size m = 0; m <= 600; ++m) {
    const auto direct = [&](const ops::CallOptions& call) {
      ops::gemm(TensorView(place(0), f16, {m, 2048}, {2056, 1}), at(1, f16, {128, 2048}).transposed(),
                at(3, f16, {m, 128}), {.alpha = 0.5, .epilogue = add(at(2, f32, {m, 128})), .call = call});
    };
    expect_same(direct, m, place(0), place(1), place(2), place(3));
    ops::Plan plan;
    direct({.action = ops::Action::check, .plan = &plan});
    std::size_t bytes = 1;
    EXPECT_EQ(std::pair(call("made_workspace_bytes", m, &bytes), plan.workspace_bytes), std::pair(0, bytes));
  }

  const int launches = mock::state().launches;
  void* const odd = static_cast<char*>(place(1)) + 2;
  EXPECT_THAT(launch(Size{601}, place(0), place(1), place(2), place(3)), HasSubstr("above its limit"));
  EXPECT_THAT(launch(Size{-1}, place(0), place(1), place(2), place(3)), HasSubstr("negative"));
  EXPECT_EQ(launch(Size{5}, place(0), odd, place(2), place(3)), "argument 'b' is not aligned to 16 bytes");
  EXPECT_THAT(launch(Size{5}, place(0), place(1), nullptr, place(3)), HasSubstr("'epilogue_0' is null"));
  EXPECT_THAT(launch(Size{5}, place(0), place(1), place(2), place(0)), HasSubstr("'out' overlaps"));
  on_other_context(1,
                   [&] { EXPECT_THAT(launch(Size{5}, place(0), place(1), place(2), place(3)), HasSubstr("no code")); });
  EXPECT_EQ(mock::state().launches, launches);
  on_other_context(2, [&] { EXPECT_EQ(launch(Size{5}, place(0), place(1), place(2), place(3)), "success"); });
}

TEST_F(Exported, AProductOfManyRowsStillChoosesAsTheRuntimeDoes) {
  load("op gemm a=f16:Mx14336 b=f16:256x14336.T out=f16:Mx256 --sm-count 6");
  for (Size m = 65536; m > 0; m -= 997) {
    const auto direct = [&](const ops::CallOptions& call) {
      ops::gemm(at(0, f16, {m, 14336}), at(1, f16, {256, 14336}).transposed(), at(2, f16, {m, 256}), {.call = call});
    };
    expect_same(direct, m, place(0), place(1), place(2));
  }
}

TEST_F(Exported, LongRowsKeepTheirTemporariesAndMayBeInPlace) {
  load("op softmax x=f32:Mx20000 out=x --sm-count 6 --arch sm_80,sm_90a");
  for (const Size m : {1, 2, 3, 4, 5, 65536, 65537, 99999}) {
    const TensorView x = at(0, f32, {m, 20000});
    expect_same([&](const ops::CallOptions& call) { ops::softmax(x, x, {call}); }, m, place(0));
  }
  const int launches = mock::state().launches;
  EXPECT_GT(call("made_launch", Size{1}, place(0), workspace, std::size_t{8}, stream_), 0);
  EXPECT_EQ(call("made_launch", Size{1}, place(0), nullptr, std::size_t{0}, stream_), 0);
  EXPECT_EQ(mock::state().launches, launches + 2);
}

TEST_F(Exported, ADepthMayBeOpenThoughItChangesTheRowsAlignment) {
  load("op gemm a=f16:64xK b=f16:64xK.T out=f16:64x64 --sm-count 6");
  const auto product = [&](Size k, const ops::CallOptions& call) {
    const auto rows = [&](int number) { return TensorView(place(number), f16, {64, k}, {k, 1}); };
    ops::gemm(rows(0), rows(1).transposed(), at(2, f16, {64, 64}), {.call = call});
  };
  // The library and the runtime each point an empty tensor at zeros of their own. All else is the same.
  ops::Plan empty;
  product(0, {.action = ops::Action::inspect, .plan = &empty});
  const runtime::Program& program = empty.kernels.at(0).compilation().program();
  Recorded want = record(program, [&] { product(0, {stream_, workspace, empty.workspace_bytes}); });
  const Recorded got = record(program, [&] { EXPECT_EQ(launch(Size{0}, place(0), place(1), place(2)), "success"); });
  for (std::size_t number = 0; const runtime::Parameter& parameter : program.parameters) {
    using enum runtime::Parameter::Kind;
    const int argument = parameter.kind == tensor_map ? program.tensor_maps[parameter.index].argument : parameter.index;
    if ((parameter.kind == tensor_map || parameter.kind == pointer) &&
        program.signature.arguments[argument].kind == runtime::Argument::Kind::input)
      want.parameters[number] = got.parameters[number];
    ++number;
  }
  EXPECT_TRUE(want == got);

  for (Size k = 1; k <= 65536; k += 1 + k / 50)
    expect_same([&](const ops::CallOptions& call) { product(k, call); }, k, place(0), place(1), place(2));
  for (Size remainder = 1; remainder <= 8; ++remainder) {
    ops::Plan last;
    product(65528 + remainder, {.action = ops::Action::check, .plan = &last});
    const auto direct = [&](ops::CallOptions call) {
      call.params = last.params;
      product(1000000 + remainder, call);
    };
    expect_same(direct, 1000000 + remainder, place(0), place(1), place(2));
  }
}

TEST_F(Exported, RowsMayBeOfAnyNumberAndLength) {
  load("op softmax x=f32:MxN out=x M=800 N=900 --sm-count 6");
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const Size m = random() % 801, n = random() % 901;
    const TensorView x = at(0, f32, {m, n});
    expect_same([&](const ops::CallOptions& call) { ops::softmax(x, x, {call}); }, m, n, place(0));
  }
  EXPECT_THAT(launch(Size{1}, Size{901}, place(0)), HasSubstr("above its limit"));
  EXPECT_THAT(launch(Size{801}, Size{3}, place(0)), HasSubstr("above its limit"));
}

TEST_F(Exported, AttentionTakesSeveralSizes) {
  load(
      "op paged_attention q=f16:Bx4x64 k=f16:Px16x1x64 v=k:Px16x1x32 out=f16:Bx4x32 pages=i32:BxW kv_lengths=i32:B "
      "B=7 P=100000 W=40 --sm-count 6");
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Size b = random() % 8, p = 1 + random() % 100000, w = 1 + random() % 40;
    const TensorView cache = at(1, f16, {p, 16, 1, 64});
    const auto direct = [&](const ops::CallOptions& call) {
      ops::paged_attention(at(0, f16, {b, 4, 64}), cache, cache.sliced(3, 0, 32), at(4, f16, {b, 4, 32}),
                           at(2, i32, {b, w}), at(3, i32, {b}), {.call = call});
    };
    expect_same(direct, b, p, w, place(0), place(1), place(2), place(3), place(4));
  }
}

constexpr const char* fills = R"(#include <kiln/language.h>
  using namespace kiln;
  Kernel make(const char* name, const Params& p) {
    const int threads = p.get("threads", 32), value = p.get("value", 1);
    const DType type = p.get("type", f32);
    return kernel(name, [&] {
      Value n = dim("N");
      Tensor y = output("Y", type, {n});
      auto [block] = grid({ceil_div(n, threads)}, threads);
      for (Value i : parallel(threads)) y(block * threads + i) = value;
    });
  }
  Kernel fill(const Params& p) { return make("fill", p); }
  Kernel other(const Params& p) { return make("other", p); }
  KILN_EXPORT(fill);
  KILN_EXPORT(other);)";

template <class Action>
unsigned threads_of(const Action& action) {
  unsigned threads = 0;
  mock::state().on_launch = [&](const mock::Launch& launch) { threads = launch.threads; };
  action();
  mock::state().on_launch = nullptr;
  return threads;
}

TEST_F(Exported, AKernelTakesTheSmallestRecordThatCoversACall) {
  std::ofstream(file("fills.cpp")) << fills;
  const auto store = [&](const char* shape, const Params& params, const char* gpu = "Mock") {
    store_tuning_record(file("tuned.json"), {"fill", shape, gpu, "sm_90a", params, 1, TuningRecord::Owner::kernel});
  };
  store("f32[5000] */", {{"threads", 256}});
  store("f32[100]", {{"threads", 64}, {"value", 7}});
  store("f32[1000]", {{"threads", 128}});
  store("f16[500]", {{"threads", 512}, {"type", f16}});
  store("f32[500]", {{"threads", 512}, {"value", 8}});
  store("f32[50]", {{"threads", 512}}, "Another");
  const std::string line = "@fills.cpp --kernel fill -D value=7 --arch sm_80,sm_90a --records @tuned.json";
  EXPECT_THAT(kilnc(line + " --emit lib -o @"), HasSubstr("name one with --tuned-on"));
  EXPECT_THAT(kilnc(line + " --emit lib -o @ --tuned-on Another -D threads=32"),
              HasSubstr("no tuning record is for fill"));
  load(line + " --tuned-on Mock");
  const auto threads = [&](Size n) { return threads_of([&] { EXPECT_EQ(launch(n, place(0), nullptr), "success"); }); };
  EXPECT_THAT((std::vector{threads(1), threads(100), threads(101), threads(1000), threads(1001), threads(1 << 20)}),
              ElementsAre(64, 64, 128, 128, 256, 256));
  on_other_context(1, [&] { EXPECT_EQ(threads(1000), 32); });
}

TEST_F(Exported, AnOperatorTakesItsRecords) {
  store_tuning_record(file("tuned.json"), {"softmax", "f32[3x64] f32[3x64]", "Mock 90", "sm_90a", {{"threads", 256}}});
  load("op softmax x=f32:Mx64 out=f32:Mx64 M=9 --records @tuned.json");
  for (const Size m : {2, 3, 4}) EXPECT_EQ(threads_of([&] { launch(m, place(0), place(1)); }), m == 3 ? 256 : 128);
}

TEST_F(Exported, LibrariesShareOneLauncher) {
  std::ofstream(file("fills.cpp")) << fills;
  const std::string how = " --emit lib --shared-launcher --arch sm_80 -o @";
  ASSERT_EQ(kilnc("@fills.cpp --kernel fill,other -D threads=64 --name both" + how), "");
  ASSERT_EQ(kilnc("op softmax x=f32:Mx64 out=f32:Mx64 M=9" + how), "");
  ASSERT_EQ(kilnc("--emit launcher -o @"), "");
  EXPECT_EQ(runtime::read_file(file("both.c")).value().find("cuLaunchKernelEx"), std::string::npos);
  // One file is C++, and the launcher is there twice.
  const runtime::ProcessResult built = runtime::run_process(
      {"cc", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC", "-o", file("all.so"), file("both.c"),
       file("kiln_launcher.c"), "-xc++", file("softmax.c"), file("kiln_launcher.c"), "-fno-exceptions"});
  ASSERT_TRUE(built.succeeded) << built.output;
  handle_ = ::dlopen(file("all.so").c_str(), RTLD_NOW);
  const auto run = [&](const char* function, void* second) {
    return threads_of(
        [&] { EXPECT_EQ(call(function, Size{5}, place(0), second, nullptr, std::size_t{0}, stream_), 0); });
  };
  EXPECT_THAT((std::vector{run("fill_launch", nullptr), run("other_launch", nullptr), run("softmax_launch", place(1))}),
              ElementsAre(64, 64, 128));
}

}  // namespace
}  // namespace kiln::testing_host

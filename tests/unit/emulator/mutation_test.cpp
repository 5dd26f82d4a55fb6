// Deletes each barrier, wait and fence of the compiled GEMM and attention kernels in turn. The emulator must report
// every one, whenever asynchronous work ends, unless `excuse` says why the kernel is right without it.
#include <numeric>
#include <regex>

#include "compiler/jit/compilation.h"
#include "compiler/pipeline.h"
#include "runtime/support/tokens.h"
#include "tests/accept/programs/attention.cpp"  // NOLINT(bugprone-suspicious-include)
#include "tests/accept/programs/matmul.cpp"     // NOLINT(bugprone-suspicious-include)
#include "tests/unit/emulator/hand_kernel.h"

// A launch that ends in a finding abandons its fibers, and AddressSanitizer never frees the frames that it keeps for
// them. NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_stack_use_after_return=0"; }

namespace kiln::test {
namespace {

struct Site {
  std::string name, statement;
  std::string comment;  // the last one before it, which names the author's statement
  int line = 0;
};

bool orders(std::string_view name) {
  constexpr std::array starts = {"sync_",   "wait_",       "fence_",       "arrive",
                                 "commit_", "wgmma_fence", "wgmma_commit", "wgmma_wait"};
  return compiler::is_reserved_name(name) &&
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

// A call of a ring's member that starts `code`: its name, and what is left of it without its barrier.
std::optional<std::pair<std::string, std::string>> ring_step(const std::string& code) {
  static const std::regex call(R"((\w+)\.(acquire|wait|release|wait_until_empty)\()");
  std::smatch match;
  if (!std::regex_search(code, match, call, std::regex_constants::match_continuous)) return {};
  const char* cursor = match[2] == "wait" ? "reading" : match[2] == "release" ? "freeing" : "filling";
  return std::pair(match.str(2), fmt::format("{}.{}.advance()", match.str(1), cursor));
}

// Why the kernel stays right without the site of that number, or nothing.
std::string_view excuse(const std::vector<Site>& sites, int number, const runtime::Program& program) {
  const Site& site = sites[number];
  const auto name_at = [&](int at) { return at >= 0 && at < std::ssize(sites) ? sites[at].name : ""; };
  const std::string previous = name_at(number - 1), next = name_at(number + 1);

  if (site.name == "wgmma_fence") {
    int earlier = number - 1;
    while (earlier >= 0 && name_at(earlier) != "wgmma_fence" && name_at(earlier) != "wgmma_wait") --earlier;
    if (name_at(earlier) == "wgmma_fence") return "the batch before has fenced these registers too; each batch has one";
  }
  if (site.name == "wait_until_empty" && next == site.name) {
    return "the other block frees the next ring's last slot after this one's";
  }
  if (site.name == "sync_threads" && site.statement.starts_with("sync_threads(2,")) {
    return "it only takes up the last pass of the turn, so that no barrier is left half arrived at";
  }
  if (site.name.ends_with("_copies") && site.comment.ends_with(" to q")) {
    return "the first trip's wait covers this copy too, but the compiler does not know that there is a trip";
  }
  if (site.name == "sync_block" && next == site.name && site.comment.starts_with("// attention.cpp:56:")) {
    return "O is staged where q was, and each thread happens to overwrite just the elements that it read";
  }

  if (!program.persistent && (site.name == "release" || site.name == "wait_for_staging") && program.cluster > 1)
    return "it frees a buffer for the block's next tile, and this block has only one";
  if (site.name == "sync_warp" && next == "sync_cluster_memory") return "it only keeps the producer's lanes together";

  // The rest belong to producers that cannot use TMA.
  if (site.name == "fence_barrier_init" && program.source.find("tma_load") == std::string::npos) {
    return "only TMA needs it, and it runs once";
  }
  if (site.name == "sync_warp" && previous == "arrive_after_copies") {
    return "it publishes a ring's plain stores, and this ring has only cp.async";
  }
  if (program.persistent && (site.name == "commit_copies" || site.name == "wait_copies")) {
    return "the consumer has waited for these copies; this keeps the threads that began them alive until then";
  }
  if (site.name == "fence_async_shared" && next == site.name)
    return "the fence of the ring's next tile covers this one";
  return {};
}

// A program in which each such call asks first whether it is the deleted one, so that one build serves for all.
class Mutants {
 public:
  Mutants(runtime::Program program, const Buffers& buffers, const Schedule& schedule)
      : emulation_(with_switches(std::move(program)), buffers, schedule) {}

  const std::vector<Site>& sites() const { return sites_; }

  // The findings without `site`, one for each way of completion; -1 deletes nothing.
  std::vector<std::string> findings_without(int site) {
    deleted_ = site;
    std::vector<std::string> findings;
    for (const runtime::EmulatorOptions& options : all_completions()) findings.push_back(emulation_.finding(options));
    return findings;
  }

 private:
  runtime::Program with_switches(runtime::Program program) {
    const std::string source = std::exchange(program.source, {});
    const auto text_at = [&](std::size_t at, char end) { return source.substr(at, source.find(end, at) - at); };
    std::size_t copied = 0;
    std::string_view rest = std::string_view(source).substr(source.find("extern \"C\" __global__"));
    for (std::string_view token = runtime::take_token(rest); !token.empty(); token = runtime::take_token(rest)) {
      const std::size_t at = token.data() - source.data();
      const auto step = ring_step(text_at(at, ';'));
      if (!step && !orders(token)) continue;
      program.source += source.substr(copied, at - copied);
      program.source += fmt::format("*(const int*){} == {} ? {} : ", fmt::ptr(&deleted_), sites_.size(),
                                    step ? step->second : "void()");
      copied = at;
      sites_.push_back({step ? step->first : std::string(token), text_at(at, ';'),
                        text_at(source.rfind("// ", at), '\n'),
                        1 + static_cast<int>(std::ranges::count(program.source, '\n'))});
    }
    program.source += source.substr(copied);
    return program;
  }

  int deleted_ = -1;
  std::vector<Site> sites_;
  Emulation emulation_;
};

// The sizes make each ring and staging buffer wrap, and each persistent block take several tiles.
class Deletions : public testing::TestWithParam<std::string> {
 protected:
  // A deletion that these buffers do not expose gets a second run, after `reshape`.
  static void expect_each_reported(const Kernel& kernel, const Buffers& buffers, const runtime::Variant& variant = {},
                                   const std::function<void()>& reshape = {}, const Schedule& wanted = {}) {
    const Schedule schedule = jit::schedule_for(GetParam(), {.schedule = wanted});
    const runtime::Program program =
        compiler::build_program(kernel.mlir(), {.arch = GetParam(), .variant = variant, .schedule = schedule});
    Mutants mutants(program, buffers, schedule);
    const std::vector<Site>& sites = mutants.sites();
    ASSERT_GE(sites.size(), 1);
    std::vector<int> survivors(sites.size());
    std::iota(survivors.begin(), survivors.end(), 0);
    const auto run = [&] {
      ASSERT_THAT(mutants.findings_without(-1), testing::Each(""));
      std::erase_if(survivors, [&](int site) { return std::ranges::count(mutants.findings_without(site), "") == 0; });
    };
    run();
    if (reshape) {
      reshape();
      run();
    }
    fmt::print("{} of {} deletions are reported\n", sites.size() - survivors.size(), sites.size());
    for (const int number : survivors) {
      const Site& site = sites[number];
      const std::string_view reason = excuse(sites, number, program);
      fmt::print("  not {}: {}\n", site.statement, reason);
      EXPECT_NE(reason, "") << "nothing is reported without " << site.statement << " at CUDA line " << site.line
                            << ", under " << site.comment;
    }
  }

  // Rows of A and B are `alignment` bytes longer than a multiple of 16.
  static void check_matmul(const Params& params, int alignment = 16) {
    const int size = 248, depth = 160 + alignment / 2;
    Buffer a("A", f16, {size, depth}), b("B", f16, {size, depth}), c("C", f32, {size, size});
    const runtime::TensorFacts operand{1, alignment, alignment == 16};
    expect_each_reported(matmul(params), {&a, &b, &c}, {{operand, operand}});
  }

  static void check_schedule(const char* words, int size, int block_n = 128) {
    const int depth = 264;
    Buffer a("A", f16, {size, depth}), b("B", f16, {2 * size, depth}), c("C", f32, {size, 2 * size});
    const Schedule schedule = Schedule::parse(words);
    expect_each_reported(matmul({{"block_m", 64}, {"block_n", block_n}, {"block_k", 32}}), {&a, &b, &c},
                         {.split = schedule.splits > 1}, {}, schedule);
  }

  static void check_attention(const Params& params) {
    const std::vector<std::int64_t> shape = {1, 3, 200, 32};
    Buffer q("Q", f16, shape), k("K", f16, shape), v("V", f16, shape), o("O", f16, shape);
    // With one trip for each tile, the rings of k and v no longer keep the producer off q.
    expect_each_reported(attention(params), {&q, &k, &v, &o}, {}, [&] {
      for (Buffer* buffer : {&q, &k, &v, &o}) *buffer = Buffer(buffer->name, f16, {1, 9, 24, 32});
    });
  }
};

INSTANTIATE_TEST_SUITE_P(, Deletions, testing::Values("sm_75", "sm_80", "sm_90a"),
                         [](const auto& arch) { return arch.param; });

TEST_P(Deletions, FromMatmul) { check_matmul({{"block_m", 64}, {"block_k", 32}, {"stages", 3}}); }

TEST_P(Deletions, FromMatmulOfTwoWarpgroups) { check_matmul({{"block_k", 32}, {"threads", 256}}); }

TEST_P(Deletions, FromMatmulOfRowsAlignedToWords) { check_matmul({{"block_k", 32}}, 4); }

TEST_P(Deletions, FromMatmulOfUnalignedRows) { check_matmul({{"block_k", 32}}, 2); }

// A warpgroup stores each piece together, and some of them during its next tile.
TEST_P(Deletions, FromAMatmulIntoColumns) {
  Buffer a("A", f16, {376, 72}), b("B", f16, {392, 72}), c("C", f16, {392, 376});
  c.extents = {376, 392};
  c.strides = {1, 376};
  const runtime::TensorFacts rows{1, 16, true}, columns{0, 16, true};
  expect_each_reported(matmul({{"block_n", 200}, {"block_k", 32}, {"threads", 256}, {"out", f16}}), {&a, &b, &c},
                       {{rows, rows, columns}});
}

TEST_P(Deletions, FromASplitMatmul) { check_schedule("splits=3", 184); }

TEST_P(Deletions, FromAMatmulThatMergesInACluster) { check_schedule("splits=2 merge_in_cluster", 120); }

TEST_P(Deletions, FromAMatmulThatSendsItsParts) { check_schedule("splits=4 merge_in_cluster", 56, 24); }

TEST_P(Deletions, FromAMatmulInClustersOfFour) { check_schedule("cluster=2x2", 184); }

// With one trip for each tile, the producer could draw several tickets ahead.
TEST_P(Deletions, FromAMatmulThatDrawsTickets) {
  Buffer a("A", f16, {376, 136}), b("B", f16, {376, 136}), c("C", f32, {376, 376});
  const auto shorten = [&] { a = Buffer("A", f16, {376, 32}), b = Buffer("B", f16, {376, 32}); };
  expect_each_reported(matmul({{"block_m", 64}, {"block_k", 32}}), {&a, &b, &c}, {}, shorten,
                       {.dispatch = Schedule::Dispatch::by_ticket});
}

TEST_P(Deletions, FromCausalAttention) { check_attention({{"head_dim", 32}, {"block_n", 32}, {"causal", true}}); }

TEST_P(Deletions, FromAttentionOfTwoWarpgroups) {
  check_attention({{"head_dim", 32}, {"block_m", 128}, {"block_n", 32}, {"threads", 256}});
}

TEST_P(Deletions, FromAttentionOfThreeWarpgroups) {
  check_attention({{"head_dim", 32}, {"block_m", 192}, {"block_n", 32}, {"threads", 384}});
}

}  // namespace
}  // namespace kiln::test

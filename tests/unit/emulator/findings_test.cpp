// Each finding, with its message and lines, whenever asynchronous work ends. Most kernels here are right as written,
// and wrong without the statement between two @ signs.
#include "runtime/support/host_memory.h"
#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// Kernels get `g`, 8 rows of 60 i32 in rows of 64; `in`, an input; and on sm_90a `map0`, with boxes of 8 by 4 on `g`.
class Findings : public testing::Test {
 protected:
  Findings() { in_.kind = runtime::Argument::Kind::input; }

  void use_hopper(int threads = 128, int cluster = 1) {
    kernel_.arch = "sm_90a";
    kernel_.threads = threads;
    kernel_.blocks = kernel_.cluster = cluster;
    kernel_.maps = {map_of(0, 4, {60, 8}, {256}, {4, 8})};
    kernel_.calls = {{"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16", true, false, true, 64, 8, 16}};
  }

  std::vector<std::string> findings(const std::string& body) {
    kernel_.body = body;
    Emulation emulation(kernel_, {&g_, &in_});
    std::vector<std::string> all;
    for (runtime::EmulatorOptions options : all_completions()) {
      options.stall_seconds = stall_seconds_;
      all.push_back(emulation.finding(options));
    }
    return all;
  }

  void expect_clean(const std::string& body) { EXPECT_THAT(findings(body), testing::Each("")); }

  void expect(const std::string& body, int line, const std::string& message, const std::string& note = {}) {
    for (const std::string& finding : findings(body)) {
      EXPECT_THAT(finding, StartsWith(fmt::format("test.cpp:{}: error: {}", line, message)));
      EXPECT_THAT(finding, HasSubstr(note));
    }
  }

  // Checks the kernel with the marked statement, and returns it without.
  std::string needs(std::string body) {
    const std::size_t first = body.find('@'), last = body.rfind('@');
    std::string whole = body;
    std::erase(whole, '@');
    expect_clean(whole);
    return body.erase(first, last - first + 1);
  }

  Buffer g_{"g", i32, {8, 60}, {64, 1}}, in_{"in", i32, {256}};
  HandKernel kernel_{.threads = 64, .shared_bytes = 2048};
  double stall_seconds_ = 30;
};

TEST_F(Findings, OutOfBounds) {
  expect("store_global(g, t, 1);", 1, "out of bounds: a write of 4 bytes lies outside 'g'",
         "60 elements from the start of 'g', which has shape [8, 60] and strides [64, 1]");
  expect("load_global<4>(in, 4 * t - 4);", 1, "out of bounds: a read of 16 bytes lies outside 'in'", "-4 elements");
  expect("store_shared(32 * t + 32, t);", 1, "out of bounds: a write of 4 bytes at byte 2048 of 2048", "thread 63");
  expect("Vec<f32, 4> x = {};\nx.set(t, 1);", 2, "out of bounds: register");
  expect(R"(check_range("k.cpp:7: too far", t, 0, 62);)", 1, "too far: 63 is not from 0 to 62");
  expect("load_global(pointer_at<i32>(0), t);", 1, "out of bounds: a read of 4 bytes lies outside the device's memory");
  expect("store_global(in, t, 1);", 1, "a write changes the input 'in'");
}

TEST_F(Findings, LoadedPointersStayInTheirAllocation) {
  const int callers = 0;
  const std::shared_ptr<void> devices = runtime::allocate_on_host(252);
  expect(needs(fmt::format("load_global(pointer_at<i32>({}), 0); load_global(pointer_at<i32>({}), t @/ 2@);",
                           fmt::ptr(&callers), devices.get())),
         1, "out of bounds: a read of 4 bytes lies outside the device's memory", "thread 63");
}

TEST_F(Findings, Misalignment) {
  expect("load_global<4>(in, 2);", 1, "misaligned: a read of 16 bytes in global memory");
  expect("store_shared(8 * t + 4, f64(1));", 1, "misaligned: a write of 8 bytes in shared memory");
  expect("copy_async<16>(16 * t, in, 1, 4);", 1, "misaligned: a cp.async read of 16 bytes in global memory");
}

TEST_F(Findings, UnwrittenSharedMemory) {
  expect("store_shared(8 * t, t);\nload_shared<i32, 2>(8 * t);", 2, "a read of shared memory that nothing has written");
}

TEST_F(Findings, RacesBetweenWarpsAndLanes) {
  expect(needs("store_shared(4 * t, t); sync_block(); load_shared<i32>(4 * (63 - t)); @sync_block();@ store_shared(4 * "
               "t, 0);"),
         1, "race in shared memory");
  expect(needs("store_shared(4 * t, t); sync_block();\nload_shared<i32>(4 * (t | 1)); @sync_warp();@ store_shared(4 * "
               "t, 0);"),
         2, "race in shared memory", "the other access is at test.cpp:2");
}

TEST_F(Findings, RacesInGlobalMemory) {
  expect(needs("if (t == 40) store_global(g, 0, 1); @sync_block();@ load_global(g, 0);"), 1, "race in global memory",
         "the other access is at test.cpp:1");
  expect("store_global(g, t / 2, t);", 1,
         "race in global memory: a write is not ordered after a write by another thread");
  expect(needs("atomic_add(g, 0, 1); @sync_block();@ if (t == 5) load_global(g, 0);"), 1, "race in global memory");
}

TEST_F(Findings, AnArrivalPublishesOnlyWhatItsThreadKnows) {
  expect(needs(R"(
    if (t == 0) init_barrier(1024, 1), store_shared(0, 1);
    sync_block();
    if (t < 32) { load_shared<i32>(0); @sync_warp();@ if (t == 31) arrive(1024); } if (t == 32) wait_barrier(1024, 0), store_shared(0, 2);)"),
         3, "race in shared memory");
}

TEST_F(Findings, AsyncCopiesOwnTheirBytes) {
  expect(
      needs("copy_async<16>(16 * t, in, 4 * t, 16);\ncommit_copies(); @wait_copies<0>();@\nload_shared<i32>(16 * t);"),
      3, "race in shared memory: a read while a cp.async write may still be in flight",
      "the other access is at test.cpp:1");
  expect(needs("copy_async<4>(4 * t, in, t, 4); @commit_copies();@ wait_copies<0>();"), 1,
         "block 0 exits without waiting for a cp.async copy");
  kernel_.arch = "sm_75";
  expect("copy_async<4>(4 * t, in, t, 4);", 1, "sm_75 has no cp.async");
}

TEST_F(Findings, AnArrivalAfterCopiesStandsForAllEarlierOnes) {
  const std::string copies = R"(
    if (t < 2) init_barrier(1024 + 8 * t, 64);
    sync_block();
    for (i32 i = 0; i < 2; ++i) copy_async<4>(256 * i + 4 * t, in, t, 4), arrive_after_copies(1024 + 8 * i);
  )";
  expect(needs(copies + "wait_barrier(1024 @+ 8@, 0); load_shared<i32>(4 * (63 - t)); load_shared<i32>(256 + 4 * t);"),
         4, "race in shared memory: a read while a cp.async write may still be in flight");
}

TEST_F(Findings, TmaLoads) {
  use_hopper();
  const std::string start = "if (t == 0) { init_barrier(1024, 1); fence_barrier_init(); } sync_block();\n";
  const std::string load = "if (t == 0) { arrive_expecting(1024, 128); tma_load(0, map0, 1024, 0, 0); }\n";
  expect(needs(start + load + "sync_block(); @wait_barrier(1024, 0);@ load_shared<i32>(0);"), 3,
         "race in shared memory: a read while a TMA write may still be in flight");
  expect(start + load, 2, "block 0 exits without waiting for a TMA load");
  expect("if (t == 0) init_barrier(1024, 1);\n" + load, 2, "missing proxy fence: TMA uses an mbarrier");
  expect(needs(start + "store_global(g, 3, 1, t == 9); fence_async_shared(); @fence_async();@ sync_block();\n" + load +
               "wait_barrier(1024, 0);"),
         3, "missing proxy fence: a TMA read of global memory follows a write without one");
  expect(start + "tma_load(0, map0, 1024, 1, 0);", 2, "misaligned: a TMA box starts at element 1");
  expect(start + "tma_load(64, map0, 1024, 0, 0);", 2, "misaligned: this TMA box needs shared memory aligned to 128");
  expect(start + "store_shared(1028, 0);", 2, "a write touches an mbarrier");
}

TEST_F(Findings, TmaStores) {
  use_hopper(64);
  const std::string store = "if (t == 0) { tma_store(0, map0, 56, 0); commit_stores(); wait_store_reads<0>(); }\n";
  const std::string missing = "missing proxy fence: a TMA read of shared memory follows a write without one";
  expect(needs("store_shared(4 * t, t); @fence_async_shared();@ sync_block();\n" + store), 2, missing);
  expect(needs("store_shared(4 * t, t); sync_block(); @if (t == 0) fence_async_shared();@\n" + store), 2, missing);
  expect("fence_async_shared(); store_shared(4 * t, t); sync_block();\n" + store, 2, missing);
  const std::string fill = "store_shared(4 * t, t); fence_async_shared(); sync_block();\n";
  expect(needs(fill + store + "@if (t == 0) wait_stores<0>();@ sync_block(); load_global(g, 56);"), 3,
         "race in global memory: a read while a TMA write may still be in flight");
  expect(fill + "if (t == 0) tma_store(0, map0, 0, 0);", 2, "block 0 exits without waiting for a TMA store");
  expect(fill + "if (t == 0) tma_store(0, map0, 0, -1);", 2, "a TMA store with a negative coordinate");

  g_.extents[1] = 59;
  kernel_.maps = {map_of(0, 4, {59, 8}, {256}, {4, 8})};
  expect(fill + store, 2, "out of bounds: a TMA write of 16 bytes lies outside 'g'");
  kernel_.maps = {map_of(0, 4, {59, 8}, {256}, {4, 257})};
  EXPECT_THAT(findings(""), testing::Each(HasSubstr("a tensor map of 'g' cannot be encoded: the sides of its box")));
}

TEST_F(Findings, WgmmaOwnsItsOperands) {
  use_hopper();
  const std::string start =
      "Vec<f32, 4> d = {}; Vec<f16, 8> a = {}; store_shared(2 * t, f16{}); fence_async_shared(); sync_block();\n";
  const std::string issue =
      "wgmma_m64n8k16_f16<0, 0, 0>(d, 0, a, 0, matrix_descriptor(0, 128, 0, 16), true); wgmma_commit();\n";
  const std::string running = start + "wgmma_fence(); " + issue;
  expect(start + issue, 2, "missing wgmma fence");
  expect(running + "wgmma_wait<0>(); wgmma_fence(); d.set(0, 1);\n" + issue, 4, "missing wgmma fence");
  expect(needs(running + "wgmma_wait<1>(); @wgmma_wait<0>();@ store_global(g, 0, i32(d[2]), t == 0);"), 3,
         "the accumulator's registers are used while a wgmma that uses them may still be in flight",
         "is at test.cpp:2");
  expect(running + "d = {}; wgmma_wait<0>();", 3, "the accumulator's registers were written while a wgmma");
  expect(running + "a.set(1, f16{1}); wgmma_wait<0>();", 3, "the registers of A were written while a wgmma");
  expect(needs(running + issue + "wgmma_wait<0>(); @sync_block();@ store_shared(2 * t, f16{});"), 4,
         "race in shared memory: a write while a wgmma's read may still be in flight");
  expect(running, 2, "block 0 exits without waiting for a wgmma");
  expect(start + "wgmma_fence(); wgmma_m64n8k16_f16<0, 0, 0>(d, 0, a, 0, matrix_descriptor(0, 128, 0, 16), t < 64);", 2,
         "the threads of a warpgroup must issue the same wgmma");
}

TEST_F(Findings, Clusters) {
  use_hopper(32, 2);
  const std::string start = "if (t == 0) init_barrier(0, 1); sync_cluster();\n";
  expect(needs(start + "if (t == 0) arrive_in_cluster(0, 1 - cluster_rank());\n@sync_cluster();@"), 2, "block ",
         "exits without waiting for an arrival from another block of its cluster");
  expect(needs(R"(
    if (t == 0) { init_barrier(1024, 1); fence_barrier_init(); store_shared(0, 1); fence_async_shared(); } sync_cluster();
    load_shared<i32>(0); @sync_cluster();@ if (t == 0) arrive_expecting(1024, 128); if (block_index() + t == 0) tma_multicast(0, map0, 1024, 3, 0, 0);
    wait_barrier(1024, 0);)"),
         2, "race in shared memory");
}

TEST_F(Findings, Deadlocks) {
  expect("if (t == 0) init_barrier(8, 3); sync_block();\nif (t < 2) arrive(8);\nif (t >= 32) wait_barrier(8, 0);", 3,
         "deadlock", "threads 0 to 31 of block 0: exited\n  note: threads 32 to 63 of block 0: at test.cpp:3");
  expect("if (t < 32)\n  sync_block();", 2, "deadlock", "waiting for other warps at a barrier");
  expect("if (t % 2) sync_warp(); else shuffle(t, 0);", 1, "", "needs the whole warp, but its lanes have parted");
  use_hopper(384);
  expect("if (t < 128) shrink_registers<40>();\nelse grow_registers<240>();", 2, "deadlock",
         "registers that no other warp gives up");
  expect_clean("if (t < 128) shrink_registers<24>();\nelse grow_registers<240>();");
}

TEST_F(Findings, EndlessLoops) {
  stall_seconds_ = 0.02;
  expect("i32 x = 0;\nwhile (x >= 0) store_global(g, 0, x, t == 0);", 2, "this loop does not seem to end");
}

TEST_F(Findings, DependentLaunchMustWait) {
  use_hopper();
  kernel_.dependent_launch = true;
  expect(needs("@if (t == 0) wait_for_earlier_grids();@ sync_block();\nload_global(in, t);"), 2,
         "global memory is used before the wait for earlier grids");
}

TEST_F(Findings, PrintingAndFailing) {
  kernel_.body =
      "if (t == 3) print(\"%lld and %g; {\\n\", i64(t) << 32, 0.5);\nsync_block();\nif (t == 9) fail(\"too big\");";
  std::string printed;
  EXPECT_THAT(Emulation(kernel_, {}).finding({.print = [&](std::string_view text) { printed += text; }}),
              StartsWith("test.cpp:3: error: too big\n  note: in thread 9 of block 0"));
  EXPECT_EQ(printed, "12884901888 and 0.5; {\n");
}

TEST_F(Findings, LinesSurviveAnyLayoutOfStatements) {
  expect(R"(
#line 900 "elsewhere.cpp"
    const auto twice = [](i32 x) { return 2 * x; };
    i32 n = 0;
    do ++n; while (n < 3);
    for (;;) if (n == 0) continue; else if (twice(n) == 6) break;
    if (n == 2) { /* } */ }
    else if (load_global(in, -n) == 0) {})",
         7, "out of bounds");
}

TEST_F(Findings, VariablesTooLargeForAStack) {
  for (const std::string& finding : findings("Vec<f32, 1000000> x; x.set(t, 1);")) {
    EXPECT_THAT(finding, HasSubstr("one thread's variables are too large for the emulator"));
  }
}

}  // namespace
}  // namespace kiln::test

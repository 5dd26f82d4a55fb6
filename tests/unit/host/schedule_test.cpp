// Every schedule gives a plain program's result, and a split one gives the same bits whichever part comes last.
#include <set>

#include <numeric>
#include "tests/support/each_device.h"

namespace kiln::testing_host {
namespace {

using ::testing::Not;

struct Form {
  int m = 64, n = 32, k = 32, threads = 128;
  bool b_along_n = false, starts_from_out = false;
  bool turned = false;  // Out is f16, and contiguous along M
};

// Out = max(A B + Out, 0) or max(A B, 0), with a tile that is loaded before the loop and one that is loaded after it.
Kernel activated(const Form& form = {}) {
  return kernel("activated", [&] {
    const Value m = dim("M"), n = dim("N"), k = dim("K");
    const Tensor a = input("A", f16, {m, k}), b = input("B", f16, form.b_along_n ? Operands{k, n} : Operands{n, k});
    const Tensor by_row = input("by_row", f32, {m}), by_column = input("by_column", f32, {n});
    auto [bx, by] = grid({ceil_div(n, form.n), ceil_div(m, form.m)}, form.threads);
    const Tile a_tile = alloc_shared(f16, {form.m, form.k});
    const Tile b_tile = alloc_shared(f16, form.b_along_n ? std::vector{form.k, form.n} : std::vector{form.n, form.k});
    const Tile sums = fragment(f32, {form.m, form.n}), early = alloc_shared(f32, {form.m}),
               late = alloc_shared(f32, {form.n});
    const Tensor out = (form.starts_from_out ? inout : output)("Out", form.turned ? f16 : f32, {m, n});
    form.starts_from_out ? copy(out.at(by * form.m, bx * form.n), sums) : clear(sums);
    copy(by_row.at(by * form.m), early);
    for (const Value step : pipelined(ceil_div(k, form.k), 2)) {
      copy(a.at(by * form.m, step * form.k), a_tile);
      copy(form.b_along_n ? b.at(step * form.k, bx * form.n) : b.at(bx * form.n, step * form.k), b_tile);
      gemm(a_tile, b_tile, sums, {.transpose_b = !form.b_along_n});
    }
    copy(by_column.at(bx * form.n), late);
    for (const auto& [i, j] : parallel(form.m, form.n))
      out(by * form.m + i, bx * form.n + j) = max(sums(i, j) + early(i) + late(j), 0);
  });
}

class Schedules : public OnEachDevice {
 protected:
  void check(const char* words, int m, int n, int k, const Form& form = {}) {
    SCOPED_TRACE(testing::Message() << words << " on " << m << "x" << n << "x" << k);
    const auto a = numbers({m, k}, 2), b = numbers({n, k}, 2), by_row = numbers({m}, 9), by_column = numbers({n}, 9);
    std::vector<double> wanted = numbers({m, n}, 9);
    const TensorView out = form.turned ? holding(f16, {n, m}, wanted).transposed() : holding(f32, {m, n}, wanted);
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < n; ++j) {
        double sum = by_row[i] + by_column[j] + (form.starts_from_out ? wanted[i * n + j] : 0);
        for (int at = 0; at < k; ++at) sum += a[i * k + at] * b[form.b_along_n ? at * n + j : j * k + at];
        wanted[i * n + j] = std::max(sum, 0.0);
      }
    }
    device().compile(activated(form), {.schedule = Schedule::parse(words)})(
        holding(f16, {m, k}, a), holding(f16, form.b_along_n ? Sizes{k, n} : Sizes{n, k}, b), holding(f32, {m}, by_row),
        holding(f32, {n}, by_column), out);
    EXPECT_EQ(mismatch(out, wanted), "");
  }
};

TEST_P(Schedules, PartsAddUp) {
  // Fewer blocks than SMs, a last wave, a long part with a short one, and parts without a trip.
  check("splits=3", 50, 28, 328);
  check("splits=2", 130, 92, 200);
  check("splits=2", 60, 92, 1000);
  check("splits=11", 70, 28, 72);
  check("splits=2", 70, 28, 0);
  check("splits=3 dispatch=first_free", 130, 60, 200, {.starts_from_out = true});
}

TEST_P(Schedules, PartsAddUpWhereThreadsHoldPaddingOrCopies) {
  check("splits=3", 30, 20, 200, {.m = 19, .n = 12});
  check("splits=4 merge_in_cluster", 30, 20, 200, {.m = 19, .n = 12});
}

TEST_P(Schedules, PartsAddUpInACluster) {
  check("splits=2 merge_in_cluster", 130, 60, 200, {.starts_from_out = true});
  check("splits=8 merge_in_cluster warm_trips=2", 70, 28, 200);
  check("splits=8 merge_in_cluster", 70, 28, 200, {.n = 8});
  if (device().arch() != "sm_90a") return;
  const auto source = [](int n) {
    return compile(activated({.n = n}), "sm_90a", {.schedule = Schedule::parse("splits=8 merge_in_cluster")}).source();
  };
  EXPECT_THAT(source(8), AllOf(HasSubstr("send_to_rank"), Not(HasSubstr("sync_cluster_memory"))));
  EXPECT_THAT(source(32), HasSubstr("load_from_rank")) << "seven such parts would cost the ring its stages";
}

TEST_P(Schedules, ClustersShareBothOperandsUpToTheEdges) {
  // In the last tiles the tensor ends in the first share, in a later one, and between two.
  for (const int over : {3, 41, 32}) check("cluster=2x4 warm_trips=2", 64 + over, 64 + over / 4 * 4, 200);
  check("cluster=8x1 band=2", 200, 300, 136);
  check("cluster=2x2 dispatch=first_free", 150, 200, 136, {.n = 128, .b_along_n = true});
  check("cluster=1x2 splits=2", 300, 28, 520);
}

TEST_P(Schedules, SharesNeedNotBeWholeSwizzles) {
  for (const int over : {3, 30, 44}) check("cluster=4x2", 88 + over, 88 * 2 + over / 4 * 4, 456, {.n = 88, .k = 64});
}

TEST_P(Schedules, StoresThatWaitForTheNextTileAllArrive) {
  const Form wide{.m = 128, .n = 136, .threads = 256}, turned{.m = 128, .n = 200, .threads = 256, .turned = true};
  const int rows = 128 * device().sm_count() + 8;
  // More trips than batches, fewer, and none.
  for (const int k : {200, 24, 0}) check("", rows, 140, k, wide);
  check("cluster=1x2", rows, 208, 72, turned);
  check("splits=2", rows, 208, 136, turned);
  if (device().arch() != "sm_90a") return;
  EXPECT_THAT(compile(activated(wide), "sm_90a").report(), HasSubstr("store more of Out"));
}

// Out = A B' in one tile of 64 x 32, with what `finish` makes of the sums. A and B are smaller, and Out is not.
Kernel padded(const std::function<void(const Tile& sums, const Tensor& out, const Value& rows)>& finish) {
  return kernel("padded", [&] {
    const Value m = dim("M"), k = dim("K");
    const Tensor a = input("A", f16, {m, k}), b = input("B", f16, {dim("N"), k}),
                 out = output("Out", f32, {dim("R"), 32});
    grid({1}, 128);
    const Tile a_tile = alloc_shared(f16, {64, 32}), b_tile = alloc_shared(f16, {32, 32}),
               sums = fragment(f32, {64, 32});
    clear(sums);
    for (const Value step : pipelined(ceil_div(k, 32), 2)) {
      copy(a.at(0, step * 32), a_tile);
      copy(b.at(0, step * 32), b_tile);
      gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    finish(sums, out, m);
  });
}

TEST_P(Schedules, ZerosBeyondAnEdgeAreThereWhereverTheyCanBeSeen) {
  constexpr int m = 20, n = 9, k = 64;
  const auto a = numbers({m, k}, 2), b = numbers({n, k}, 2);
  const auto product = [&](int i, int j) {
    return i < m && j < n ? std::inner_product(&a[i * k], &a[i * k] + k, &b[j * k], 0.0) : 0.0;
  };
  const auto expect = [&](int rows, const auto& finish, const auto& value) {
    std::vector<double> wanted;
    for (int at = 0; at < rows * 32; ++at) wanted.push_back(value(at / 32, at % 32));
    const TensorView out = holding(f32, {rows, 32}, std::vector<double>(wanted.size(), 7));
    device().compile(padded(finish))(holding(f16, {m, k}, a), holding(f16, {n, k}, b), out);
    EXPECT_EQ(mismatch(out, wanted), "");
  };
  using T = const Tile&;
  using G = const Tensor&;
  using V = const Value&;
  expect(64, [](T sums, G out, V) { copy(sums, out.at(0, 0)); }, product);
  // A view that ends with A, but is written from one row further on, and from the other end.
  expect(
      m, [](T sums, G out, V rows) { copy(sums, out.slice(span(0, rows), all).at(-1, 0)); },
      [&](int i, int j) { return product(i + 1, j); });
  expect(
      m,
      [](T sums, G out, V rows) {
        for (const auto& [i, j] : parallel(64, 32)) out.slice(span(0, rows), all)(i, j) = sums(63 - i, j);
      },
      [&](int i, int j) { return product(63 - i, j); });
  expect(
      1,
      [](T sums, G out, V) {
        const Tile totals = fragment(f32, {32});
        reduce_sum(sums, totals, 0);
        copy(totals, out.slice(0, all).at(0));
      },
      [&](int, int j) {
        double total = 0;
        for (int i = 0; i < m; ++i) total += product(i, j);
        return total;
      });
}

TEST(Edges, NeedNoZerosInAPlainProduct) {
  for (const Form& form : {Form{}, Form{.m = 128, .n = 128, .b_along_n = true}}) {
    EXPECT_THAT(compile(activated(form), "sm_90a", {.schedule = {.splits = 2}}).source(),
                testing::ContainsRegex("may_stay_unwritten.[a-z0-9_]+_shared.*may_stay_unwritten.[a-z0-9_]+_shared"));
  }
}

TEST_P(Schedules, EachDispatchReachesEveryBlock) {
  for (const char* words : {"dispatch=long_with_short", "dispatch=back_and_forth", "dispatch=by_ticket"})
    check(words, 64 * 5, 32 * 7, 40, {.starts_from_out = true});
  check("cluster=2 dispatch=back_and_forth", 64 * 5, 32 * 7, 40);
}

KILN_ON_EACH_DEVICE(Schedules);

// The schedule that Kiln gives a product whose blocks each load their number of trips.
std::string placement_of_loaded_lengths(bool is_sized_by_sms) {
  const Kernel made = kernel("made", [&] {
    const Value blocks = dim("blocks");
    const Tensor trips = input("trips", i32, {blocks}), x = input("X", f16, {dim("M"), dim("K")});
    const Tensor out = output("Out", f32, {dim("R"), 64});
    const auto [block] = grid({is_sized_by_sms ? sm_count() / 2 : blocks}, 128);
    const Tile tile = alloc_shared(f16, {64, 32}), sums = fragment(f32, {64, 64});
    clear(sums);
    for (const Value step : pipelined(trips(block), 2)) {
      copy(x.at(block * 64, step * 32), tile);
      gemm(tile, tile, sums, {.transpose_b = true});
    }
    copy(sums, out.at(block * 64, 0));
  });
  return compile(made, "sm_90a").report();
}

TEST(Dispatch, GoesByTheFirstFreeSmWhereDataDecidesTheLength) {
  EXPECT_THAT(placement_of_loaded_lengths(false), HasSubstr("dispatch=first_free"));
  EXPECT_THAT(placement_of_loaded_lengths(true), HasSubstr("dispatch=in_turn"));
}

// The bits of a product of numbers whose sums round.
std::vector<std::uint32_t> bits_on(const Device& device, const Function& function, int runs) {
  constexpr int m = 64, n = 32, k = 4096;
  std::vector<double> values = small_integers(m * k, 3);
  for (std::size_t at = 0; at < values.size(); ++at)
    values[at] = std::ldexp(values[at] + 0.37, static_cast<int>(at % 13) - 6);
  const Array a = device.array_of(f16, {m, k}, values), c = device.array(f32, {m, n});
  const TensorView b = TensorView(a).sliced(0, 0, n);
  EXPECT_GT(function.workspace_bytes({a, b, c}), 0) << "one block with a long loop is split unasked";
  function(a, b, c);
  const std::vector<std::uint32_t> first = c.to_vector<std::uint32_t>();
  for (int run = 1; run < runs; ++run) {
    function(a, b, c);
    EXPECT_EQ(c.to_vector<std::uint32_t>(), first);
  }
  return first;
}

TEST(Splits, GiveTheSameBitsInAnyOrderOfArrival) {
  std::set<std::vector<std::uint32_t>> results;
  for (const std::uint64_t seed : {1, 2, 3, 4, 5}) {
    const Device device = Device::emulator({.arch = "sm_80", .seed = seed});
    results.insert(bits_on(device, device.compile(product()), 1));
  }
  EXPECT_EQ(results.size(), 1);
}

TEST(SplitsOnGpu, GiveTheSameBitsOnEveryRun) {
  if (!Device::has_gpu()) GTEST_SKIP() << "there is no GPU";
  bits_on(Device::gpu(), Device::gpu().compile(product()), 200);
}

TEST(Splits, AreLeftOutWhereTheyDoNotPayOrAreNotWanted) {
  const Device device = Device::emulator({.sm_count = 132});
  const auto bytes = [&](const Function& function, std::int64_t m, std::int64_t k) {
    const auto at = [](std::uintptr_t number) { return reinterpret_cast<void*>(number << 40); };
    return function.workspace_bytes({TensorView(at(1), f16, {m, k}, Memory::host),
                                     TensorView(at(2), f16, {32, k}, Memory::host),
                                     TensorView(at(3), f32, {m, 32}, Memory::host)});
  };
  const Function usual = device.compile(product());
  EXPECT_GT(bytes(usual, 64, 32768), 0);
  EXPECT_GT(bytes(usual, 133 * 64, 32768), 0);
  EXPECT_EQ(bytes(usual, 132 * 64, 32768), 0);
  EXPECT_EQ(bytes(usual, 64, 256), 0);
  EXPECT_EQ(bytes(device.compile(product(), {.precise = true}), 64, 32768), 0);
  EXPECT_EQ(bytes(device.compile(product(), {.schedule = {.splits = 1}}), 64, 32768), 0);
  EXPECT_EQ(bytes(device.compile_fixed(product()), 64, 32768), 0);
  EXPECT_EQ(bytes(device.compile(product(), {.schedule = {.splits = 4, .merge_in_cluster = true}}), 64, 32768), 0);
}

TEST(Splits, KeepMulticastAndDependentLaunch) {
  const std::string source = compile(activated({.m = 128, .n = 128}), "sm_90a", {.schedule = {.splits = 2}}).source();
  EXPECT_THAT(source, AllOf(HasSubstr("count_arrival"), HasSubstr("tma_multicast"), HasSubstr("griddepcontrol.wait")));
  EXPECT_THAT(compile(activated(), "sm_90a").source(), Not(HasSubstr("count_arrival")));
}

// Why a loop with `more` in each trip is not split.
std::string obstacle(const std::function<void(const Tile& sums, const Tile& held, const Tensor& out)>& more,
                     DType type = f32) {
  const Kernel made = kernel("made", [&] {
    const Tensor x = input("X", f16, {64, dim("K")}), out = output("Out", f32, {64, 64});
    grid({1}, 128);
    const Tile tile = alloc_shared(f16, {64, 32}), sums = fragment(type, {64, 64}, {"sums"});
    const Tile held = fragment(f32, {64, 64}, {"held"});
    clear(sums);
    clear(held);
    for (const Value step : pipelined(ceil_div(x.extent(1), 32), 2)) {
      copy(x.at(0, step * 32), tile);
      gemm(tile, tile, sums, {.transpose_b = true});
      more(sums, held, out);
    }
    for (const auto& [i, j] : parallel(64, 64)) out(i, j) = cast(f32, sums(i, j)) + held(i, j);
  });
  return error_of([&] { compile(made, "sm_80", {.schedule = {.splits = 2}}); });
}

TEST(Splits, AreRefusedForALoopThatDoesMoreThanAdd) {
  const auto each = [](auto change) {
    return obstacle([&](const Tile& sums, const Tile& held, const Tensor&) {
      for (const auto& [i, j] : parallel(64, 64)) change(sums, held, i, j);
    });
  };
  using T = const Tile&;
  EXPECT_EQ(each([](T, T held, Value i, Value j) { held(i, j) += cast(f32, i); }), "nothing was thrown");
  EXPECT_THAT(each([](T sums, T, Value i, Value j) { sums(i, j) *= 2; }),
              AllOf(HasSubstr("schedule_test.cpp:"), HasSubstr("does more to sums than add")));
  EXPECT_THAT(each([](T sums, T held, Value i, Value j) { held(i, j) += sums(i, j); }), HasSubstr("does more to sums"));
  EXPECT_THAT(each([](T, T held, Value i, Value j) { held(i, j) += held(i, j); }), HasSubstr("does more to held"));
  EXPECT_THAT(each([](T, T held, Value i, Value j) { held(i, j) = 1; }), HasSubstr("does more to held"));
  EXPECT_THAT(obstacle([](T, T, const Tensor& out) { out(0, 0) = 1; }), HasSubstr("the block writes Out"));
  EXPECT_THAT(obstacle([](T, T, const Tensor&) { print("trip"); }), HasSubstr("prints"));
  EXPECT_THAT(obstacle([](T, T, const Tensor&) {}, f16), HasSubstr("sums is not f32"));
  EXPECT_THAT(error_of([] { compile(scale_rows(), "sm_80", {.schedule = {.splits = 2}}); }),
              HasSubstr("no loop of gemms"));
}

TEST(ScheduleWords, ComeBackAsTheyWentIn) {
  for (const char* words :
       {"", "cluster=2x4x1 band=8 dispatch=in_turn splits=3 warm_trips=0", "splits=4 merge_in_cluster"})
    EXPECT_EQ(Schedule::parse(words).str(), words);
  EXPECT_EQ(Schedule::parse("cluster=2,splits=1"), (Schedule{.cluster = {2, 1, 1}, .splits = 1}));
}

TEST(ScheduleWords, AreRefusedWithTheReason) {
  for (const auto& [words, reason] : {std::pair("cluster=3", "1, 2, 4 or 8 blocks"),
                                      {"cluster=4x4", "1, 2, 4 or 8 blocks"},
                                      {"cluster=1x1x1x1", "at most three axes"},
                                      {"splits=-1", "splits must be from 0"},
                                      {"splits=many", "takes a whole number"},
                                      {"split=2", "did you mean 'splits'?"},
                                      {"dispatch=fast", "first_free"},
                                      {"dispatch=by_ticket splits=2", "are not split"},
                                      {"splits=3 merge_in_cluster", "splits of 2, 4 or 8"},
                                      {"cluster=2 splits=2 merge_in_cluster", "either share loads or merge"}}) {
    EXPECT_THAT(error_of([&] { Schedule::parse(words); }), HasSubstr(reason));
  }
}

}  // namespace
}  // namespace kiln::testing_host

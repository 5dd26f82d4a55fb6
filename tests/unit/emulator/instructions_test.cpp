// What the instructions for threads, shared memory and asynchronous copies compute.
#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

KILN_ON_EACH_DEVICE(Instructions);

Buffer counting(const std::string& name, DType type, const std::vector<std::int64_t>& shape) {
  Buffer buffer(name, type, shape);
  for (int i = 0; i < buffer.size(); ++i) buffer.set(i, i + 1);
  return buffer;
}

TEST_P(Instructions, IndicesShufflesAndNamedBarriers) {
  Buffer out("out", i64, {4, 96, 4});
  run({.arch = "sm_90a",
       .threads = 96,
       .shared_bytes = 128,
       .blocks = 4,
       .cluster = 2,
       .dependent_launch = true,
       .body = R"(
    const i64 at = (block_index() * 96 + t) * 4;
    const i32 warp = warp_index();
    wait_for_earlier_grids();
    let_later_grids_start();
    store_global(out, at, i64(block_count() * 100 + cluster_rank() * 10 + warp));
    store_global(out, at + 1, shuffle_xor(i64(t) << 33, 5) + shuffle(u8(t), 7));
    i32 elected = elect_one();
    for (i32 mask = 1; mask < 32; mask *= 2) elected += shuffle_xor(elected, mask);
    store_global(out, at + 2, i64(elected));
    if (warp == 0) {
      store_shared(4 * t, t * t);
      arrive_threads(3, 64);
    } else if (warp == 2) {
      sync_threads(3, 64);
      store_global(out, at + 3, i64(load_shared<i32>(4 * (95 - t))));
    }
    fence_device();
    sync_cluster();)"},
      {&out});
  std::vector<double> expected;
  for (int i = 0; i < 4 * 96; ++i) {
    const std::int64_t t = i % 96;
    for (const std::int64_t value : {400 + i / 96 % 2 * 10 + t / 32, ((t ^ 5) << 33) + t / 32 * 32 + 7, std::int64_t{1},
                                     t < 64 ? 0 : (95 - t) * (95 - t)}) {
      expected.push_back(static_cast<double>(value));
    }
  }
  EXPECT_EQ(out.values(), expected);
}

TEST_P(Instructions, LoadAndStoreMatrices) {
  for (const int count : {1, 2, 4}) {
    Buffer in = counting("in", u16, {256}), out("out", u16, {4, 32, 8});
    run({.arch = "sm_90a",
         .shared_bytes = 1536,
         .body = fmt::format(R"(
      constexpr int count = {};
      store_shared(16 * t, load_global<8>(in, 8 * t));
      sync_warp();
      const auto plain = load_matrices<u16, count, false>(16 * t), turned = load_matrices<u16, count, true>(16 * t);
      store_global(out, 8 * t, plain);
      store_global(out, 256 + 8 * t, turned);
      store_matrices<false>(512 + 16 * t, plain);
      store_matrices<true>(1024 + 16 * t, turned);
      sync_warp();
      if (t < 8 * count) {{
        store_global(out, 512 + 8 * t, load_shared<u16, 8>(512 + 16 * t));
        store_global(out, 768 + 8 * t, load_shared<u16, 8>(1024 + 16 * t));
      }})",
                             count)},
        {&in, &out});
    for (int i = 0; i < 64 * count; ++i) {
      const int matrix = i / 64, lane = i % 64 / 2, g = lane / 4, pair = i % 8, at = 8 * lane + 2 * matrix + i % 2;
      EXPECT_EQ(out.get(at), in.get(64 * matrix + 8 * g + pair));
      EXPECT_EQ(out.get(256 + at), in.get(64 * matrix + 8 * pair + g));
      EXPECT_EQ(out.get(512 + i), in.get(i));
      EXPECT_EQ(out.get(768 + i), in.get(i));
    }
  }
}

TEST_P(Instructions, AsyncCopiesFillWithZeros) {
  Buffer in = counting("in", u8, {16}), out("out", u8, {3, 32, 16});
  run({.shared_bytes = 1544, .body = R"(
    if (t == 0) init_barrier(1536, 33);
    for (i32 i = 1; i < 3; ++i) store_shared(512 * i + 16 * t, splat<16>(u8(99)));
    sync_block();
    copy_async<16>(16 * t, in, t % 17 == 0 ? -12345 : 0, t % 17);
    commit_copies();
    copy_async<8>(512 + 16 * t, in, 0, t % 9);
    commit_copies();
    wait_copies<1>();
    store_global(out, 16 * t, load_shared<u8, 16>(16 * t));
    copy_async<4>(1024 + 16 * t, in, 0, t % 5);
    arrive_after_copies(1536);
    if (t == 3) arrive(1536);
    wait_barrier(1536, 0);
    for (i32 i = 1; i < 3; ++i) store_global(out, 512 * i + 16 * (t ^ 1), load_shared<u8, 16>(512 * i + 16 * (t ^ 1)));)"},
      {&in, &out});
  for (int i = 0; i < out.size(); ++i) {
    const int size = 16 >> i / 512, t = i / 16 % 32, byte = i % 16;
    ASSERT_EQ(out.get(i), byte >= size ? 99 : byte < t % (size + 1) ? byte + 1 : 0) << i;
  }
}

TEST_P(Instructions, TmaSwizzlesAndClips) {
  for (const int width : {16, 32, 64, 128}) {
    const int box = width / 2;
    Buffer in("in", u16, {12, 13}, {16, 1}), image("image", u16, {16, box}), out("out", u16, {10, 72});
    for (int i = 0; i < in.size(); ++i) in.set(i, i + 1);
    run({.arch = "sm_90a",
         .shared_bytes = 2056,
         .maps = {map_of(0, 2, {13, 12}, {32}, {box, 16}, width), map_of(2, 2, {72, 10}, {144}, {box, 16}, width)},
         .body = fmt::format(R"(
      if (t == 0) {{
        prefetch_map(map0);
        init_barrier(2048, 1);
        fence_barrier_init();
        expect_bytes(2048, {0} * 16);
        tma_load(0, map0, 2048, 8, -2);
        arrive(2048);
      }}
      sync_block();
      wait_barrier(2048, 0);
      for (i32 i = t; i < {0} * 8; i += 32) store_global(image, i, load_shared<u16>(2 * i));
      if (t == 0) {{
        tma_store(0, map1, 64, 1);
        commit_stores();
        wait_store_reads<0>();
        wait_stores<0>();
      }})",
                             width)},
        {&in, &image, &out});
    const auto loaded = [&](int row, int column) {
      return row >= 2 && row < 14 && column < 5 ? (row - 2) * 16 + column + 9 : 0;
    };
    for (int i = 0; i < image.size(); ++i) {
      ASSERT_EQ(image.get((2 * i ^ (2 * i >> 3 & (width - 16))) / 2), loaded(i / box, i % box)) << width << ", " << i;
    }
    for (int i = 0; i < out.size(); ++i) {
      ASSERT_EQ(out.get(i), i >= 72 && i % 72 >= 64 ? loaded(i / 72 - 1, i % 72 - 64) : 0) << width << ", " << i;
    }
  }
}

// The map's last axis takes back, modulo 2^64, the distance by which a view's end was slid onto the map's bound.
TEST_P(Instructions, TmaBoundsThatSlide) {
  constexpr std::int64_t far = 1 << 30, wrap = 1 << 26;
  Buffer in = counting("in", u32, {16, 4}), out("out", u32, {32});
  run({.arch = "sm_90a",
       .shared_bytes = 136,
       .maps = {map_of(0, 4, {4, far, 17, wrap + 1}, {16, 16, (std::int64_t{1} << 38) - 256}, {4, 8, 1, 1})},
       .body = R"(
    if (t == 0) {
      init_barrier(128, 1);
      fence_async_shared();
      arrive_expecting(128, 128);
      tma_load(0, map0, 128, 0, (1 << 30) - 3, 5 + 3, 1 << 26);
    }
    sync_block();
    wait_barrier(128, 0);
    store_global(out, t, load_shared<u32>(4 * t));)"},
      {&in, &out});
  for (int i = 0; i < 32; ++i) EXPECT_EQ(out.get(i), i < 12 ? 21 + i : 0) << i;
}

TEST_P(Instructions, MulticastRingWithRoles) {
  Buffer in = counting("in", i32, {7, 128}), out("out", i32, {4, 128});
  run({.arch = "sm_90a",
       .threads = 256,
       .shared_bytes = 1056,
       .blocks = 4,
       .cluster = 2,
       .maps = {map_of(0, 4, {7 * 128}, {}, {64})},
       .body = R"(
    const i32 full = 1024, empty = 1040, rank = cluster_rank();
    if (t < 2) {
      init_barrier(full + 8 * t, 1);
      init_barrier(empty + 8 * t, 8);
      fence_barrier_init();
    }
    sync_cluster();
    if (warp_index() >= 4) {
      shrink_registers<40>();
      for (i32 k = 0; t == 128 && k < 7; ++k) {
        wait_barrier(empty + k % 2 * 8, k / 2 % 2 ^ 1);
        arrive_expecting(full + k % 2 * 8, 512);
        tma_multicast(k % 2 * 512 + 256 * rank, map0, full + k % 2 * 8, 3, 128 * k + 64 * rank);
      }
    } else {
      i32 sum = 0;
      for (i32 k = 0; k < 7; ++k) {
        wait_barrier(full + k % 2 * 8, k / 2 % 2);
        sum = 2 * sum + load_shared<i32>(k % 2 * 512 + 4 * t);
        sync_warp();
        if (t % 32 < 2) arrive_in_cluster(empty + k % 2 * 8, t % 32);
      }
      store_global(out, block_index() * 128 + t, sum);
    }
    sync_cluster();)"},
      {&in, &out});
  for (int i = 0; i < out.size(); ++i) {
    double sum = 0;
    for (int k = 0; k < 7; ++k) sum = 2 * sum + in.get(128 * k + i % 128);
    ASSERT_EQ(out.get(i), sum) << i;
  }
}

TEST_P(Instructions, TablesAndLoadedPointers) {
  Buffer table = counting("table", i32, {5}), out("out", i32, {32});
  table.kind = runtime::Argument::Kind::table;
  run({.body = R"(
    check_range("t", t % 5, 0, 4);
    store_global(pointer_at<i32>(address_of(out) + 8), t, load_global(table.data, t % 5), t < 30);)"},
      {&table, &out});
  for (int i = 0; i < 32; ++i) EXPECT_EQ(out.get(i), i < 2 ? 0 : (i - 2) % 5 + 1);
}

}  // namespace
}  // namespace kiln::test

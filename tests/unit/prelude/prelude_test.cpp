// Which pieces a kernel gets, and that NVRTC accepts all of them.
#include "compiler/prelude/pieces.h"
#include "tests/unit/emulator/hand_kernel.h"

namespace kiln::test {
namespace {

using compiler::is_reserved_name;
using compiler::prelude_for;
using testing::HasSubstr;
using testing::Not;

constexpr const char* helpers = R"(
template <class To, class From> KILN_INLINE void convert_one(void* memory) {
  store_global((To*)memory, 0, convert<To>(load_global<2>((From*)memory, 64)));
}
template <class... T> struct Types {
  template <class To> static KILN_INLINE void to(void* memory) { (convert_one<To, T>(memory), ...); }
  template <class From> static KILN_INLINE void from(void* memory) { (convert_one<T, From>(memory), ...); }
};
template <class T> KILN_INLINE void compute(T* p, i32 t) {
  T x = load_global(p, t, t < 5);
  x = atomic_add(p, 0, x) * atomic_max(p, 1, x) - atomic_min(0, x) / atomic_cas(p, 2, x, shuffle(x, 1));
  add_global(p, 8, splat<2>(minimum(x, absolute(shuffle_xor(x, 1)))));
  add_global(p, 8, splat<16 / sizeof(T)>(maximum(x, load_shared<T>(8))));
}
template <class T> KILN_INLINE T mathematics(T x) {
  return math_exp(x) + math_exp2(x) + math_log(x) + math_log2(x) + math_sqrt(x) + math_rsqrt(x) + math_tanh(x) +
         math_erf(x) + math_sin(x) + math_cos(x) + math_floor(x) + math_round(x) + math_rint(x) + math_fmod(x, x) +
         math_pow(x, x) + fast_tanh(f32(x)) + math_fma(x, x, x) + divide(T(infinity), multiply(x, T(KILN_NAN)));
})";

constexpr const char* for_any_target = R"(
  typedef Types<f64, f32, f16, bf16, e4m3, e5m2, e2m1, e8m0, i64, i8, u8, i4, u4, u32, bool> All;
  All::to<f16>(p), All::to<bf16>(p), All::to<e4m3>(p), All::to<i8>(p), All::from<f32>(p);
  compute((f16*)p, t), compute((bf16*)p, t), compute(p, t), compute((i64*)p, t);
  store_global(p, t, round_tf32(mathematics(load_global(p, t))) + f32(mathematics(f64(t))));
  store_nibble(t, 1, load_nibble<u4>(floor_div(t, block_count()), 0));
  store_shared(ceil_div(t, block_index()), load_matrices<f16, 4, true>(warp_index() + cluster_rank()));
  store_global(pointer_at<f32>(address_of(p)), 0, load_global(Table<f32, 2>{}.data, 0));
  store_global(p, as_a_whole(4 * t), stream_global<4>(p, 4 * t, t < 5));
  store_global((f16*)p, 0, convert_less<f16>(pick(load_shared<u4, 32>(t), t % 4), convert<f16>(8)));
  check_range("t", t, 0, 4), check_range_quietly("t", advance(t, 1, 9), 0, any_lane(t > 0) + 4, nullptr);
  sync_warp(), sync_block(), sync_threads(1, 64), arrive_threads(2, 64), fence_device();
  wait_for_earlier_grids(), let_later_grids_start(), hold_loads(), fence_barrier_init();
  if (any_thread(1, 64, count_arrival((i64*)p, t, 3) || others_have_arrived((i64*)p, t, 2))) publish(p, 0, 4);
  if (elect_one()) print("%lld", i64(t));
  const Patch patch = in_bands<8>(quotient_by(t, 3, reciprocal_of(3)), t, 9, 9, 1);
  Cursor<2> cursor;
  cursor.advance(), store_shared(cursor.slot, patch.x);
  if (t > 200) fail("no");
)";

constexpr const char* from_ampere = R"(
  copy_async<16>(0, p, t, t), copy_async<4>(0, p, t, 4), commit_copies(), wait_copies<1>();
  init_barrier(8, 1), arrive(8), arrive_after_copies(8), wait_barrier(8, t);
)";

constexpr const char* for_hopper = R"(
  Ring<2> ring = {64};
  i32 fills = t;
  ring.init(1, 4), ring.acquire(), ring.wait(), ring.release(t < 1), ring.release(t < 2, t), ring.wait_until_empty();
  expect_bytes(ring.filled(), lines_to_load<64, 2>(fills, lines_inside<64, 8>(t, 8))), wait_for_staging(t > 0);
  prefetch_maps(map0), expect_bytes(8, t), arrive_expecting(8, t), arrive_in_cluster(8, t), sync_cluster();
  tma_load(0, map0, 8, t), tma_load(0, map0, 8, t, 1, 2, 3, 4), tma_multicast(0, map0, 8, 3, t, 1, 2);
  tma_load(shared_origin(), streamed(map0, t < 5), 8, t), may_stay_unwritten(0, 16);
  tma_store<true>(0, map0, t, 1), tma_prefetch(map0, t, 1), sync_cluster_memory(), store_shared(t, load_from_rank<f32, 4>(t, 1, t < 5));
  send_to_rank(t, splat<4>(t), 8, 0), send_to_rank(t, f64(t), 8, 1), send_to_rank(t, f32(t), 8, t);
  fence_async(), fence_async_shared(), tma_store(0, map0, t, 1, 2, 3), commit_stores(), wait_store_reads<1>(), wait_stores<0>();
  Vec<f32, 4> x = splat<4>(f32(matrix_descriptor(anew_with(t, t), 16, 1024, 128)));
  pin(x), wgmma_fence(), wgmma_commit(), wgmma_wait<0>(), store_matrices<true>(t, x);
  if (warp_index() < 4) shrink_registers<40>(); else grow_registers<232>();
)";

runtime::Program everything(const std::string& arch, bool precise) {
  Buffer p("p", f32, {1024});
  HandKernel kernel{.arch = arch, .threads = 384, .precise = precise, .helpers = helpers, .body = for_any_target};
  if (arch != "sm_75") kernel.body += from_ampere;
  if (arch == "sm_90a") {
    kernel.body += for_hopper;
    kernel.maps.emplace_back();
  }
  return kernel.program({&p});
}

TEST(Prelude, EveryPieceAssembles) {
  std::string all;
  for (const std::string arch : {"sm_75", "sm_80", "sm_89", "sm_90a", "sm_120"}) {
    const runtime::Program program = everything(arch, arch == "sm_80");
    const runtime::Binary binary = runtime::run_nvrtc(program.source, program.entry, {arch});
    EXPECT_THAT(binary.log, Not(HasSubstr("warning"))) << arch;
    all += program.source;
  }
  for (const compiler::Piece& piece : compiler::prelude_pieces().all) {
    EXPECT_NE(all.find(piece.text), std::string::npos) << "no target uses\n" << piece.text;
  }
}

TEST(Prelude, TheEmulatorHasEveryInstruction) {
  for (const std::string arch : {"sm_75", "sm_90a"}) EXPECT_NO_THROW(runtime::EmulatedKernel(everything(arch, false)));
}

TEST(Prelude, AKernelCarriesOnlyWhatItUses) {
  const std::string text = prelude_for("convert<bf16>(x); // tma_load\n print(\"e4m3\");", {}, 80, false);
  EXPECT_THAT(text, HasSubstr("cvt.rn.bf16x2.f32"));
  for (const char* unused : {"cp.async", "e4m3", "struct f16", "atomic", "#include", "// @"}) {
    EXPECT_THAT(text, Not(HasSubstr(unused)));
  }
  EXPECT_THAT(prelude_for("convert<bf16>(x);", {}, 75, false), Not(HasSubstr("cvt.rn.bf16")));
  EXPECT_THAT(prelude_for("math_exp(x)", {}, 75, false), HasSubstr("ex2.approx"));
  EXPECT_THAT(prelude_for("math_exp(x)", {}, 75, true), Not(HasSubstr("ex2.approx")));
}

TEST(Prelude, LargeFragmentsStayInRegisters) {
  Buffer p("p", f32, {1 << 20}), q("q", f16, {1 << 20});
  const runtime::Program program = HandKernel{.arch = "sm_90a", .threads = 128, .body = R"(
    Vec<f32, 160> sums = {};
    for (i32 k = 0; k < block_count(); ++k) {
#pragma unroll
      for (i32 i = 0; i < 160; ++i) sums.set(i, sums[i] * k + load_global(p, k + i % 4));
    }
    const Vec<f16, 160> halves = convert<f16>(sums);
#pragma unroll
    for (i32 i = 0; i < 160; i += 8) store_global(q, 160 * t + i, halves.part<8>(i));)"}
                                       .program({&p, &q});
  const runtime::Binary binary = runtime::run_nvrtc(program.source, program.entry, {program.arch});
  EXPECT_EQ(binary.stack_bytes, 0);
  EXPECT_THAT(binary.ptx, HasSubstr("st.global.v4"));
  EXPECT_THAT(binary.ptx, Not(HasSubstr("\n.global")));  // NVRTC gives each static member a variable
}

TEST(Prelude, ReservesItsOwnNamesAndCudas) {
  for (const char* name : {"for", "threadIdx", "expf", "y1", "float4", "i32", "e2m1", "Vec", "convert", "infinity",
                           "mma_m16n8k16_f16", "kiln_cursor", "_x", "a__b"}) {
    EXPECT_TRUE(is_reserved_name(name)) << name;
  }
  for (const char* name : {"A", "score", "k", "float5", "row_max"}) EXPECT_FALSE(is_reserved_name(name)) << name;
}

}  // namespace
}  // namespace kiln::test

// The targets' limits and instructions, and the operands' layouts against the register maps of the PTX manual.
// As there, g is a lane's group of four and t its place in the group.
#include <kiln/error.h>

#include <functional>

#include "compiler/targets/instructions.h"
#include "tests/unit/layout/placement.h"

namespace kiln::compiler {
namespace {

using layout::Place;

Instruction instruction_of(const char* arch, DType type, bool warpgroup = false, bool sparse = false) {
  return find_instruction(Target::named(arch), *family_of(type), warpgroup, sparse).value();
}

// `map` gives the place of a warp's, a lane's and an element's numbers.
void expect_map(const layout::Fragment& layout, int elements, const std::function<Place(int, int, int, int)>& map) {
  ASSERT_EQ(layout.registers(), elements);
  for (int thread = 0; thread < layout.threads(); ++thread) {
    for (int i = 0; i < elements; ++i) {
      ASSERT_EQ(place_of(layout, thread, i), map(thread / 32, thread % 32 / 4, thread % 4, i))
          << "thread " << thread << ", element " << i;
    }
  }
}

TEST(Targets, SharedMemoryOfABlock) {
  EXPECT_EQ(Target::named("sm_75").shared_per_block, 65'536);
  EXPECT_EQ(Target::named("sm_80").shared_per_block, 166'912);
  EXPECT_EQ(Target::named("sm_86").shared_per_block, 101'376);
  EXPECT_EQ(Target::named("sm_89").shared_per_block, 101'376);
  EXPECT_EQ(Target::named("sm_90a").shared_per_block, 232'448);
}

TEST(Targets, OnlyOneHasWgmma) {
  for (const std::string arch : {"sm_75", "sm_89", "sm_90", "sm_90a", "sm_100a", "sm_120", "sm_130"}) {
    EXPECT_EQ(find_instruction(Target::named(arch), Family::half, true, false).has_value(), arch == "sm_90a") << arch;
  }
  for (const char* arch : {"sm_70", "sm_80a", "sm_081", "sm_", "ampere", ""}) EXPECT_THROW(Target::named(arch), Error);
}

TEST(Instructions, Spellings) {
  const auto spelling = [](const char* arch, DType type, bool warpgroup = false, bool sparse = false) {
    const Instruction instruction = instruction_of(arch, type, warpgroup, sparse);
    return matrix_call(instruction, instruction.n, type, type, false).spelling;
  };
  EXPECT_EQ(spelling("sm_75", f16), "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32");
  EXPECT_EQ(spelling("sm_75", i8), "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32");
  EXPECT_EQ(spelling("sm_75", u4), "mma.sync.aligned.m8n8k32.row.col.s32.u4.u4.s32");
  EXPECT_EQ(spelling("sm_80", f32), "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32");
  EXPECT_EQ(spelling("sm_89", e4m3), "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32");
  EXPECT_EQ(spelling("sm_80", bf16, false, true),
            "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.bf16.bf16.f32");
  EXPECT_EQ(spelling("sm_90a", f16, true), "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16");
  EXPECT_EQ(spelling("sm_90a", i8, true, true), "wgmma.mma_async.sp.sync.aligned.m64n256k64.s32.s8.s8");
  EXPECT_FALSE(find_instruction(Target::named("sm_75"), Family::brain, false, false));
  EXPECT_FALSE(find_instruction(Target::named("sm_75"), Family::half, false, true));
  EXPECT_FALSE(find_instruction(Target::named("sm_86"), Family::float8, false, false));
}

TEST(Instructions, WidthsOfWgmma) {
  EXPECT_TRUE(instruction_of("sm_90a", f16, true).has_width(40));
  EXPECT_FALSE(instruction_of("sm_90a", f16, true).has_width(264));
  EXPECT_TRUE(instruction_of("sm_90a", i8, true).has_width(24));
  EXPECT_FALSE(instruction_of("sm_90a", i8, true).has_width(40));
}

TEST(Instructions, RegistersOfEveryMmaSync) {
  int checked = 0;
  for (const char* arch : {"sm_75", "sm_80", "sm_89", "sm_90a"}) {
    for (const DType type : {f16, bf16, f32, f64, i8, i4, e4m3}) {
      for (const bool sparse : {false, true}) {
        const auto found = find_instruction(Target::named(arch), *family_of(type), false, sparse);
        if (!found) continue;
        SCOPED_TRACE(matrix_call(*found, 8, type, type, false).spelling);
        const int bits = bit_width(type), P = std::max(32 / bits, 1), kept = found->k / (sparse ? 2 : 1);
        expect_map(a_layout(*found, {}, bits, kept), found->m * kept / 32, [&](int, int g, int t, int i) {
          return Place{g + 8 * (i / P & 1), 4 * P * (i / P >> 1) + P * t + i % P};
        });
        expect_map(b_layout(*found, {}, bits, found->k), found->k / 4,
                   [&](int, int g, int t, int i) { return Place{4 * P * (i / P) + P * t + i % P, g}; });
        expect_map(accumulator_layout(*found, {}), found->m / 4,
                   [](int, int g, int t, int i) { return Place{g + 8 * (i >> 1), 2 * t + (i & 1)}; });
        ++checked;
      }
    }
  }
  EXPECT_GE(checked, 30);
}

TEST(Instructions, RegistersOfWgmma) {
  for (const DType type : {f16, f32, e4m3}) {
    const Instruction instruction = instruction_of("sm_90a", type, true);
    const WarpSplit split{.along_m = 2, .width = 208};
    const int P = 32 / bit_width(type);
    expect_map(accumulator_layout(instruction, split), 104, [](int w, int g, int t, int i) {
      return Place{16 * w + g + 8 * (i >> 1 & 1), 8 * (i >> 2) + 2 * t + (i & 1)};
    });
    expect_map(a_layout(instruction, split, bit_width(type), instruction.k), 4 * P, [&](int w, int g, int t, int i) {
      return Place{16 * w + g + 8 * (i / P & 1), 4 * P * (i / P >> 1) + P * t + i % P};
    });
  }
}

TEST(Instructions, AnAccumulatorIsTheNextGemmsOperand) {
  for (const bool warpgroup : {false, true}) {
    const Instruction instruction = instruction_of("sm_90a", f16, warpgroup);
    const WarpSplit split{.along_m = 2, .tiles_m = 2, .width = 64};
    EXPECT_EQ(accumulator_layout(instruction, split), a_layout(instruction, split, 16, 64));
  }
}

// A word of metadata describes as many dense columns as it has bits, or half as many of tf32.
TEST(Instructions, RegistersOfSparseMetadata) {
  for (const bool warpgroup : {false, true}) {
    for (const DType type : {f16, f32}) {
      const Instruction instruction = instruction_of("sm_90a", type, warpgroup, true);
      ASSERT_EQ(meta_word(instruction), i16);
      expect_map(meta_layout(instruction, {}, 1), 2,
                 [](int w, int g, int t, int half) { return Place{16 * w + g + 8 * half, t & 1}; });
    }
    const Instruction instruction = instruction_of("sm_90a", i8, warpgroup, true);
    ASSERT_EQ(meta_word(instruction), i32);
    expect_map(meta_layout(instruction, {}, 1), 1,
               [](int w, int g, int t, int) { return Place{16 * w + g + 8 * (t & 1), t >> 1}; });
  }
}

TEST(Instructions, APermutedDepthIsTheSameForBothOperands) {
  const Instruction instruction = instruction_of("sm_80", f16);
  const WarpSplit split{.widened = true};
  const layout::Fragment a = a_layout(instruction, split, 16, 64), b = b_layout(instruction, split, 16, 64);
  // The hardware pairs element e of A's register 2r with element e of B's register r, in lanes of the same t.
  for (int t = 0; t < 4; ++t) {
    for (int i = 0; i < 16; ++i) {
      EXPECT_EQ(place_of(a, t, i / 2 * 4 + i % 2)[1], place_of(b, t, i)[0]);
      EXPECT_EQ(place_of(b, t, i)[0], 16 * t + i);
    }
  }
}

}  // namespace
}  // namespace kiln::compiler

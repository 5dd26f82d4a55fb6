#include "compiler/targets/instructions.h"

#include <fmt/format.h>

#include <array>

namespace kiln::compiler {
namespace {

using enum Family;
using layout::Digits;

constexpr bool warp = false, group = true, dense = false, sparse = true;
constexpr int row = 0, column = 1;

// Later rows of a kind are better.
constexpr auto table = std::to_array<Instruction>({
    {75, half, warp, dense, 16, 8, 8},
    {75, integer8, warp, dense, 8, 8, 16},
    {75, integer4, warp, dense, 8, 8, 32},
    {80, half, warp, dense, 16, 8, 16},
    {80, brain, warp, dense, 16, 8, 16},
    {80, tensor_float, warp, dense, 16, 8, 8},
    {80, real64, warp, dense, 8, 8, 4},
    {80, integer8, warp, dense, 16, 8, 32},
    {80, integer4, warp, dense, 16, 8, 64},
    {89, float8, warp, dense, 16, 8, 32},
    {90, real64, warp, dense, 16, 8, 8},
    {80, half, warp, sparse, 16, 8, 32},
    {80, brain, warp, sparse, 16, 8, 32},
    {80, tensor_float, warp, sparse, 16, 8, 16},
    {80, integer8, warp, sparse, 16, 8, 64},
    {89, float8, warp, sparse, 16, 8, 64},
    {90, half, group, dense, 64, 256, 16},
    {90, brain, group, dense, 64, 256, 16},
    {90, tensor_float, group, dense, 64, 256, 8},
    {90, float8, group, dense, 64, 256, 32},
    {90, integer8, group, dense, 64, 256, 32},
    {90, half, group, sparse, 64, 256, 32},
    {90, brain, group, sparse, 64, 256, 32},
    {90, tensor_float, group, sparse, 64, 256, 16},
    {90, float8, group, sparse, 64, 256, 64},
    {90, integer8, group, sparse, 64, 256, 64},
});

std::string ptx_type(DType type) {
  const std::string name(dtype_name(type));
  return is_signed_integer(type) ? "s" + name.substr(1) : name;
}

// The warp digits, where the operand has rows or columns along the given axes and else copies.
Digits warp_digits(const Instruction& instruction, const WarpSplit& split, int row_axis, int column_axis) {
  auto digit = [](int extent, int axis, int stride) {
    return layout::Digit{extent, axis, axis == layout::replica ? 0 : stride};
  };
  return {digit(instruction.warpgroup ? 4 : 1, row_axis, 16),
          digit(split.along_m, row_axis, split.tiles_m * instruction.m),
          digit(split.along_n, column_axis, split.width),
          {split.copies}};
}

int row_halves(const Instruction& instruction) { return instruction.m == 8 ? 1 : 2; }

// An operand's digits along K: within a register, over lanes, and over registers.
struct DepthDigits {
  layout::Digit packed, lane, rest;
};

DepthDigits depth_digits(const WarpSplit& split, int bits, int depth, int axis) {
  const int packed = std::max(32 / bits, 1), rest = depth / (4 * packed);
  if (split.widened) return {{packed, axis, 1}, {4, axis, depth / 4}, {rest, axis, packed}};
  return {{packed, axis, 1}, {4, axis, packed}, {rest, axis, 4 * packed}};
}

}  // namespace

std::optional<Family> family_of(DType type) {
  switch (type) {
    case f16: return half;
    case bf16: return brain;
    case f32: return tensor_float;
    case f64: return real64;
    case e4m3:
    case e5m2: return float8;
    case i8:
    case u8: return integer8;
    case i4:
    case u4: return integer4;
    default: return std::nullopt;
  }
}

DType Instruction::accumulator() const {
  if (family == real64) return f64;
  return family == integer8 || family == integer4 ? i32 : f32;
}

bool Instruction::has_width(int width) const {
  return width <= n && width % (family == integer8 && width > 24 ? 16 : 8) == 0;
}

std::optional<Instruction> find_instruction(const Target& target, Family family, bool warpgroup, bool is_sparse) {
  // From sm_90 on, ptxas emulates the 4-bit mma.sync; on sm_90 the fp8 one too. Widening is faster.
  const bool emulated = (family == integer4 && target.version >= 90) || (family == float8 && target.version == 90);
  if (warpgroup ? !target.has_wgmma : emulated) return std::nullopt;
  std::optional<Instruction> best;
  for (const Instruction& entry : table) {
    if (entry.first_version <= target.version && entry.family == family && entry.warpgroup == warpgroup &&
        entry.sparse == is_sparse) {
      best = entry;
    }
  }
  return best;
}

MatrixCall matrix_call(const Instruction& instruction, int n, DType a, DType b, bool a_in_registers) {
  auto operand = [](DType type) { return type == f32 ? "tf32" : ptx_type(type); };
  const std::string d = ptx_type(instruction.accumulator()),
                    shape = fmt::format("m{}n{}k{}", instruction.m, n, instruction.k);
  const std::string spelling =
      instruction.warpgroup
          ? fmt::format("wgmma.mma_async{}.sync.aligned.{}.{}.{}.{}", instruction.sparse ? ".sp" : "", shape, d,
                        operand(a), operand(b))
          : fmt::format("mma{}.sync.aligned.{}.row.col.{}.{}.{}.{}", instruction.sparse ? ".sp::ordered_metadata" : "",
                        shape, d, operand(a), operand(b), d);
  return {spelling, instruction.warpgroup,    instruction.sparse, a_in_registers, instruction.m, n, instruction.k, a,
          b,        instruction.accumulator()};
}

layout::Fragment accumulator_layout(const Instruction& instruction, const WarpSplit& split) {
  const int step = split.interleaved;
  return layout::Fragment{{{2, column, step},
                           {row_halves(instruction), row, 8},
                           {step, column, 1},
                           {split.width / (8 * step), column, 8 * step},
                           {split.tiles_m, row, instruction.m}},
                          {{4, column, 2 * step}, {8, row, 1}},
                          warp_digits(instruction, split, row, column)}
      .simplified();
}

layout::Fragment a_layout(const Instruction& instruction, const WarpSplit& split, int bits, int depth) {
  const DepthDigits k = depth_digits(split, bits, depth, column);
  return layout::Fragment{{k.packed, {row_halves(instruction), row, 8}, k.rest, {split.tiles_m, row, instruction.m}},
                          {k.lane, {8, row, 1}},
                          warp_digits(instruction, split, row, layout::replica)}
      .simplified();
}

layout::Fragment b_layout(const Instruction& instruction, const WarpSplit& split, int bits, int depth) {
  const DepthDigits k = depth_digits(split, bits, depth, row);
  const int step = split.interleaved;
  return layout::Fragment{{k.packed, k.rest, {step, column, 1}, {split.width / (8 * step), column, 8 * step}},
                          {k.lane, {8, column, step}},
                          warp_digits(instruction, split, layout::replica, column)}
      .simplified();
}

DType meta_word(const Instruction& instruction) { return instruction.k == 64 ? i32 : i16; }

int steps_per_meta_register(const Instruction& instruction, int steps) {
  return meta_word(instruction) == i16 && steps % 2 == 0 ? 2 : 1;
}

layout::Fragment meta_layout(const Instruction& instruction, const WarpSplit& split, int steps) {
  const bool whole_words = meta_word(instruction) == i32;
  const layout::Digit lower_rows{2, row, 8}, word{2, column, 1};
  const int sharing = steps_per_meta_register(instruction, steps);
  const layout::Digit selector = sharing == 2 ? layout::Digit{2, column, 2} : layout::Digit{2};
  return layout::Fragment{{whole_words ? layout::Digit{} : lower_rows,
                           {steps / sharing, column, 2 * sharing},
                           {split.tiles_m, row, instruction.m}},
                          whole_words ? Digits{lower_rows, word, {8, row, 1}} : Digits{word, selector, {8, row, 1}},
                          warp_digits(instruction, split, row, layout::replica)}
      .simplified();
}

}  // namespace kiln::compiler

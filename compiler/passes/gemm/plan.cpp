#include "compiler/passes/gemm/plan.h"

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

int divide_up(int64_t a, int64_t b) { return static_cast<int>(llvm::divideCeilSigned(a, b)); }

// The type of `family` that holds every value of `type`.
std::optional<DType> widened(DType type, Family family, bool allow_tf32) {
  const bool tiny = bit_width(type) <= 8 && type != e8m0;
  if (family_of(type) == family) return type != f32 || allow_tf32 ? std::optional(type) : std::nullopt;
  switch (family) {
    case Family::integer8:
      if (type == i4 || type == u4) return type == i4 ? i8 : u8;
      break;
    case Family::float8:
      if (type == e2m1) return e4m3;
      break;
    case Family::half:
      if (tiny) return f16;
      break;
    case Family::brain:
      if (tiny) return bf16;
      break;
    case Family::tensor_float:
      if (tiny || type == f16 || type == bf16) return f32;
      break;
    case Family::real64:
      if (is_float(type) || bit_width(type) < 64) return f64;
      break;
    case Family::integer4: break;
  }
  return std::nullopt;
}

// The families to try, fastest first.
SmallVector<Family> families_for(tile::GemmOp gemm) {
  using enum Family;
  if (llvm::is_contained({dtype_of(gemm.getA()), dtype_of(gemm.getB()), dtype_of(gemm.getC())}, f64)) return {real64};
  // An i32 sum of 8-bit products is exact to this depth; beyond it only an i32 `c` may wrap.
  constexpr int exact_depth = 1 << 15;
  if (gemm.getK() > exact_depth && bits_of(gemm.getC()) != 32) return {};
  if (is_integer(dtype_of(gemm.getC()))) return {integer4, integer8};
  return {integer4, integer8, float8, half, brain, tensor_float};
}

// Whether rows of the result should stay within a warp: they are reduced, or become another gemm's A.
bool wants_whole_rows(tile::GemmOp gemm) {
  if (is_fragment(gemm.getA())) return true;
  for (Operation& later : llvm::make_range(gemm->getIterator(), gemm->getBlock()->end())) {
    auto next = dyn_cast<tile::GemmOp>(later);
    if (next && is_fragment(next.getA()) && next.getM() == gemm.getM()) return true;
  }
  return llvm::any_of(users_of(gemm.getC()), [](Operation* user) {
    return isa<tile::ReduceOp>(user) && cast<tile::ReduceOp>(user).getAxis() == 1;
  });
}

// The best way to share the accumulator among warps or warpgroups; that of an earlier gemm, if it serves.
std::optional<WarpSplit> choose_split(tile::GemmOp gemm, const Instruction& instruction) {
  const int unit = instruction.warpgroup ? 4 : 1, units = threads_of(gemm) / layout::warp_size / unit;
  const layout::Fragment* existing = layout_of(gemm.getC());
  SmallVector<WarpSplit> splits;
  for (int along_m = 1; along_m <= units; ++along_m) {
    for (int along_n = 1; along_m * along_n <= units; ++along_n) {
      if (units % (along_m * along_n) != 0) continue;
      if (const auto asked = gemm.getWarps(); asked && ((*asked)[0] != along_m * unit || (*asked)[1] != along_n))
        continue;
      const int tiles_m = divide_up(gemm.getM(), along_m * instruction.m),
                tiles_n = divide_up(gemm.getN(), along_n * 8);
      const WarpSplit split{along_m, along_n, units / (along_m * along_n), tiles_m, tiles_n * 8};
      const bool exact = tiles_m * along_m * instruction.m == gemm.getM() && split.width * along_n == gemm.getN();
      if (instruction.warpgroup && !exact) continue;
      if (existing && *existing == accumulator_layout(instruction, split)) return split;
      splits.push_back(split);
    }
  }
  if (splits.empty()) return std::nullopt;
  const bool whole_rows = instruction.warpgroup || wants_whole_rows(gemm), whole_columns = is_fragment(gemm.getB());
  auto cost = [&](const WarpSplit& split) {
    const auto [along_m, along_n, copies, tiles_m, width, widened, interleaved] = split;
    const int crossings = whole_rows ? along_n : whole_columns ? along_m : 0;
    return std::tuple(tiles_m * width, crossings, (tiles_m * instruction.m + width) * 64 + along_m * along_n);
  };
  return *llvm::min_element(splits, [&](const WarpSplit& a, const WarpSplit& b) { return cost(a) < cost(b); });
}

bool plan_warpgroups(tile::GemmOp gemm, GemmPlan& plan) {
  constexpr int warpgroup = 128, register_file = 65536, other_registers = 32;
  const int threads = threads_of(gemm);
  const auto split = threads % warpgroup == 0 && gemm.getK() % plan.instruction.k == 0
                         ? choose_split(gemm, plan.instruction)
                         : std::nullopt;
  if (!split || is_too_narrow_for_wgmma(gemm)) return false;
  // Each instruction must fit the registers that a thread starts with, even beside a producer.
  const int entry_registers = register_file / std::min(threads + warpgroup, 1024) / 8 * 8;
  int n = split->width;
  while (split->width % n != 0 || !plan.instruction.has_width(n) || n / 2 > entry_registers - other_registers) n -= 8;
  const MatrixView b = MatrixView::of(gemm.getB(), gemm.getTransposeB() ? 1 : 0);
  const bool b_in_place =
      dtype_of(gemm.getB()) == plan.b && readable_layout(b, n, plan.instruction.k * bit_width(plan.b) / 8);
  if (!b_in_place && kernel_of(gemm)->hasAttr(frugal_attribute)) return false;
  plan.instruction.n = n;
  plan.split = *split;
  return true;
}

// The width of the elements that an operand is made from.
int source_bits(Value operand) {
  int bits = bits_of(operand);
  if (is_shared(operand)) return bits;
  for (Operation* user : users_of(root_of(operand))) {
    auto loop = isa<tile::StoreOp>(user) ? user->getParentOfType<tile::ParallelOp>() : nullptr;
    if (!loop) continue;
    for (const ElementAccess& access : accesses_in(loop)) {
      if (access.reads && !is_fragment(access.memory)) bits = std::min(bits, bits_of(access.memory));
    }
  }
  return bits;
}

// Operands that are widened on the way cannot use ldmatrix. With K permuted, each lane loads up to 16 bytes of them.
void widen_loads(tile::GemmOp gemm, GemmPlan& plan) {
  constexpr int most_operand_registers = 96;
  const int bits = bit_width(plan.a), narrowest = std::min(source_bits(gemm.getA()), source_bits(gemm.getB()));
  auto along_k = [](Value operand, int axis) {
    const MatrixView view = MatrixView::of(operand, axis);
    return is_fragment(operand) ? !layout_of(operand) : unit_axis_of(operand) == view.depth_axis;
  };
  if (narrowest >= bits || gemm.getMeta() || !along_k(gemm.getA(), gemm.getTransposeA() ? 0 : 1) ||
      !along_k(gemm.getB(), gemm.getTransposeB() ? 1 : 0)) {
    return;
  }
  const int lines = plan.split.tiles_m * plan.instruction.m + plan.split.width;
  for (int depth = 4 * 128 / narrowest; depth >= plan.instruction.k; depth /= 2) {
    if (gemm.getK() % depth != 0 || lines * depth * bits / (32 * layout::warp_size) > most_operand_registers) continue;
    plan.depth = depth;
    plan.split.widened = true;
    return;
  }
}

// Bytes that lie along N come through ldmatrix in pairs, which then serve two instructions.
void interleave_columns(tile::GemmOp gemm, GemmPlan& plan) {
  const MatrixView view = MatrixView::of(gemm.getB(), gemm.getTransposeB() ? 1 : 0);
  if (!is_shared(gemm.getB()) || bits_of(gemm.getB()) != 8 || bit_width(plan.b) != 16 ||
      unit_axis_of(gemm.getB()) != view.other_axis || plan.split.width % 16 != 0)
    return;
  plan.split.interleaved = 2;
  const layout::Fragment* existing = layout_of(gemm.getC());
  if (existing && *existing != accumulator_layout(plan.instruction, plan.split)) plan.split.interleaved = 1;
}

}  // namespace

bool is_too_narrow_for_wgmma(tile::GemmOp gemm) {
  return gemm.getN() <= 8 && is_fragment(gemm.getA()) && bits_of(gemm.getA()) == 16 && !gemm.getMeta();
}

std::optional<GemmPlan> plan_gemm(tile::GemmOp gemm) {
  const Target target = target_of(gemm);
  const bool sparse = static_cast<bool>(gemm.getMeta()), pairs = sparse && dtype_of(gemm.getA()) == f32;
  for (const Family family : families_for(gemm)) {
    const auto a = widened(dtype_of(gemm.getA()), family, gemm.getTf32() || pairs);
    const auto b = widened(dtype_of(gemm.getB()), family, gemm.getTf32() || pairs);
    if (!a || !b || (sparse && pairs != (family == Family::tensor_float))) continue;
    if (const auto instruction = find_instruction(target, family, /*warpgroup=*/true, sparse)) {
      GemmPlan plan{*instruction, *a, *b};
      if (plan_warpgroups(gemm, plan)) return plan;
    }
    if (const auto instruction = find_instruction(target, family, /*warpgroup=*/false, sparse)) {
      GemmPlan plan{*instruction, *a, *b, choose_split(gemm, *instruction).value_or(WarpSplit{}), instruction->k};
      widen_loads(gemm, plan);
      interleave_columns(gemm, plan);
      return plan;
    }
  }
  return std::nullopt;
}

}  // namespace kiln::compiler

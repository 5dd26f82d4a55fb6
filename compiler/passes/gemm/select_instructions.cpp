// Turns each gemm into tensor-core instructions, or into scalar loops where none applies.
// Needs: shared tiles oriented. Guarantees: no `tile.gemm` is left, and the operands of each `tile.mma` have the types
// and layouts of its instruction.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/operands.h"
#include "compiler/passes/gemm/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "dialects/layout/mapping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

struct Product {
  Matrix a, b, meta;
};

// The type in which a sum of `part` is added to a `c`.
DType sum_type(DType c, DType part) {
  if (is_integer(c)) return c;
  return c == f64 || part == f64 ? f64 : f32;
}

void issue(Builder& builder, const GemmPlan& plan, const Matrix& a, const Matrix& b, Value meta, Value c) {
  const Instruction& instruction = plan.instruction;
  builder.make<tile::MmaOp>(a.tile, b.tile, c, meta, Value(), ArrayRef{instruction.m, instruction.n, instruction.k},
                            instruction.warpgroup, a.transposed, b.transposed);
}

// Whether wgmma can read `matrix` where it is. The tile's panels are narrowed if that helps.
bool read_in_place(const Matrix& matrix, DType type, int width, int depth) {
  const MatrixView view = MatrixView::of(matrix.tile, matrix.stored_axis(matrix.depth_axis));
  const auto layout =
      dtype_of(matrix.tile) == type ? readable_layout(view, width, depth * bit_width(type) / 8) : std::nullopt;
  if (layout) set_layout(view.root.getDefiningOp(), *layout);
  return layout.has_value();
}

void multiply_by_warpgroups(Builder& builder, const GemmPlan& plan, Product product, Value c) {
  const Instruction& instruction = plan.instruction;
  if (!read_in_place(product.b, plan.b, instruction.n, instruction.k)) {
    const Matrix& b = product.b;
    remark(builder.getLoc(),
           "wgmma cannot read " + name_of(b.tile) + " as it lies, so it is copied within shared memory",
           "swap the operands, since the left one may come from registers");
    // wgmma reads 16-bit elements either way, so the copy need not transpose.
    const bool lies_across =
        is_shared(b.tile) && unit_axis_of(b.tile) == MatrixView::of(b.tile, b.stored_axis(0)).other_axis;
    const bool across = lies_across && bit_width(plan.b) == 16 && instruction.n % 16 == 0;
    product.b = in_shared(builder, b, plan.b, !across);
    read_in_place(product.b, plan.b, instruction.n, instruction.k);
  }
  if (!read_in_place(product.a, plan.a, instruction.m, instruction.k / (instruction.sparse ? 2 : 1))) {
    product.a = in_registers(builder, product.a, plan.a,
                             a_layout(instruction, plan.split, bit_width(plan.a), product.a.depth()));
  }
  const Value meta = instruction.sparse
                         ? load_meta(builder, product.meta, plan, builder.number(0), product.b.depth() / instruction.k)
                         : Value();
  issue(builder, plan, product.a, product.b, meta, c);
}

void multiply_by_warps(Builder& builder, const GemmPlan& plan, Product product, Value c) {
  const int kept = plan.depth / (plan.instruction.sparse ? 2 : 1), bits = bit_width(plan.a);
  const int steps = static_cast<int>(llvm::divideCeil(product.b.depth(), plan.depth));
  const layout::Fragment for_a = a_layout(plan.instruction, plan.split, bits, kept),
                         for_b = b_layout(plan.instruction, plan.split, bits, plan.depth);
  auto arrange = [&](Matrix& matrix, DType type, layout::Fragment layout) {
    if (!is_fragment(matrix.tile)) return false;
    layout.reg.push_back({steps, matrix.depth_axis, layout.span(matrix.depth_axis)});
    matrix = in_registers(builder, matrix, type, layout);
    return true;
  };
  const bool a_in_registers = arrange(product.a, plan.a, for_a), b_in_registers = arrange(product.b, plan.b, for_b);
  auto step = [&](Int index) {
    const Value a = load_operand(builder, product.a, index * kept, plan.a, for_a);
    const Value b = load_operand(builder, product.b, index * plan.depth, plan.b, for_b);
    issue(builder, plan, {a}, {b}, plan.instruction.sparse ? load_meta(builder, product.meta, plan, index, 1) : Value(),
          c);
  };
  if (a_in_registers || b_in_registers || (plan.instruction.sparse && is_fragment(product.meta.tile))) {
    for (int index = 0; index < steps; ++index) step(builder.number(index));
  } else {
    constexpr int most_unrolled = 8;
    builder.repeat(steps, 1, steps <= most_unrolled ? 0 : most_unrolled, "step", step);
  }
}

void multiply(Builder& builder, const GemmPlan& plan, const Product& product, Value c) {
  (plan.instruction.warpgroup ? multiply_by_warpgroups : multiply_by_warps)(builder, plan, product, c);
}

// Adds `part` to the columns of `c` from `first` on.
void add_part(Builder& builder, Value part, Value c, int first) {
  const DType type = sum_type(dtype_of(c), dtype_of(part));
  builder.parallel(shape_of(part), "add the product to " + name_of(c), [&](ValueRange at) {
    const SmallVector<Value> in_c{at[0], builder(at[1]) + first};
    const Value old = builder.load(c, in_c, type);
    const Value sum = builder.combine(tile::Reduction::sum, type, old, builder.load(part, at, type));
    builder.make<tile::StoreOp>(builder.convert(sum, type, dtype_of(c)), c, in_c);
  });
}

Value cleared(Builder& builder, Value fragment) {
  builder.make<tile::FillOp>(fragment, builder.constant(dtype_of(fragment), 0));
  return fragment;
}

void use_tensor_cores(Builder& builder, tile::GemmOp gemm, GemmPlan plan) {
  constexpr int promotion_depth = 128, most_accumulator_registers = 192;
  const Product product{Matrix::a_of(gemm), Matrix::b_of(gemm), Matrix::meta_of(gemm)};
  const Value c = gemm.getC();
  const DType type = plan.instruction.accumulator();
  const int depth = static_cast<int>(gemm.getK());
  const bool promote = plan.instruction.family == Family::float8 && !gemm.getFastAccum() &&
                       (depth > promotion_depth || !clear_before(gemm, c));
  const layout::Fragment whole = accumulator_layout(plan.instruction, plan.split);
  if (root_of(c) == c && !layout_of(c)) set_layout(c.getDefiningOp(), whole);
  const bool is_operand = llvm::is_contained({root_of(gemm.getA()), root_of(gemm.getB())}, root_of(c));
  if (root_of(c) == c && dtype_of(c) == type && *layout_of(c) == whole && !promote && !is_operand)
    return multiply(builder, plan, product, c);

  // The product is formed apart and then added: half of its columns at a time, if two accumulators would not fit.
  int width = static_cast<int>(gemm.getN());
  if (plan.instruction.warpgroup && plan.split.along_n == 1 && 2 * whole.registers() > most_accumulator_registers &&
      width % 32 == 0 && !is_operand) {
    plan.split.width = width /= 2;
    plan.instruction.n = std::gcd(plan.instruction.n, width);
  }
  const int chunk = promote && !is_operand ? promotion_depth : depth;
  for (int start = 0; start < depth; start += chunk) {
    const int size = std::min(chunk, depth - start), share = depth / product.a.depth();
    Product piece{product.a.slice(builder, 1, start / share, size / share), product.b.slice(builder, 0, start, size),
                  product.meta};
    if (plan.instruction.sparse) {
      const int per_word = depth / product.meta.depth();
      piece.meta = product.meta.slice(builder, 1, start / per_word, size / per_word);
    }
    for (int first = 0; first < gemm.getN(); first += width) {
      const Value part =
          builder.alloc(type, {gemm.getM(), width}, accumulator_layout(plan.instruction, plan.split), "product");
      const Matrix columns = piece.b.slice(builder, 1, first, width);
      multiply(builder, plan, {piece.a, columns, piece.meta}, cleared(builder, part));
      add_part(builder, part, c, first);
    }
  }
}

// A few steps of K at a time are loaded into registers, so that each load is wide and serves many products.
void use_scalar_units(Builder& builder, tile::GemmOp gemm) {
  const Value c = gemm.getC();
  const bool wide = dtype_of(gemm.getA()) == f64 || dtype_of(gemm.getB()) == f64;
  const DType type = is_integer(dtype_of(c)) ? (bits_of(c) == 64 ? i64 : i32) : sum_type(dtype_of(c), wide ? f64 : f32);
  Matrix a = Matrix::a_of(gemm), b = Matrix::b_of(gemm);
  for (Matrix* matrix : {&a, &b}) {
    if (is_fragment(matrix->tile)) *matrix = in_shared(builder, *matrix, dtype_of(matrix->tile));
  }
  const bool direct = root_of(c) == c && dtype_of(c) == type;
  const Value sums = direct ? c : cleared(builder, builder.alloc(type, shape_of(c), /*shared=*/false, "product"));
  const int64_t share = gemm.getM() * gemm.getN() / threads_of(gemm);
  if (!layout_of(sums)) {
    // Lanes form 4 rows of 8, so that each thread's elements are near square.
    const bool along_n = unit_axis_of(b.tile) == MatrixView::of(b.tile, b.stored_axis(0)).other_axis;
    layout::Fragment layout = layout::spread({{gemm.getM(), std::min<int64_t>(gemm.getN(), along_n ? 32 : 8)}},
                                             threads_of(gemm), 1, along_n && share >= 4 ? 4 : 1);
    layout.reg.push_back({static_cast<int>(llvm::divideCeil(gemm.getN(), layout.span(1))), 1, layout.span(1)});
    set_layout(sums.getDefiningOp(), layout);
  }
  const int step = static_cast<int>(std::gcd<int64_t>(gemm.getK(), 4));
  builder.repeat(static_cast<int>(gemm.getK()), step, 2, "step", [&](Int start) {
    auto load = [&](const Matrix& matrix) {
      layout::Fragment layout = layout::without_axis(*layout_of(sums), matrix.depth_axis);
      for (layout::Digits* digits : {&layout.reg, &layout.lane, &layout.warp}) {
        for (layout::Digit& digit : *digits)
          digit.axis = digit.axis == layout::replica ? digit.axis : 1 - matrix.depth_axis;
      }
      layout.reg.push_back({step, matrix.depth_axis, 1});
      return load_operand(builder, matrix, start, type, layout.simplified());
    };
    const Value left = load(a), right = load(b);
    auto loop = builder.parallel(shape_of(c), "multiply and add", [&](ValueRange at) {
      Value sum = builder.load(sums, at);
      for (int k = 0; k < step; ++k) {
        const Value x = builder.load(left, {at[0], builder.number(k)}),
                    y = builder.load(right, {builder.number(k), at[1]});
        const Value term =
            is_float(type) ? Value(builder.make<arith::MulFOp>(x, y)) : builder.make<arith::MulIOp>(x, y);
        sum = builder.combine(tile::Reduction::sum, type, sum, term);
      }
      builder.make<tile::StoreOp>(sum, sums, at);
    });
    set_layout(loop, *layout_of(sums));
  });
  if (!direct) add_part(builder, sums, c, 0);
}

void explain(tile::GemmOp gemm, const std::optional<GemmPlan>& plan) {
  const std::string_view a = dtype_name(dtype_of(gemm.getA())), b = dtype_name(dtype_of(gemm.getB()));
  const Target target = target_of(gemm);
  if (!plan)
    return remark(
        gemm,
        fmt::format("{} has no tensor-core instruction that is exact for {} times {}; this gemm uses scalar code",
                    target.arch, a, b),
        "use 16-bit operands, or for f32 allow tf32");
  if (plan->a != dtype_of(gemm.getA()) || plan->b != dtype_of(gemm.getB())) {
    remark(gemm, fmt::format("{} times {} is widened to {} times {}", a, b, dtype_name(plan->a), dtype_name(plan->b)),
           "the narrow one is converted most cheaply as the left operand");
  }
  const layout::Fragment layout = accumulator_layout(plan->instruction, plan->split);
  const auto depth = static_cast<int64_t>(llvm::alignTo(gemm.getK(), plan->instruction.k));
  if (layout.span(0) != gemm.getM() || layout.span(1) != gemm.getN() || depth != gemm.getK()) {
    remark(gemm,
           fmt::format("{}x{}x{} is padded to {}x{}x{}", gemm.getM(), gemm.getN(), gemm.getK(), layout.span(0),
                       layout.span(1), depth),
           "use those extents, or fewer threads");
  }
  if (target.has_wgmma && !plan->instruction.warpgroup && plan->a != f64 && !is_too_narrow_for_wgmma(gemm)) {
    remark(gemm, "this gemm uses mma.sync, which has two thirds of wgmma's speed",
           "wgmma needs a multiple of 128 threads, of 64 rows, of 8 columns and of 32 bytes of K");
  }
}

}  // namespace

void select_instructions(tile::KernelOp kernel) {
  for (tile::GemmOp gemm : collect<tile::GemmOp>(kernel)) {
    const int warps = threads_of(gemm) / layout::warp_size;
    if (const auto asked = gemm.getWarps(); asked && warps % ((*asked)[0] * (*asked)[1]) != 0) {
      emitError(gemm.getLoc(), fmt::format("a split of {} by {} warps does not divide the block's {}", (*asked)[0],
                                           (*asked)[1], warps))
              .attachNote()
          << "help: change the split or the number of threads";
      return;
    }
    Builder builder(gemm);
    std::optional<GemmPlan> plan = plan_gemm(gemm);
    if (!plan && gemm.getMeta()) {
      remark(gemm, target_of(gemm).arch + " has no sparse instruction for these types; A is expanded to dense",
             "a dense gemm is as fast there");
      gemm.getAMutable().set(expand_sparse(builder, gemm));
      gemm.getMetaMutable().clear();
      gemm.setTransposeA(false);
      gemm.setTf32(true);
      plan = plan_gemm(gemm);
    }
    explain(gemm, plan);
    if (plan) {
      use_tensor_cores(builder, gemm, *plan);
    } else {
      use_scalar_units(builder, gemm);
    }
    gemm.erase();
  }
}

}  // namespace kiln::compiler

#include "compiler/passes/gemm/operands.h"

#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// `count` bits of a row's metadata, from bit `index * count`, as the low bits of an i32.
Int meta_bits(Builder& builder, const Matrix& meta, Int row, Int index, int count) {
  const int word_bits = bits_of(meta.tile);
  auto word = [&](Int column) {
    const Value stored = meta.element(builder, row, column, dtype_of(meta.tile));
    return builder(word_bits == 32 ? stored : builder.fold<arith::ExtUIOp>(builder.getI32Type(), stored));
  };
  if (word_bits > count) return word(index / (word_bits / count)) >> index % (word_bits / count) * count;
  Int bits = builder.number(0);
  for (int part = 0; part < count / word_bits; ++part)
    bits = bits | word(index * (count / word_bits) + part) << part * word_bits;
  return bits;
}

}  // namespace

int Matrix::extent(int axis) const { return static_cast<int>(shape_of(tile)[stored_axis(axis)]); }

Value Matrix::element(Builder& builder, Int row, Int column, DType type) const {
  const Int inside = (depth_axis == 0 ? row : column) < depth();
  SmallVector<Value, 2> at{min(row, extent(0) - 1), min(column, extent(1) - 1)};
  if (transposed) std::swap(at[0], at[1]);
  const Value value = builder.load(tile, at, type);
  return builder.fold<arith::SelectOp>(inside, value, builder.zero(value.getType()));
}

Matrix Matrix::slice(Builder& builder, int axis, int start, int size) const {
  if (size == extent(axis)) return *this;
  SmallVector<int64_t> sizes(shape_of(tile));
  SmallVector<Value> offsets(2, builder.number(0));
  sizes[stored_axis(axis)] = size;
  offsets[stored_axis(axis)] = builder.number(start);
  const auto type =
      tile::BufferType::get(builder.getContext(), sizes, tile::element_of(tile.getType()), is_shared(tile));
  return {builder.make<tile::SliceOp>(type, tile, offsets, sizes), transposed, depth_axis};
}

Value load_operand(Builder& builder, const Matrix& matrix, Int start, DType type, const layout::Fragment& layout) {
  const SmallVector<int64_t> shape{layout.span(0), layout.span(1)};
  const Value operand = builder.alloc(type, shape, layout, name_of(matrix.tile) + "_operand");
  auto loop = builder.parallel(shape, "load " + name_of(matrix.tile) + " for the tensor cores", [&](ValueRange at) {
    SmallVector<Int, 2> from{builder(at[0]), builder(at[1])};
    from[matrix.depth_axis] = from[matrix.depth_axis] + start;
    builder.make<tile::StoreOp>(matrix.element(builder, from[0], from[1], type), operand, at);
  });
  set_layout(loop, layout);
  return operand;
}

Matrix in_registers(Builder& builder, const Matrix& matrix, DType type, const layout::Fragment& layout) {
  const Value tile = matrix.tile;
  const bool usable = is_fragment(tile) && root_of(tile) == tile && !matrix.transposed && dtype_of(tile) == type &&
                      layout.span(0) == matrix.extent(0) && layout.span(1) == matrix.extent(1);
  if (usable && !layout_of(tile)) set_layout(tile.getDefiningOp(), layout);
  if (usable && *layout_of(tile) == layout.simplified()) return matrix;
  return {load_operand(builder, matrix, builder.number(0), type, layout), false, matrix.depth_axis};
}

Matrix in_shared(Builder& builder, const Matrix& matrix, DType type, bool along_k) {
  const ArrayRef<int64_t> shape = shape_of(matrix.tile);
  const Value copy = builder.alloc(type, shape, /*shared=*/true, name_of(matrix.tile) + "_operand");
  set_layout(copy.getDefiningOp(),
             layout::Shared::choose(shape, bit_width(type),
                                    matrix.stored_axis(along_k ? matrix.depth_axis : 1 - matrix.depth_axis)));
  builder.copy(matrix.tile, copy);
  return {copy, matrix.transposed, matrix.depth_axis};
}

Value load_meta(Builder& builder, const Matrix& meta, const GemmPlan& plan, Int first, int steps) {
  const layout::Fragment layout = meta_layout(plan.instruction, plan.split, steps);
  const DType word = meta_word(plan.instruction);
  const SmallVector<int64_t> shape{layout.span(0), layout.span(1)};
  const Value registers = builder.alloc(word, shape, layout, "meta_operand");
  auto loop = builder.parallel(shape, "load " + name_of(meta.tile) + " for the tensor cores", [&](ValueRange at) {
    const Int bits = meta_bits(builder, meta, builder(at[0]), builder(at[1]) + first * 2, bit_width(word));
    // Zero, which is what lies out of range, is not a legal nibble. Every legal one has bit 2 or bit 3.
    constexpr int bit_2 = 0x44444444;
    const Int legal = bits | (((bits >> 1) & bit_2) ^ bit_2);
    builder.make<tile::StoreOp>(builder.convert(legal, i32, word), registers, at);
  });
  set_layout(loop, layout);
  return registers;
}

Value expand_sparse(Builder& builder, tile::GemmOp gemm) {
  const Matrix values = Matrix::a_of(gemm);
  const DType type = dtype_of(values.tile);
  const SmallVector<int64_t> shape{gemm.getM(), gemm.getK()};
  const Value dense = builder.alloc(type, shape, /*shared=*/false, "dense");
  builder.parallel(shape, "put the zeros back into " + name_of(values.tile), [&](ValueRange at) {
    const int size = type == f32 ? 2 : 4;
    const Int row = builder(at[0]), group = builder(at[1]) / size, place = builder(at[1]) % size;
    const Int nibble = meta_bits(builder, Matrix::meta_of(gemm), row, group, 4);
    Value element = builder.zero(tile::scalar_type(builder.getContext(), type));
    for (int kept = 0; kept < size / 2; ++kept) {
      const Int position = type == f32 ? (nibble >> 1) & 1 : (nibble >> 2 * kept) & 3;
      element = builder.make<arith::SelectOp>(equal(position, place),
                                              values.element(builder, row, group * (size / 2) + kept, type), element);
    }
    builder.make<tile::StoreOp>(element, dense, at);
  });
  return dense;
}

}  // namespace kiln::compiler

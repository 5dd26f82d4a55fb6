// Brings a gemm's operands into the types and places where its instruction wants them.
#pragma once

#include "compiler/passes/gemm/plan.h"
#include "compiler/support/builder.h"

namespace kiln::compiler {

/// One operand, read as the product sees it: A as (M, K), B as (K, N), metadata as (M, words).
struct Matrix {
  mlir::Value tile;
  bool transposed = false;
  int depth_axis = 1;

  static Matrix a_of(tile::GemmOp gemm) { return {gemm.getA(), gemm.getTransposeA(), 1}; }
  static Matrix b_of(tile::GemmOp gemm) { return {gemm.getB(), gemm.getTransposeB(), 0}; }
  static Matrix meta_of(tile::GemmOp gemm) { return {gemm.getMeta(), gemm.getTransposeMeta(), 1}; }

  int stored_axis(int axis) const { return transposed ? 1 - axis : axis; }
  int extent(int axis) const;
  int depth() const { return extent(depth_axis); }
  /// Past the end of K it is zero; past the other end, anything.
  mlir::Value element(Builder& builder, Int row, Int column, DType type) const;
  Matrix slice(Builder& builder, int axis, int start, int size) const;
};

/// A new fragment of `layout` with the part of `matrix` that starts at `start` along K.
mlir::Value load_operand(Builder& builder, const Matrix& matrix, Int start, DType type, const layout::Fragment& layout);
/// All of `matrix` as a fragment of `layout`: its own tile, if that can have the layout.
Matrix in_registers(Builder& builder, const Matrix& matrix, DType type, const layout::Fragment& layout);
/// A copy in shared memory, contiguous along K or across it.
Matrix in_shared(Builder& builder, const Matrix& matrix, DType type, bool along_k = true);

/// The metadata registers for `steps` instructions, from instruction `first` on.
mlir::Value load_meta(Builder& builder, const Matrix& meta, const GemmPlan& plan, Int first, int steps);
/// A new fragment with the zeros of a sparse gemm's A put back.
mlir::Value expand_sparse(Builder& builder, tile::GemmOp gemm);

}  // namespace kiln::compiler

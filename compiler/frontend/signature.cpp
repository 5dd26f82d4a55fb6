#include "compiler/frontend/signature.h"

#include <fmt/format.h>

#include "compiler/analysis/index_ranges.h"
#include "compiler/analysis/reduction.h"
#include "compiler/frontend/accesses.h"
#include "compiler/frontend/limits.h"
#include "compiler/support/module.h"
#include "runtime/launch/rules.h"
#include "runtime/launch/tape.h"

namespace kiln::compiler {

using namespace mlir;
using runtime::Argument;
using runtime::Expr;

namespace {

std::vector<Expr> extents_of(ValueRange values, const SourceLine& where, std::string_view whose) {
  std::vector<Expr> extents;
  for (const Value value : values) {
    std::optional<Expr> extent = host_expression(value);
    if (!extent) throw unknown_extent(where, whose, extents.size());
    extents.push_back(std::move(*extent));
  }
  return extents;
}

Argument::Kind kind_of(tile::TensorKind kind) {
  switch (kind) {
    case tile::TensorKind::input: return Argument::Kind::input;
    case tile::TensorKind::output: return Argument::Kind::output;
    case tile::TensorKind::inout: return Argument::Kind::inout;
    case tile::TensorKind::table: return Argument::Kind::table;
    case tile::TensorKind::workspace: return Argument::Kind::workspace;
    default: return Argument::Kind::zeroed_workspace;
  }
}

void add_reduction(tile::KernelOp kernel, runtime::Signature& signature) {
  Reduction found = Reduction::of(kernel);
  if (!found.obstacle.empty()) return;
  const DType type = tile::dtype_of(found.sums[0].getType());
  const int64_t bytes = found.part_size() * bit_width(type) / 8;
  signature.reduction = {host_expression(found.loop.getUpperBound()).value_or(Expr::constant(-1)), found.trip_cycles(),
                         static_cast<int>(std::min<int64_t>(bytes, 1 << 30))};
  const Expr tail{Expr::Op::split, runtime::kiln_tail}, parts{Expr::Op::split, runtime::kiln_parts};
  const SourceLine where = line_of(found.loop.getLoc());
  signature.arguments.push_back(
      {"partial_sums", Argument::Kind::workspace, type, {tail, parts, Expr::constant(found.part_size())}, where});
  signature.arguments.push_back({"arrivals", Argument::Kind::workspace, i64, {tail}, where});
}

}  // namespace

Error unknown_extent(const SourceLine& where, std::string_view whose, std::size_t axis) {
  return {where, fmt::format("the host cannot compute extent {} of {}", axis, whose),
          fmt::format("use at most {} integer operations on dims, integer scalars, sm_count() and constants",
                      frontend::most_host_operations)};
}

runtime::Signature signature_of(tile::KernelOp kernel) {
  runtime::Signature signature;
  signature.name = kernel.getTitle();
  for (Operation& op : *kernel.getBody()) {
    if (auto dim = dyn_cast<tile::DimOp>(op)) {
      signature.dims.push_back({dim.getTitle().str(), tile::dtype_of(dim.getType()), line_of(op.getLoc())});
    } else if (auto scalar = dyn_cast<tile::ScalarOp>(op)) {
      const DType type = tile::dtype_of(scalar.getType());
      signature.arguments.push_back({scalar.getTitle().str(),
                                     Argument::Kind::scalar,
                                     scalar.getIsUnsigned() ? frontend::unsigned_type(type) : type,
                                     {},
                                     line_of(op.getLoc())});
    } else if (auto tensor = dyn_cast<tile::TensorOp>(op)) {
      const SourceLine where = line_of(op.getLoc());
      signature.arguments.push_back({tensor.getTitle().str(), kind_of(tensor.getKind()),
                                     tile::dtype_of(tensor.getType()),
                                     extents_of(tensor.getExtents(), where, tensor.getTitle()), where});
    } else if (auto grid = dyn_cast<tile::GridOp>(op)) {
      signature.where = line_of(op.getLoc());
      signature.grid = extents_of(grid.getExtents(), signature.where, "the grid");
      signature.threads = static_cast<int>(grid.getThreads());
    }
  }
  add_reduction(kernel, signature);
  signature.narrow_test = IndexRanges(kernel, /*wide=*/false).narrow_test();
  const runtime::Tape solved(signature);  // refuses a dim that it cannot find
  return signature;
}

}  // namespace kiln::compiler

// Records dims, arguments and the grid.
#include <cstring>

#include "compiler/frontend/limits.h"
#include "compiler/frontend/scalars.h"
#include "compiler/frontend/signature.h"

namespace kiln {

using namespace frontend;
using detail::Title;

namespace {

Trace& declaring(Here where, std::string_view what) {
  Trace& trace = Trace::at(where);
  if (trace.scope().kind != Scope::Kind::kernel) {
    trace.refuse(fmt::format("{} is declared inside a loop or branch", what), "declare it at the start of the kernel");
  }
  return trace;
}

Trace& declaring(const Title& name, DType type) {
  Trace& trace = declaring(name.where(), name.text());
  check_type(trace, type);
  if (trace.ordering().declarations.size() >= most_declarations) {
    trace.refuse(fmt::format("this kernel has more than {} dims and arguments", most_declarations),
                 "pass a table of addresses, and use tensor_at");
  }
  return trace;
}

// Declarations in one C++ expression are traced in the compiler's order, so their place in the source must order them.
void note_declaration(Trace& trace, const Title& name, mlir::Operation* op) {
  std::vector<Declaration>& declarations = trace.ordering().declarations;
  const Here where = name.where();
  Declaration declaration{op, declarations.size(), where.line(), where.column()};
  for (const auto& [title, number] : trace.live_titles()) {
    if (std::strcmp(title->where().file_name(), where.file_name()) != 0 ||
        std::strcmp(title->where().function_name(), where.function_name()) != 0) {
      continue;
    }
    const Declaration& other = declarations[number];
    declaration.expression = other.expression;
    if (other.line == declaration.line && other.column == declaration.column && !mlir::isa<tile::DimOp>(op) &&
        !mlir::isa<tile::DimOp>(other.op)) {
      trace.refuse("two arguments are declared at one place, in an order that depends on the C++ compiler",
                   "declare each in a statement of its own");
    }
  }
  trace.live_titles().emplace_back(&name, declarations.size());
  declarations.push_back(declaration);
}

llvm::SmallVector<mlir::Value> host_extents(Trace& trace, const Operands& extents, std::string_view whose) {
  const llvm::SmallVector<mlir::Value> values = indices_of(trace, extents, "an extent");
  for (const auto [axis, value] : llvm::enumerate(values)) {
    if (!compiler::host_expression(value)) throw compiler::unknown_extent(line_of(trace.where()), whose, axis);
  }
  return values;
}

mlir::Type tensor_type(Trace& trace, DType type, std::size_t rank) {
  if (rank > most_tensor_axes) {
    trace.refuse(fmt::format("a tensor has at most {} axes, but this has {}", most_tensor_axes, rank), "merge axes");
  }
  return tile::TensorType::get(trace.context(), static_cast<int>(rank), tile::element_type(trace.context(), type));
}

Tensor declare_tensor(tile::TensorKind kind, const Title& name, DType type, const Operands& extents) {
  Trace& trace = declaring(name, type);
  const mlir::Type result = tensor_type(trace, type, extents.values().size());
  auto op = trace.make<tile::TensorOp>(result, kind, name.text(), host_extents(trace, extents, name.text()));
  note_declaration(trace, name, op);
  return Access::make<Tensor>(trace.record({op, type}));
}

}  // namespace

Title::~Title() {
  if (Trace* trace = Trace::current()) {
    std::erase_if(trace->live_titles(), [&](const auto& live) { return live.first == this; });
  }
}

Value dim(const Title& name, DType type) {
  Trace& trace = declaring(name, type);
  if (type != i32 && type != i64) {
    trace.refuse(fmt::format("a dim is i32 or i64, not {}", dtype_name(type)), "cast it where it is used");
  }
  auto op = trace.make<tile::DimOp>(trace.type(type), name.text());
  note_declaration(trace, name, op);
  return trace.wrap({op, type});
}

Value sm_count(Here where) {
  Trace& trace = Trace::at(where);
  return trace.wrap({trace.make<tile::SmCountOp>(trace.type(i32)), i32});
}

Value scalar(const Title& name, DType type) {
  Trace& trace = declaring(name, type);
  auto op = trace.make<tile::ScalarOp>(trace.type(type), name.text(), is_unsigned_integer(type));
  note_declaration(trace, name, op);
  return trace.wrap({op, type});
}

Tensor input(const Title& name, DType type, const Operands& extents) {
  return declare_tensor(tile::TensorKind::input, name, type, extents);
}

Tensor output(const Title& name, DType type, const Operands& extents) {
  return declare_tensor(tile::TensorKind::output, name, type, extents);
}

Tensor inout(const Title& name, DType type, const Operands& extents) {
  return declare_tensor(tile::TensorKind::inout, name, type, extents);
}

Tensor table(const Title& name, DType type, const std::vector<int>& extents) {
  return declare_tensor(tile::TensorKind::table, name, type, extents);
}

Tensor workspace(const Title& name, DType type, const Operands& extents, const WorkspaceOptions& options) {
  return declare_tensor(options.zeroed ? tile::TensorKind::zeroed_workspace : tile::TensorKind::workspace, name, type,
                        extents);
}

Tensor tensor_at(const Operand& address, DType type, const Operands& extents, const Operands& strides) {
  Trace& trace = Trace::at(address.where());
  check_type(trace, type);
  const DType given = address.value().dtype(Here());
  if (!is_integer(given) || (bit_width(given) != 64 && !is_literal(address.value()))) {
    trace.refuse(fmt::format("an address is i64 or u64, not {}", dtype_name(given)), "pass it in 64 bits");
  }
  const std::size_t rank = extents.values().size();
  if (strides.values().size() != rank) {
    trace.refuse(fmt::format("this tensor has {} extents but {} strides", rank, strides.values().size()),
                 "give one stride for each axis");
  }
  const mlir::Type result = tensor_type(trace, type, rank);
  const mlir::Value base = operand_as(trace, address.value(), i64);
  const auto sizes = indices_of(trace, extents, "an extent"), steps = indices_of(trace, strides, "a stride");
  return Access::make<Tensor>(trace.record({trace.make<tile::TensorAtOp>(result, base, sizes, steps), type}));
}

std::vector<Value> detail::grid(const Operands& extents, int threads, Here where) {
  Trace& trace = declaring(where, "the grid");
  for (tile::GridOp first : trace.kernel_block().getOps<tile::GridOp>()) {
    trace.refuse("this kernel already has a grid", "keep the indices that the first call returns",
                 {fmt::format("the first is at line {}", compiler::line_of(first.getLoc()).line)});
  }
  if (threads < 1 || threads > most_threads || threads % layout::warp_size != 0) {
    trace.refuse(fmt::format("a block cannot have {} threads", threads),
                 fmt::format("use a multiple of 32, up to {}", most_threads));
  }
  const auto sizes = host_extents(trace, extents, "the grid");
  auto op = trace.make<tile::GridOp>(mlir::ValueRange(sizes).getTypes(), sizes, threads);
  std::vector<Value> indices;
  for (const auto [index, extent] : llvm::zip(op.getIndices(), extents.values())) {
    const DType type = extent.dtype(Here());
    indices.push_back(trace.wrap({convert(trace, {index, index_type(type)}, type), type}));
  }
  return indices;
}

}  // namespace kiln

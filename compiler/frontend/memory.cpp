// Records elements, views, windows and the atomics on elements.
#include "compiler/frontend/accesses.h"
#include "compiler/frontend/scalars.h"

namespace kiln {

using namespace frontend;

namespace {

Record memory_of(Trace& trace, const Handle& handle) { return trace.lookup(handle, "Tensor or Tile"); }

void check_count(Trace& trace, mlir::Value memory, std::size_t given, const char* what) {
  const int rank = tile::rank_of(memory.getType());
  if (std::cmp_equal(given, rank)) return;
  trace.refuse(fmt::format("{}{} has {} {}, but is given {}", memory == root_of(memory) ? "" : "this view of ",
                           describe(memory), rank, rank == 1 ? "axis" : "axes", given),
               fmt::format("give one {} for each axis", what));
}

void check_axis(Trace& trace, mlir::Value memory, int axis) {
  const int rank = tile::rank_of(memory.getType());
  if (axis < 0 || axis >= rank) {
    trace.refuse(fmt::format("there is no axis {} in a rank of {}", axis, rank), "axes count from 0");
  }
}

mlir::Value view(Trace& trace, mlir::Value tensor, const std::vector<Slice>& parts) {
  llvm::SmallVector<int> kinds;
  llvm::SmallVector<mlir::Value> bounds;
  for (const Slice& part : parts) {
    kinds.push_back(static_cast<int>(part.bounds().size()));
    for (const Value& bound : part.bounds()) bounds.push_back(index_of(trace, bound, "a bound"));
  }
  if (bounds.empty()) return tensor;
  const int rank = static_cast<int>(kinds.size() - llvm::count(kinds, 1));
  const auto type = tile::TensorType::get(trace.context(), rank, tile::element_of(tensor.getType()));
  return trace.make<tile::ViewOp>(type, tensor, kinds, bounds);
}

std::int64_t span_length(Trace& trace, const Value& length, std::int64_t extent) {
  const auto known = known_integer(trace, length);
  if (!known) trace.refuse("the length of a tile's span must be a constant", "only its start may be a run-time value");
  if (*known < 1 || *known > extent) {
    trace.refuse(fmt::format("a span of {} does not fit an axis of {}", *known, extent),
                 fmt::format("give a length from 1 to {}", extent));
  }
  return *known;
}

mlir::Value slice(Trace& trace, mlir::Value whole, const std::vector<Slice>& parts) {
  if (llvm::all_of(parts, [](const Slice& part) { return part.bounds().empty(); })) return whole;
  const auto source = mlir::cast<tile::BufferType>(whole.getType());
  llvm::SmallVector<mlir::Value> offsets;
  llvm::SmallVector<std::int64_t> sizes, shape;
  for (const auto [part, extent] : llvm::zip(parts, source.getShape())) {
    const std::vector<Value>& bounds = part.bounds();
    mlir::Value start = index_of(trace, bounds.empty() ? Value(0) : bounds[0], "a bound");
    if (start.getType().isInteger(64)) {
      // What is out of range must not wrap back into it.
      constexpr int far = 1 << 30;
      const Value near = min(max(trace.wrap({start, i64}), -far, trace.where()), far, trace.where());
      start = operand_as(trace, near, i32);
    }
    offsets.push_back(start);
    sizes.push_back(bounds.empty() ? extent : bounds.size() == 1 ? 0 : span_length(trace, bounds[1], extent));
    if (sizes.back() > 0) shape.push_back(sizes.back());
  }
  if (shape.empty()) shape.push_back(1);
  const auto type = tile::BufferType::get(trace.context(), shape, source.getElement(), source.getShared());
  return trace.make<tile::SliceOp>(type, whole, offsets, sizes);
}

// Where an extent is simply a declared one, gives that, so that the host can compute it too.
mlir::Value extent_of(Trace& trace, mlir::Value tensor, int axis) {
  bool has_span = false, is_long = false;
  mlir::Value source = tensor;
  int source_axis = axis;
  while (auto part = source.getDefiningOp<tile::ViewOp>()) {
    int kept = source_axis, bound = 0;
    for (source_axis = 0; part.getKinds()[source_axis] == 1 || kept-- > 0;) bound += part.getKinds()[source_axis++];
    for (const mlir::Value value : part.getBounds().slice(bound, part.getKinds()[source_axis])) {
      has_span = true;
      is_long |= value.getType().isInteger(64);
    }
    source = part.getSource();
  }
  auto argument = source.getDefiningOp<tile::TensorOp>();
  const mlir::Value declared =
      (argument ? argument.getExtents() : source.getDefiningOp<tile::TensorAtOp>().getExtents())[source_axis];
  if (!has_span) return declared;
  return trace.make<tile::ExtentOp>(is_long ? trace.type(i64) : declared.getType(), tensor, axis);
}

tile::LoadOp place_of(Trace& trace, const Element& element) {
  return trace.lookup(Access::handle<const Value>(element), "element").value.getDefiningOp<tile::LoadOp>();
}

Value atomic(tile::AtomicKind kind, const Element& element, const Operand& value, const Operand* expected = nullptr) {
  Trace& trace = Trace::at(value.where());
  tile::LoadOp place = place_of(trace, element);
  const DType type = tile::dtype_of(place.getMemory().getType());
  if (bit_width(type) < 16) {
    trace.refuse(fmt::format("there are no atomics on {}", dtype_name(type)), "use elements of 16 bits or more");
  }
  const mlir::Value compared = expected ? assigned_as(trace, expected->value(), type) : nullptr;
  const mlir::Value operand = assigned_as(trace, value.value(), type);
  return trace.wrap(
      {trace.make<tile::AtomicOp>(trace.type(type), kind, operand, place.getMemory(), place.getIndices(), compared),
       type});
}

}  // namespace

// An element is read at once. The load is dropped later if the element was only assigned.
Element detail::element_of(const Handle& memory, const Operands& indices, Here where) {
  Trace& trace = Trace::at(where);
  const Record record = memory_of(trace, memory);
  check_count(trace, record.value, indices.values().size(), "index");
  auto load = trace.make<tile::LoadOp>(trace.type(record.type), record.value, indices_of(trace, indices, "an index"));
  return Access::element(trace.wrap({load, record.type}));
}

Element::~Element() {
  if (Trace* trace = Trace::current()) trace->settle(Access::handle<Value>(*this));
}

void Element::operator=(const Operand& value) && {  // NOLINT(misc-unconventional-assign-operator)
  Trace& trace = Trace::at(value.where());
  tile::LoadOp place = place_of(trace, *this);
  const mlir::Value stored = assigned_as(trace, value.value(), tile::dtype_of(place.getMemory().getType()));
  // The element's line is the statement's first, under every compiler.
  trace.make<tile::StoreOp>(stored, place.getMemory(), place.getIndices())->setLoc(place.getLoc());
}

Handle detail::slice_of(const Handle& memory, const std::vector<Slice>& parts, Here where) {
  Trace& trace = Trace::at(where);
  const Record record = memory_of(trace, memory);
  check_count(trace, record.value, parts.size(), "index, span or all");
  const bool is_tile = mlir::isa<tile::BufferType>(record.value.getType());
  return trace.record({is_tile ? slice(trace, record.value, parts) : view(trace, record.value, parts), record.type});
}

DType detail::dtype_of(const Handle& memory, Here where) { return memory_of(Trace::at(where), memory).type; }

int detail::rank_of(const Handle& memory, Here where) {
  return tile::rank_of(memory_of(Trace::at(where), memory).value.getType());
}

Tensor& Tensor::operator=(const detail::Located<Tensor>& other) & {
  handle_.assign(other.value.handle_, "Tensor", other.where);
  return *this;
}

Window& Window::operator=(const detail::Located<Window>& other) & {
  handle_.assign(other.value.handle_, "Window", other.where);
  return *this;
}

Tile& Tile::operator=(const detail::Located<Tile>& other) & {
  handle_.assign(other.value.handle_, "Tile", other.where);
  return *this;
}

Window Tensor::at(const Operands& indices, Here where) const {
  Trace& trace = Trace::at(where);
  const Record record = trace.lookup(handle_, "Tensor");
  check_count(trace, record.value, indices.values().size(), "index");
  return Access::make<Window>(trace.record({record.value, record.type, indices_of(trace, indices, "an index")}));
}

Value Tensor::extent(int axis, Here where) const {
  Trace& trace = Trace::at(where);
  const mlir::Value tensor = trace.lookup(handle_, "Tensor").value;
  check_axis(trace, tensor, axis);
  const mlir::Value size = extent_of(trace, tensor, axis);
  return trace.wrap({size, tile::dtype_of(size.getType())});
}

std::vector<int> Tile::shape(Here where) const {
  const auto sizes = mlir::cast<tile::BufferType>(Trace::at(where).lookup(handle_, "Tile").value.getType()).getShape();
  return {sizes.begin(), sizes.end()};
}

int Tile::extent(int axis, Here where) const {
  Trace& trace = Trace::at(where);
  check_axis(trace, trace.lookup(handle_, "Tile").value, axis);
  return shape(where)[axis];
}

Value atomic_add(const Element& element, const Operand& value) { return atomic(tile::AtomicKind::add, element, value); }
Value atomic_max(const Element& element, const Operand& value) { return atomic(tile::AtomicKind::max, element, value); }
Value atomic_min(const Element& element, const Operand& value) { return atomic(tile::AtomicKind::min, element, value); }
Value atomic_cas(const Element& element, const Operand& expected, const Operand& desired) {
  return atomic(tile::AtomicKind::cas, element, desired, &expected);
}

}  // namespace kiln

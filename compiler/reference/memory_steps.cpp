// The meaning of allocations, views and accesses to single elements.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/TypeSwitch.h>

#include "compiler/frontend/accesses.h"
#include "compiler/reference/machine.h"

namespace kiln::reference {

using namespace mlir;
using Kind = Conflicts::Kind;

namespace {

// Far more than any GPU's block has, and little enough for the host.
constexpr std::int64_t most_elements_of_all_tiles = std::int64_t{1} << 26;

// Whether `op` is in a parallel loop that may write `memory`.
bool may_conflict(Operation* op, Value memory) {
  auto loop = op->getParentOfType<tile::ParallelOp>();
  if (!loop) return false;
  const Value root = frontend::root_of(memory);
  auto is_writer = [&](Value written) { return frontend::may_overlap(frontend::root_of(written), root); };
  return loop
      ->walk([&](Operation* other) {
        if (auto store = dyn_cast<tile::StoreOp>(other); store && is_writer(store.getMemory()))
          return WalkResult::interrupt();
        if (auto atomic = dyn_cast<tile::AtomicOp>(other); atomic && is_writer(atomic.getMemory()))
          return WalkResult::interrupt();
        return WalkResult::advance();
      })
      .wasInterrupted();
}

void check_range(const Machine& machine, Operation* op, Value memory, const TileState& tile, const Indices& indices,
                 ArrayRef<std::int64_t> sizes = {}) {
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const std::int64_t size = sizes.empty() ? 1 : std::max<std::int64_t>(sizes[axis], 1);
    if (indices[axis] >= 0 && indices[axis] <= tile.shape[axis] - size) continue;
    machine.fail(op, fmt::format("{} is indexed out of range", frontend::describe(memory)),
                 "keep the index in range with if_, min or max; select and && evaluate both sides",
                 {fmt::format("its shape is {{{}}}, and {} ({})", fmt::join(tile.shape, ", "),
                              sizes.empty() ? "the index is" : "the slice starts at", fmt::join(indices, ", "))});
  }
}

// A step that gives `change` the element's code and, unless it is a read, stores what that returns.
template <Kind kind, class Change>
Step access(Machine& machine, Operation* op, Value memory, ValueRange where, Change change) {
  const bool watched = may_conflict(op, memory);
  const SignedList indices = machine.integers(where);
  if (isa<tile::BufferType>(memory.getType())) {
    // Iterations may share a cell if they keep to different half bytes of it.
    const int grain = watched && frontend::is_retyped(memory) ? 4 : 64;
    return [=, &machine, &tile = machine.tile(memory)] {
      const Indices at = *indices;
      check_range(machine, op, memory, tile, at);
      if (watched) {
        tile.visit(at, [&](const Cell& cell, int first, int count, int /*at*/) {
          for (int bit = first; bit < first + count; bit += grain)
            machine.conflicts.note(op, memory, 2 * reinterpret_cast<std::uint64_t>(&cell) + bit / grain, kind);
        });
      }
      const Code code = change(kind == Kind::write ? 0 : machine.read(op, memory, tile, at));
      if (kind != Kind::read) tile.write(at, code);
    };
  }
  return [=, &machine, &tensor = machine.tensor(memory)] {
    const auto place = machine.locate(op, tensor, *indices);
    if (place && watched) machine.conflicts.note(op, memory, *place, kind);
    const Code code = change(place && kind != Kind::write ? tensor.read(*place) : 0);
    if (place && kind != Kind::read) tensor.write(*place, code);
  };
}

Step atomic_step(Machine& machine, tile::AtomicOp op) {
  const DType type = tile::dtype_of(op.getMemory().getType());
  const Code &value = machine.scalar(op.getValue()),
             &expected = op.getExpected() ? machine.scalar(op.getExpected()) : value;
  auto change = [kind = op.getKind(), type, &value, &expected, &result = machine.scalar(op.getResult())](Code old) {
    result = old;
    switch (kind) {
      case tile::AtomicKind::max: return greatest(type, old, value);
      case tile::AtomicKind::min: return least(type, old, value);
      case tile::AtomicKind::cas: return old == expected ? value : old;
      default:
        return is_float(type) ? encode_value(type, number_of(type, old) + number_of(type, value))
                              : truncated(old + value, bit_width(type));
    }
  };
  return access<Kind::atomic>(machine, op, op.getMemory(), op.getIndices(), change);
}

Step alloc_step(Machine& machine, tile::AllocOp op) {
  const tile::BufferType type = op.getType();
  if ((machine.tile_elements += type.getSize()) > most_elements_of_all_tiles) {
    machine.fail(op, fmt::format("this kernel's tiles have more than {} elements in all", most_elements_of_all_tiles),
                 "use smaller tiles");
  }
  const auto cells = std::make_shared<std::vector<Cell>>(type.getSize());
  machine.tile(op) = TileState::whole(tile::dtype_of(type), type.getShape(), cells->data(), nullptr);
  return [cells] { std::ranges::fill(*cells, Cell()); };
}

Step slice_step(Machine& machine, tile::SliceOp op) {
  const TileState& source = machine.tile(op.getSource());
  TileState& part = machine.tile(op);
  part = {source.type, source.cells, source.source, 0, Indices(op.getType().getShape()), {}};
  for (const auto [size, stride] : llvm::zip(op.getSizes(), source.strides)) {
    if (size > 0) part.strides.push_back(stride);
  }
  if (part.strides.empty()) part.strides.push_back(1);
  return [&, op = op.getOperation(), memory = Value(op.getSource()), sizes = op.getSizes(),
          offsets = machine.integers(op.getOffsets())] {
    check_range(machine, op, memory, source, *offsets, sizes);
    part.origin = source.place_of(*offsets);
  };
}

Step tensor_at_step(Machine& machine, tile::TensorAtOp op) {
  return [&tensor = machine.tensor(op), &address = machine.scalar(op.getAddress()), type = tile::dtype_of(op.getType()),
          extents = machine.integers(op.getExtents()), strides = machine.integers(op.getStrides())] {
    tensor = {type, 2 * address, {}, false, false};
    for (const auto [extent, stride] : llvm::zip(extents.list, strides.list))
      tensor.axes.push_back({*extent, *stride, 0, *extent});
  };
}

}  // namespace

Step memory_step(Machine& machine, Operation* operation) {
  return TypeSwitch<Operation*, Step>(operation)
      .Case([&](tile::AllocOp op) { return alloc_step(machine, op); })
      .Case([&](tile::SliceOp op) { return slice_step(machine, op); })
      .Case([&](tile::ReshapeOp op) {
        const TileState& source = machine.tile(op.getSource());
        machine.tile(op) = TileState::whole(tile::dtype_of(op.getType()), op.getType().getShape(), nullptr, &source);
        return [] {};
      })
      .Case([&](tile::TensorAtOp op) { return tensor_at_step(machine, op); })
      .Case([&](tile::AtomicOp op) { return atomic_step(machine, op); })
      .Case([&](tile::ViewOp op) {
        return [&view = machine.tensor(op), &source = machine.tensor(op.getSource()), kinds = op.getKinds(),
                bounds = machine.integers(op.getBounds())] { view = source.view(kinds, *bounds); };
      })
      .Case([&](tile::ExtentOp op) {
        return [&result = machine.scalar(op), &source = machine.tensor(op.getSource()), axis = op.getAxis(),
                width = static_cast<int>(op.getType().getIntOrFloatBitWidth())] {
          result = truncated(source.axes[axis].extent, width);
        };
      })
      .Case([&](tile::LoadOp op) {
        return access<Kind::read>(machine, op, op.getMemory(), op.getIndices(),
                                  [&result = machine.scalar(op)](Code code) { return result = code; });
      })
      .Case([&](tile::StoreOp op) {
        return access<Kind::write>(machine, op, op.getMemory(), op.getIndices(),
                                   [&value = machine.scalar(op.getValue())](Code) { return value; });
      })
      .Default([](Operation*) { return Step(); });
}

}  // namespace kiln::reference

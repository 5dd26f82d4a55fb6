#include "compiler/reference/machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"
#include "compiler/support/module.h"

namespace kiln::reference {

void Conflicts::start_loop(llvm::ArrayRef<std::int64_t> shape) {
  shape_ = shape;
  iteration_ = 0;
  first_.clear();
}

void Conflicts::note(mlir::Operation* op, mlir::Value memory, std::uint64_t element, Kind kind) {
  std::array<Touch, 3>& first = first_[element];
  for (const Kind other : {Kind::write, Kind::read, Kind::atomic}) {
    const Touch& touch = first[static_cast<int>(other)];
    if (!touch.op || touch.iteration == iteration_ || (other == kind && kind != Kind::write)) continue;
    frontend::refuse_op(
        op, fmt::format("iterations of a parallel loop conflict over an element of {}", frontend::describe(memory)),
        "give each iteration its own elements, write to another tile, or use a reduction or an atomic",
        {describe(touch, other) + ", and " + describe({op, iteration_}, kind)});
  }
  if (Touch& own = first[static_cast<int>(kind)]; !own.op) own = {op, iteration_};
}

std::string Conflicts::describe(const Touch& touch, Kind kind) const {
  Indices indices(shape_.size());
  std::int64_t rest = touch.iteration;
  for (std::size_t axis = shape_.size(); axis-- > 0; rest /= shape_[axis]) indices[axis] = rest % shape_[axis];
  return fmt::format("iteration ({}) {} it at line {}", fmt::join(indices, ", "),
                     kind == Kind::read    ? "reads"
                     : kind == Kind::write ? "writes"
                                           : "updates",
                     compiler::line_of(touch.op->getLoc()).line);
}

SignedList Machine::integers(mlir::ValueRange values) {
  SignedList result;
  for (const mlir::Value value : values) result.list.push_back(integer(value));
  return result;
}

void Machine::fail(mlir::Operation* op, const std::string& message, const std::string& help,
                   std::vector<std::string> notes) const {
  if (!block.empty()) notes.push_back(fmt::format("in block ({})", fmt::join(block, ", ")));
  frontend::refuse_op(op, message, help, notes);
}

Code Machine::read(mlir::Operation* op, mlir::Value memory, const TileState& state,
                   llvm::ArrayRef<std::int64_t> indices) const {
  const std::optional<Code> code = state.read(indices);
  if (!code) {
    fail(op, fmt::format("{} is read before it has been written", frontend::describe(memory)),
         "clear it, fill it or copy into it first",
         {fmt::format("element ({}){} is the first", fmt::join(indices, ", "),
                      memory == frontend::root_of(memory) ? ""
                      : state.source                      ? " of this view"
                                                          : " of this slice")});
  }
  return *code;
}

std::optional<std::uint64_t> Machine::locate(mlir::Operation* op, const TensorState& state,
                                             llvm::ArrayRef<std::int64_t> indices) {
  constexpr int page_shift = 13;  // 4 KiB, in half bytes
  const std::optional<std::uint64_t> place = state.locate(indices);
  if (!place || state.trusted) return place;
  const bool aligned = *place % (bit_width(state.type) / 4) == 0;
  if (!aligned || (*place >> page_shift != mapped_page_ && !is_mapped(*place))) {
    fail(op, fmt::format("the address {:#x} is {}", *place / 2, aligned ? "not in the host's memory" : "misaligned"),
         "check the address, extents and strides given to tensor_at");
  }
  mapped_page_ = *place >> page_shift;
  return place;
}

}  // namespace kiln::reference

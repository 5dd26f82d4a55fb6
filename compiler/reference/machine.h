// The interpreter's state. Each op is translated once into a step: a closure over the registers of its values.
#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "compiler/reference/memory.h"
#include "dialects/tile/ops.h"
#include "runtime/launch/call.h"

namespace kiln::reference {

using Step = std::function<void()>;

/// The register of an integer, read with its sign.
struct Signed {
  std::int64_t operator*() const { return with_sign(*code, width); }

  const Code* code;
  int width;
};

/// Registers of integers that are read together.
struct SignedList {
  Indices operator*() const {
    Indices values;
    for (const Signed& each : list) values.push_back(*each);
    return values;
  }

  llvm::SmallVector<Signed, 4> list;
};

/// Finds iterations of one `parallel` that touch an element in ways whose order would matter.
class Conflicts {
 public:
  enum class Kind : std::uint8_t { read, write, atomic };

  void start_loop(llvm::ArrayRef<std::int64_t> shape);
  void next_iteration() { ++iteration_; }
  /// `element` is any number that is the element's alone.
  void note(mlir::Operation* op, mlir::Value memory, std::uint64_t element, Kind kind);

 private:
  struct Touch {
    mlir::Operation* op = nullptr;
    std::int64_t iteration = 0;
  };
  std::string describe(const Touch& touch, Kind kind) const;

  llvm::ArrayRef<std::int64_t> shape_;
  std::int64_t iteration_ = 0;
  llvm::DenseMap<std::uint64_t, std::array<Touch, 3>> first_;  // of each kind
};

/// The body of a `tile.combiner`.
using Combiner = std::function<Code(Code, Code)>;

class Machine {
 public:
  explicit Machine(const runtime::Call& call) : call(call) {}

  Code& scalar(mlir::Value value) { return state_of(value, scalars_); }
  Signed integer(mlir::Value value) {
    return {&scalar(value), static_cast<int>(value.getType().getIntOrFloatBitWidth())};
  }
  SignedList integers(mlir::ValueRange values);
  TensorState& tensor(mlir::Value value) { return state_of(value, tensors_); }
  TileState& tile(mlir::Value value) { return state_of(value, tiles_); }
  Combiner& combiner(mlir::Value value) { return state_of(value, combiners_); }

  /// Throws the `Error` of a mistake at `op`, naming the block that was running.
  [[noreturn]] void fail(mlir::Operation* op, const std::string& message, const std::string& help,
                         std::vector<std::string> notes = {}) const;
  /// The code of an element of tile `memory`, which must have been written.
  Code read(mlir::Operation* op, mlir::Value memory, const TileState& state,
            llvm::ArrayRef<std::int64_t> indices) const;
  /// `state.locate`, with a check of memory that only the author vouches for.
  std::optional<std::uint64_t> locate(mlir::Operation* op, const TensorState& state,
                                      llvm::ArrayRef<std::int64_t> indices);

  const runtime::Call& call;
  Indices block;
  Conflicts conflicts;
  std::int64_t tile_elements = 0;

 private:
  template <class State>
  State& state_of(mlir::Value value, std::deque<State>& states) {
    const auto [found, is_new] = numbers_.try_emplace(value, states.size());
    return is_new ? states.emplace_back() : states[found->second];
  }

  llvm::DenseMap<mlir::Value, std::size_t> numbers_;
  std::deque<Code> scalars_;
  std::deque<TensorState> tensors_;
  std::deque<TileState> tiles_;
  std::deque<Combiner> combiners_;
  std::uint64_t mapped_page_ = ~std::uint64_t{0};
};

// Each gives nothing for an op that is not of its kind.
Step arithmetic_step(Machine& machine, mlir::Operation* op);
Step memory_step(Machine& machine, mlir::Operation* op);
Step whole_tile_step(Machine& machine, mlir::Operation* op);

}  // namespace kiln::reference

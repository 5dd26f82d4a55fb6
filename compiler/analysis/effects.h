// What each op reads and writes. Every analysis of order starts here.
#pragma once

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Operation.h>

namespace kiln::compiler {

struct Effect {
  mlir::Value root;  // see `root_of`; a ring stands for its cursors
  bool writes = false;
  mlir::Operation* op = nullptr;  // the innermost op that has it
};
using Effects = llvm::SmallVector<Effect>;

/// The effects of `op` and of all ops in it. A ring's steps write the ring, and a wait or a release its tiles too.
Effects effects_of(mlir::Operation* op);
/// One effect for each root that `op` writes.
Effects writes_of(mlir::Operation* op);

/// Whether nothing can change a tensor while the kernel runs.
bool is_read_only(mlir::Value memory);
/// Whether two roots may share an element.
bool may_alias(mlir::Value a, mlir::Value b);
bool conflict(const Effect& a, const Effect& b);
bool conflict(const Effects& a, const Effects& b);
bool touches(const Effects& effects, mlir::Value root);
bool writes(const Effects& effects, mlir::Value root);

/// An atomic that only adds to a tensor of a float that vector instructions and TMA can add.
bool adds_floats(mlir::Operation* op);
/// Whether `op` holds an atomic, or a flush that adds.
bool holds_atomics(mlir::Operation* op);
/// An atomic outside `parallel`, which orders the block's accesses with other blocks'.
bool is_ordering_atomic(mlir::Operation* op);
/// Whether `op` or an op in it acts in ways that `effects_of` does not list: it prints, asserts, runs the author's CUDA
/// or orders memory.
bool has_hidden_effects(mlir::Operation* op);

/// Whether `op` writes every element of the tile `root` and reads none.
bool overwrites(mlir::Operation* op, mlir::Value root);

/// Whether `later` stores the element that `earlier`, of the same block, has loaded.
bool updates_in_place(mlir::Operation* earlier, mlir::Operation* later);

/// The `tile.fill` with zeros that is the last op before `op` in its block to touch `root`, if it is one.
mlir::Operation* clear_before(mlir::Operation* op, mlir::Value root);

/// The ops that use `root` or a part of it, other than those that make the parts.
llvm::SmallVector<mlir::Operation*> users_of(mlir::Value root);

/// Whether a wgmma may run on into the next trip of the loop around it: nothing else in it touches its sums, and its
/// operands live on.
bool may_outlast_trip(mlir::Operation* mma, mlir::Operation* loop);

/// The statements in `op` that write a tensor.
llvm::SetVector<mlir::Operation*> tensor_writers_in(mlir::Operation* op);

/// If `op` is a `tile.flush`, the parallel loop just before it that does nothing but compute its fragment.
mlir::Operation* feeder_of(mlir::Operation* op);

/// Whether a statement stands by for a window that TMA may turn out not to take.
bool is_fallback(mlir::Operation* statement);

/// The statement that `op` is or is in: the enclosing `tile.parallel`, if there is one.
mlir::Operation* statement_of(mlir::Operation* op);

/// Adds to `slice`, in an order that computes them, the ops under `scope` that the operands of `op` and of the ops in
/// it come from. An op with regions is taken whole.
void add_backward_slice(mlir::Operation* op, mlir::Operation* scope, llvm::SetVector<mlir::Operation*>& slice);

}  // namespace kiln::compiler

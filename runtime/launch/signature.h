// What a kernel asks of its caller, whatever the target.
#pragma once

#include <kiln/dtype.h>
#include <kiln/error.h>
#include <kiln/schedule.h>

#include <string>
#include <vector>

#include "runtime/launch/expr.h"

namespace kiln::runtime {

/// A run-time size, bound from the arguments' shapes.
struct Dim {
  std::string name;
  DType type = i32;
  SourceLine where;
};

struct Argument {
  enum class Kind : std::uint8_t {
    input,
    output,
    inout,
    scalar,
    table,             // a small array in host memory, passed by value; its extents are constants
    workspace,         // not passed by the caller: a dense, row-major part of the scratch memory, aligned to 256 bytes
    zeroed_workspace,  // the same, holding zeros when the kernel starts
  };

  std::string name;
  Kind kind = Kind::input;
  DType type = f32;
  std::vector<Expr> extents;
  SourceLine where;
};

/// A loop of gemms that several blocks may share. The signature's last two arguments are then the compiler's own
/// workspaces, for the parts' sums and for counting their arrivals.
struct Reduction {
  Expr trips;  // -1 if only the device knows
  int trip_cycles = 0;
  int part_bytes = 0;  // 0 if the kernel has no such loop
};

struct Signature {
  std::string name;
  std::vector<Dim> dims;
  std::vector<Argument> arguments;  // in the order declared, workspaces included
  std::vector<Expr> grid;           // the author's; the launch does nothing if an extent is 0 or less
  int threads = 0;                  // the author's
  SourceLine where;                 // of the grid
  /// Steps of which the last gives 1 if no `i32` index can overflow in a call, given that no extent passes 2^30. There
  /// are none if that always holds.
  std::vector<Expr> narrow_test;
  Reduction reduction;

  bool may_split() const { return reduction.part_bytes > 0; }
};

/// With the workspaces that the schedule needs. Blocks that draw tickets are not split, and their counter comes last.
Signature scheduled(Signature signature, const Schedule& schedule);

/// The author's blocks, with each axis of the grid rounded up to whole clusters.
Expr count_blocks(const Signature& signature, const Schedule& schedule);

/// What a compiled variant assumes of one tensor argument.
struct TensorFacts {
  /// The axis whose stride is 1, or -1. A 4-bit tensor always has one: the axis along which it is packed.
  int unit_axis = -1;
  /// A power of two up to 16 that divides the address and, in bytes, the stride of every other axis. 16 also promises
  /// what a tensor map needs: those strides are below 2^40 and not negative. The stride of an axis with fewer than two
  /// elements is passed as 0.
  int alignment = 1;
  /// Whether the extent along `unit_axis` is a multiple of 16 bytes.
  bool whole_rows = false;
  /// Whether an extent passes 2^30, which is more than the coordinates of a tensor map can slide over.
  bool long_axis = false;

  bool operator==(const TensorFacts&) const = default;
};

struct Variant {
  /// One for each of the signature's arguments; those of scalars and tables mean nothing.
  std::vector<TensorFacts> tensors;
  /// Whether indices are computed in 64 bits. A long axis needs that, as does a call that fails the `narrow_test`.
  bool wide = false;
  /// Whether blocks may be parts of the author's.
  bool split = false;

  bool operator==(const Variant&) const = default;
};

}  // namespace kiln::runtime

// The steps of a bitonic sort over registers, lanes and warps.
//
// A key's place on its line is a number, each of whose bits is one of the register's, the lane's or the warp's. A step
// pairs each place with the one that differs in a set of bits, and leaves the lesser key in the lower. Every step sorts
// upwards, so places that do not exist can stand for the greatest key, and any extent works.
//
// Keys may start in any order, so the bits that most steps use can be those that cost least. Where only the first k are
// wanted, runs of k are sorted. Two runs then give way to the lesser half of their keys, until one is left.
#pragma once

#include "compiler/analysis/lines.h"
#include "dialects/tile/schedule_ops.h"

namespace kiln::compiler {

/// Bits of a place. Registers and warps are counted along the line; lanes by their own number.
struct PlaceBits {
  int reg = 0, lane = 0, warp = 0;

  PlaceBits operator|(const PlaceBits& other) const { return {reg | other.reg, lane | other.lane, warp | other.warp}; }
};

struct SortStep {
  PlaceBits partner, highest;
  /// Both places take the lesser key, and only the lower is needed from then on.
  bool halves = false;
  /// Before the step: how many registers of a line are needed, and the bits that no warp which is needed has.
  int registers = 1, idle_warps = 0;
};

struct SortingNetwork {
  explicit SortingNetwork(tile::SortKeysOp op);

  /// Where the key of `index` in the row-major order of the result passes through shared memory. Threads that hold runs
  /// then meet in no bank.
  template <class Number>
  static Number padded(Number index) {
    return index + index / layout::warp_size;
  }

  Lines lines;
  int registers = 1;  // of a thread for one line, with padding to a power of two
  llvm::SmallVector<SortStep> steps;
  llvm::SmallVector<PlaceBits> run;  // the bits of a place in the result, lowest first
  PlaceBits dropped;                 // the others
  /// Whether places are those of the layout, so that the result is where it belongs.
  bool ends_in_place = false;
  /// The most keys that pass through shared memory at once.
  int exchanged = 0;
};

}  // namespace kiln::compiler

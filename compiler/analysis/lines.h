// How the lines along one axis of a fragment lie over registers, lanes and warps, and how a scan crosses them.
#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include "dialects/layout/fragment.h"

namespace kiln::compiler {

/// A digit of a layout that moves along the axis. One of the lanes has the extent 2.
struct LineDigit {
  enum class Level : std::uint8_t { reg, lane, warp };

  Level level = Level::reg;
  int extent = 1, stride = 1;
  int weight = 1;  // in the register's or the thread's number
};

struct Lines {
  Lines(const layout::Fragment& layout, int axis);

  /// The digits of one level, which count along their axis 0 by `measure`: the stride or the weight.
  static layout::Digits of_level(llvm::ArrayRef<LineDigit> digits, LineDigit::Level level, int LineDigit::* measure);

  /// A *segment* is the longest run of a line that no two warps share. These digits count within one, and the others
  /// count segments.
  llvm::ArrayRef<LineDigit> within_segment() const;
  llvm::ArrayRef<LineDigit> across_segments() const {
    return llvm::ArrayRef(along).drop_front(within_segment().size());
  }
  /// How many segments all lines have together, or 0 if each line lies in one warp.
  int shared_segments() const;

  llvm::SmallVector<LineDigit> along;  // by rising stride
  /// Counts a thread's lines, and gives along axis 0 the first register of each.
  layout::Digits first_registers;
  /// Along axis 0, these give the part of a line's number that the thread decides, and the part that the count above
  /// does.
  layout::Digits number_by_thread, number_by_count;
  int count = 1;  // of lines, with those past an edge
};

}  // namespace kiln::compiler

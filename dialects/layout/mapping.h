// How the layout of a parallel loop and that of a fragment which it indexes relate.
#pragma once

#include <optional>
#include <vector>

#include "dialects/layout/fragment.h"

namespace kiln::layout {

/// One index of an access: a function of one axis of the loop, given by its values, or a constant.
struct IndexTable {
  int loop_axis = -1;
  std::vector<int> values;  // a constant has one

  static IndexTable identity(int loop_axis, int size);
};
/// One table for each axis of the fragment.
using Access = std::vector<IndexTable>;

/// A number as a function of another: `base` plus the position along axis 0 of `digits`, whose strides may be anything.
struct NumberMap {
  int base = 0;
  Digits digits;
};

/// The digits that reproduce `table`, if any do.
std::optional<NumberMap> fit(std::span<const int> table);

/// Splits into the digits that count to `low` and the rest, if the digits can be cut there.
std::optional<std::pair<Digits, Digits>> split(const Digits& digits, int low);
/// One digit for each prime factor.
Digits factorize(const Digits& digits);

/// If every thread holds the element that each of its iterations indexes, the register that it is in, as a function of
/// the loop's register number. The tables must cover the loop's spans.
std::optional<NumberMap> register_map(const Fragment& loop, const Access& access, const Fragment& fragment);

/// A layout for the fragment under which the access stays in registers.
std::optional<Fragment> fragment_for(const Fragment& loop, const Access& access, Shape fragment_shape);
/// A layout for the loop under which the access stays in registers.
std::optional<Fragment> loop_for(const Fragment& fragment, const Access& access, Shape loop_shape);

/// The layout of a reduction's result: threads that differed along `axis` hold copies.
Fragment without_axis(const Fragment& layout, int axis);

/// The same placement with registers renumbered so that those which count on along `axis` come first.
Fragment with_run_first(const Fragment& layout, int axis);

/// A layout in which a thread holds runs of `run` elements along `fast_axis`, and neighbouring lanes neighbouring runs.
/// Warps take the other axes first, so that a reduction along `fast_axis` seldom crosses them.
Fragment spread(Shape shape, int threads, int fast_axis, int run);

}  // namespace kiln::layout

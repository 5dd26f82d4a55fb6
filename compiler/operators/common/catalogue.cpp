// The catalogue of configurations.
#include <kiln/ops/catalogue.h>

namespace kiln::ops {

OperandFacts OperandSpec::facts() const {
  const int unit = unit_axis == OperandFacts::last_axis ? sample.size() - 1 : unit_axis;
  const bool whole_rows = alignment == 16 && unit >= 0 && sample[unit] * bit_width(type) % 128 == 0;
  return {name, unit_axis, alignment, whole_rows};
}

}  // namespace kiln::ops

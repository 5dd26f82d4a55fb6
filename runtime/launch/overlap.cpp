// The rules of a launch, as members of a view.
#include <array>

#include "runtime/launch/rules.h"

namespace kiln {
namespace {

auto fields_of(const TensorView& view) {
  std::array<std::int64_t, 1 + 2 * Sizes::max_rank> fields = {};
  runtime::store_tensor(view, fields.data());
  return fields;
}

}  // namespace

std::optional<std::array<std::int64_t, 2>> TensorView::span() const {
  std::int64_t first = 0, end = 0;
  if (size() > 0 && runtime::kiln_span(fields_of(*this).data(), rank(), bit_width(type_), &first, &end) == 0) return {};
  return {{first, end}};
}

bool TensorView::overlaps(const TensorView& other) const {
  return runtime::kiln_overlap(fields_of(*this).data(), rank(), bit_width(type_), fields_of(other).data(), other.rank(),
                               bit_width(other.type_)) != 0;
}

bool TensorView::overlaps_itself() const {
  return size() > 0 && runtime::kiln_overlaps_itself(fields_of(*this).data(), rank()) != 0;
}

}  // namespace kiln

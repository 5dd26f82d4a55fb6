// Which facts a call's tensors have, and so which compiled variant serves it.
#pragma once

#include <kiln/view.h>

#include <vector>

#include "runtime/launch/binder.h"

namespace kiln::runtime {

/// The strongest facts of one call's tensors.
class CallFacts {
 public:
  /// Throws `Error` for a 4-bit tensor that is not packed.
  CallFacts(const Binder& binder, const Frame& frame);

  /// Whether `variant` is as good for this call as its own. Any will do for an empty tensor.
  bool served_by(const Variant& variant) const;
  Variant variant() const;

 private:
  struct Packed {
    int unit_axis, alignment;
    bool whole_rows, long_axis, empty;
  };

  const Binder& binder_;
  SmallBuffer<Packed, 32> facts_;  // one for each of the binder's tensors
  bool wide_, split_;
};

/// The variant that `operands` describe. A tensor that they leave out is row-major and as aligned as its declared shape
/// allows. Throws `Error` for an unknown name or impossible facts.
Variant variant_of(const Signature& signature, const std::vector<OperandFacts>& operands, bool wide = false);

/// Throws an `Error` that gives the reason if a tensor falls outside `variant`.
void require_fit(const Binder& binder, const Frame& frame, const Variant& variant);

/// Gives the strides that mean nothing the values that `variant`'s code expects.
void settle_strides(const Binder& binder, const Variant& variant, Frame& frame);

}  // namespace kiln::runtime

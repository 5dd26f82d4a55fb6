// From a running softmax to the results of attention.
#pragma once

#include <kiln/language.h>

#include <vector>

namespace kiln::ops {

/// A row's softmax is its `peak`, and the `total` of its weights, which are the `power` of each score less that.
/// Scores are in units of log2, unless they are `natural`: a bias of any finite size must not overflow.
struct Units {
  bool natural = false;

  Value power(Value difference) const;
};

class Results {
 public:
  /// Declares out, the lse and the sinks if there are such, and the factor of the values. `rows` is (B, H, M).
  Results(const Params& p, Units units, std::vector<Value> rows, Value features);

  struct Row {
    Value factor;  // of its weighted sum
    Value lse;
  };
  Row finish(Value peak, Value total, Value head) const;

  const bool has_lse;
  Tensor out, lse;

 private:
  const Units units_;
  const bool has_sinks_;
  Tensor sinks_;
  Value v_scale_;
};

}  // namespace kiln::ops

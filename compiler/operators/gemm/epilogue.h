// What a product does with its sums: alpha, beta, the bias and the user's epilogue, in that order.
#pragma once

#include <kiln/ops/define/launcher.h>

#include <functional>
#include <optional>
#include <vector>

#include "gemm/pieces.h"

namespace kiln::ops {

/// The host's side.
class Ending {
 public:
  /// Checks the types, and that `hook` takes no more than `most_values`.
  Ending(const Checks& check, const TensorView& out, const Factor& alpha, double beta, const Hook& hook,
         int most_values);

  /// Whether each result comes from two sums: a gate's and its partner's.
  bool is_gated() const { return hooks[0].count(Takes::value) == 2; }
  /// Checks `out` and the bias against the product's extents, of which the last counts the partners too.
  void fit(Sizes extents, const std::optional<TensorView>& bias, bool interleaved);
  /// (..., rows, 2 N) as (..., 2, rows, N), where gated.
  TensorView by_partner(const TensorView& columns) const;

  Settings settings() const;
  /// Adds the arguments of `Epilogue`, with `out` in any shape.
  void add_arguments(std::vector<Arg>& arguments, const TensorView& out) const;

  const Hooks hooks;

 private:
  const Checks& check_;
  const TensorView& out_;
  const Factor& alpha_;
  double beta_;
  bool interleaved_ = false;
  std::optional<TensorView> bias_;
};

/// The kernel's side.
class Epilogue {
 public:
  /// Declares the kernel's last arguments. `extents` are those of out, with or without a batch.
  Epilogue(const Params& p, const Hooks& hooks, const std::vector<Value>& extents);

  /// Stores the tile of the output that starts at `row` and `column`. `scaled` may first change each sum, given its
  /// place in the tile.
  void store(const Tiling& tiling, const Tile& sums, Value batch, Value row, Value column,
             const std::function<Value(Value, Value, Value)>& scaled = nullptr) const;

 private:
  bool scales_, accumulates_, has_bias_;
  DType type_;
  Tensor out_, bias_;
  Value alpha_, beta_;
  std::optional<Tensor> alpha_tensor_;
  TracedHook hook_;
};

}  // namespace kiln::ops

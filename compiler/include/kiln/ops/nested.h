// Products of lists of matrices, each of its own size.
#pragma once

#include <kiln/ops/options.h>

#include <concepts>
#include <initializer_list>
#include <ranges>
#include <variant>
#include <vector>

namespace kiln::ops {

/// A list of matrices, or one dense 3-D tensor whose first axis counts them. It holds views, not their memory.
class Matrices {
 public:
  Matrices(const TensorView& dense) : held_(dense) {}
  Matrices(std::initializer_list<TensorView> list) : held_(std::vector<TensorView>(list)) {}
  template <std::ranges::common_range List>
    requires std::convertible_to<std::ranges::range_value_t<List>, TensorView>
  Matrices(const List& list) : held_(std::vector<TensorView>(list.begin(), list.end())) {}

  /// One of these two is null.
  const TensorView* dense() const { return std::get_if<TensorView>(&held_); }
  const std::vector<TensorView>* list() const { return std::get_if<std::vector<TensorView>>(&held_); }

 private:
  std::variant<TensorView, std::vector<TensorView>> held_;
};

struct NestedBmmOptions {
  CallOptions call;
};

/// `out[i] = a[i] b[i]`, all in one of `f16`, `bf16`, `f32` and `f64`. Each member has its own sizes, strides and
/// address, which travel as the kernel's parameters, so a CUDA graph captures them.
void nested_bmm(const Matrices& a, const Matrices& b, const Matrices& out, const NestedBmmOptions& options = {});

}  // namespace kiln::ops

// Checks of an operator's arguments. Each throws an `Error` that names the operand and what was expected.
#pragma once

#include <kiln/error.h>
#include <kiln/view.h>

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln::ops {

/// Checking allocates nothing. The launch itself checks devices and overlap, under the names of the kernel's tensors.
class Checks {
 public:
  explicit constexpr Checks(std::string_view operator_name) : operator_(operator_name) {}

  void rank(std::string_view name, const TensorView& view, std::initializer_list<int> ranks) const;
  void type(std::string_view name, const TensorView& view, std::initializer_list<DType> types) const;
  void same_type(std::string_view name, const TensorView& view, std::string_view other_name,
                 const TensorView& other) const;
  /// `meaning` names the axes, such as "(M, N)".
  void shape(std::string_view name, const TensorView& view, const Sizes& extents, std::string_view meaning) const;
  /// For two tensors that meet in no one launch.
  void disjoint(std::string_view name, const TensorView& written, std::string_view other_name,
                const TensorView& other) const;
  /// "argument 'NAME' of OPERATOR " and then `complaint`.
  [[noreturn]] void refuse(std::string_view name, const std::string& complaint, const std::string& help = {},
                           const SourceLine& where = {}) const;

 private:
  std::string_view operator_;
};

}  // namespace kiln::ops

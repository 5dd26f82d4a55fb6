// How an operator takes its user's hooks, and calls them in a kernel.
#pragma once

#include <kiln/ops/define/checks.h>
#include <kiln/ops/hook.h>

#include <array>
#include <initializer_list>
#include <vector>

namespace kiln::ops {

/// A hook that suits one of an operator's options, or none. It borrows the hook.
class CheckedHook {
 public:
  CheckedHook() = default;
  /// The option `name`, a literal, gives a hook from `least_values` to `most_values` of `type`, and `indices`. Throws
  /// `Error` for one that wants anything else, lacks its tensors or cannot be traced.
  CheckedHook(const Checks& check, const char* name, const Hook& hook, DType type, int least_values, int most_values,
              std::initializer_list<Takes> indices);

  explicit operator bool() const { return hook_ != nullptr; }
  int count(Takes what) const { return hook_ != nullptr ? hook_->count(what) : 0; }
  /// The same for hooks that trace to the same IR, and 0 for none.
  int id() const { return id_; }
  std::span<const TensorView> tensors() const;
  /// Throws `Error` if it no longer traces as it did at first.
  void check_unchanged() const;

 private:
  friend class TracedHook;

  const Hook* hook_ = nullptr;
  const char* name_ = "";
  DType type_ = f32;
  int id_ = 0;
};

/// Those of one launch.
using Hooks = std::array<CheckedHook, 2>;

/// What a kernel offers a hook for one element.
struct Offer {
  std::vector<Value> values = {};
  Value batch = {}, head = {}, row = {}, column = {}, query = {}, key = {};
};

/// A hook in the kernel that is being traced.
class TracedHook {
 public:
  TracedHook() = default;
  /// Declares its tensors. They come after all other arguments, in the order of the launch's hooks.
  explicit TracedHook(const CheckedHook& hook);

  explicit operator bool() const { return hook_ != nullptr; }
  int count(Takes what) const { return hook_ != nullptr ? hook_->count(what) : 0; }
  Value operator()(const Offer& offer) const;

 private:
  friend class CheckedHook;
  TracedHook(const Hook& hook, const char* name);
  static int id_of(const Hook& hook, const char* name, DType type);

  const Hook* hook_ = nullptr;
  std::vector<Tensor> tensors_;
};

}  // namespace kiln::ops

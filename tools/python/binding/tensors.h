// Views the tensors of one call from Python, without copying them.
//
// An ordinary tensor of PyTorch is read through DLPack's exchange table, without running any Python. For all others,
// `kiln._tensors.describe` gives the facts, a DLPack capsule, or the reason to refuse.
#pragma once

#include <kiln/view.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/python/binding/binding.h"

namespace kiln::python {

class Tensors {
 public:
  /// How a call ends, as `kiln._call` reads it: it ran, it ran on a tensor that autograd follows, or it did not run.
  static constexpr int done = 0, differentiated = 1, for_dispatcher = 2;

  /// `values` are all of the call's arguments, and `stream` is the caller's choice, or None.
  Tensors(nb::handle values, nb::handle stream) : values_(values), stream_(stream) {}

  static bool is_tensor(nb::handle value);
  /// The view lasts as long as this and `value`. `name` is for messages.
  TensorView view(nb::handle value, std::string_view name, bool is_written);
  /// The stream, and `workspace` unless it is None. Call it after `view`.
  LaunchOptions launch_options(nb::handle workspace);
  /// The first that is on a GPU, else the first of all, else null.
  const TensorView* leader() const { return leader_ ? &*leader_ : nullptr; }
  /// Throws `Error` if one has no memory of its own.
  void require_memory() const;

  /// Whether only PyTorch knows what one of them stands for, or wants to see the call.
  bool needs_dispatcher() const;

  /// Tells autograd of the writes, and runs `launch` without Python's lock. Gives `done` or `differentiated`.
  template <class Launch>
  int run(const Launch& launch) {
    const int outcome = tell_autograd();
    const Unlocked unlocked;
    launch();
    return outcome;
  }

 private:
  struct Held {
    nb::object tensor;
    bool is_written;
  };

  TensorView read(nb::handle value, std::string_view name, bool is_written);
  TensorView from_capsule(nb::handle capsule, bool is_written);
  int tell_autograd() const;

  nb::handle values_, stream_;
  std::optional<TensorView> leader_;
  std::vector<Held> of_torch_;
  std::vector<nb::object> capsules_;
  int torch_gpu_ = -1;      // of a tensor that the exchange table gave
  bool described_ = false;  // whether one needed Python
  std::string stand_in_;    // the name of one that has no memory
};

}  // namespace kiln::python

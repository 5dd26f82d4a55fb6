// What each function of the C API is built from.
#pragma once

#include <kiln/c_api.h>
#include <kiln/error.h>
#include <kiln/view.h>

#include <string>

namespace kiln::jit {

/// Keeps the exception being handled for `kiln_last_error`.
void remember_error() noexcept;

/// Runs `body`, and turns any exception into a status.
template <class Body>
int guarded(const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    remember_error();
    return 1;
  }
}

/// Throws an `Error` that names a null pointer.
template <class Pointee>
Pointee* required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) throw Error({}, std::string("'") + name + "' is null");
  return pointer;
}

inline TensorView view_of(const kiln_tensor* tensor, const char* name) {
  return TensorView::from_dlpack(*required(tensor, name));
}

/// The same tensor, as one that can only be an input.
inline TensorView read_only(const TensorView& view) {
  const TensorView fixed(static_cast<const void*>(view.data()), view.dtype(), view.extents(), view.strides(),
                         view.memory());
  return view.memory() == Memory::gpu ? fixed.on_gpu(view.gpu_index()) : fixed;
}

}  // namespace kiln::jit

// What the functions of the C API and of the Python binding are built from.
#pragma once

#include <kiln/c_api.h>
#include <kiln/device.h>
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

/// The device that is named, or else the one that holds `first`, or else the best.
inline Device device_for(const TensorView* first, std::string_view name, std::string arch, int sm_count = 0) {
  if (name.empty()) name = first == nullptr ? "best" : first->memory() == Memory::gpu ? "gpu" : "emulator";
  return Device::named(name, {std::move(arch), first != nullptr ? first->gpu_index() : -1, sm_count});
}

/// The "name", "signature", "arguments" or "mlir" of `kernel`, or what `kiln_kernel_emit` compiles it to.
std::string emit(const Kernel& kernel, std::string_view what, const std::string& arch, const CompileOptions& options);

}  // namespace kiln::jit

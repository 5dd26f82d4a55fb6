#include "tools/python/binding/tensors.h"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "compiler/jit/c_bridge.h"

namespace kiln::python {
namespace {

// DLPack's `DLManagedTensorVersioned`.
struct Versioned {
  static constexpr std::uint64_t read_only = 1, copied = 2, padded = 4;

  std::uint32_t major, minor;
  std::array<void*, 2> manager;
  std::uint64_t flags;
  kiln_tensor tensor;
};

// DLPack's `DLPackExchangeAPI`.
struct Exchange {
  std::uint32_t major, minor;
  std::array<void*, 4> unused;
  int (*view)(void* object, kiln_tensor* tensor);
  int (*current_stream)(int device_type, std::int32_t device_id, void** stream);
};
constexpr int dlpack_cuda = 2;

// What lasts until the process ends, so that no destructor meets a Python that has gone. Python's lock guards it.
struct Known {
  // As `kiln._tensors.kind_of` numbers them.
  enum class Kind : std::uint8_t { other, view, torch, torch_subclass };
  struct Torch {
    const Exchange* exchange = nullptr;
    nb::object is_grad_enabled, count_modes, is_tracing, increment_version;
  };

  Kind kind_of(nb::handle value) {
    const auto found = std::ranges::find_if(kinds, [&](const auto& known) { return known.first.is(value.type()); });
    if (found != kinds.end()) return found->second;
    const auto kind = static_cast<Kind>(nb::cast<int>(helpers.attr("kind_of")(value.type())));
    if (kind >= Kind::torch && !torch.is_grad_enabled) meet_torch();
    kinds.emplace_back(nb::borrow(value.type()), kind);
    return kind;
  }

  void meet_torch() {
    const nb::object module = nb::module_::import_("torch");
    const nb::object table = nb::getattr(module.attr("Tensor"), "__dlpack_c_exchange_api__", nb::none());
    const Exchange* exchange = nullptr;
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0)
      exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    torch = {exchange != nullptr && exchange->major == 1 && exchange->view != nullptr ? exchange : nullptr,
             module.attr("is_grad_enabled"), module.attr("_C").attr("_len_torch_dispatch_stack"),
             module.attr("_C").attr("_is_tracing"), module.attr("autograd").attr("graph").attr("increment_version")};
  }

  static nb::object interned(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }

  nb::object helpers = nb::module_::import_("kiln._tensors");
  nb::object is_neg = interned("is_neg"), storage_offset = interned("storage_offset"),
             requires_grad = interned("requires_grad");
  std::vector<std::pair<nb::object, Kind>> kinds;
  Torch torch;
};

Known& known() {
  // Importing may release Python's lock, under which a guarded static would deadlock.
  static Known* made = nullptr;
  if (made == nullptr) {
    auto fresh = std::make_unique<Known>();
    if (made == nullptr) made = fresh.release();
  }
  return *made;
}

bool is_true(const nb::object& value) { return value.ptr() == Py_True; }

// Nothing for a tensor whose elements are not simply those in its memory.
std::optional<TensorView> exchanged(nb::handle tensor) {
  const Known& all = known();
  kiln_tensor facts;
  if (all.torch.exchange == nullptr) return std::nullopt;
  if (all.torch.exchange->view(tensor.ptr(), &facts) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const auto offset =
      nb::cast<std::uintptr_t>(tensor.attr(all.storage_offset)()) * facts.dtype.bits * facts.dtype.lanes / 8;
  if (reinterpret_cast<std::uintptr_t>(facts.data) + facts.byte_offset == offset || is_true(tensor.attr(all.is_neg)()))
    return std::nullopt;
  return TensorView::from_dlpack(facts);
}

TensorView from_facts(nb::handle facts) {
  using Numbers = std::vector<std::int64_t>;
  const auto [address, gpu, type_name, shape, strides, is_read_only] =
      nb::cast<std::tuple<std::uintptr_t, std::optional<int>, std::string, Numbers, std::optional<Numbers>, bool>>(
          facts);
  const DType type = parse_dtype(type_name).value();
  auto* const data = reinterpret_cast<void*>(address);
  if (!strides) return {data, type, shape, Memory::host};
  TensorView view(data, bit_width(type) == 4 ? u8 : type, shape, *strides, Memory::host);
  view = (gpu ? view.on_gpu(*gpu) : view).reinterpreted(type);
  return is_read_only ? jit::read_only(view) : view;
}

TensorView viewed_as(const TensorView& stored, const std::string& name) {
  const std::optional<DType> type = parse_dtype(name);
  if (!type) throw Error({}, fmt::format("Kiln has no element type for {}", name));
  const int bits = std::max(bit_width(*type), 8), held = std::max(bit_width(stored.dtype()), 8);
  if (bits != held && (bits > held || !is_integer(stored.dtype())))
    throw Error({}, fmt::format("{} is stored in {} bits, but its elements have {}", name, bits, held));
  return stored.reinterpreted(*type);
}

}  // namespace

bool Tensors::is_tensor(nb::handle value) {
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return false;
  return known().kind_of(value) != Known::Kind::other || nb::hasattr(value, "__dlpack__");
}

TensorView Tensors::from_capsule(nb::handle capsule, bool is_written) {
  capsules_.push_back(nb::borrow(capsule));
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return TensorView::from_dlpack(*static_cast<const kiln_tensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor")));
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) throw Error({}, "its __dlpack__ gave no tensor");
  const auto& held = *static_cast<const Versioned*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (held.major != 1)
    throw Error({}, fmt::format("it uses version {} of DLPack, and Kiln reads version 1", held.major));
  if ((held.flags & Versioned::padded) != 0 && held.tensor.dtype.bits * held.tensor.dtype.lanes < 8)
    throw Error({}, "its elements are padded to whole bytes", "pack two into each byte");
  const TensorView view = TensorView::from_dlpack(held.tensor);
  // A copy is freed as the call returns, which on a GPU is before the kernel has read it.
  if ((held.flags & Versioned::copied) != 0 && (is_written || view.memory() == Memory::gpu))
    throw Error({}, "its library gave a copy of it", "pass a tensor whose memory can be shared");
  return (held.flags & Versioned::read_only) != 0 ? jit::read_only(view) : view;
}

TensorView Tensors::read(nb::handle value, std::string_view name, bool is_written) {
  const Known::Kind kind = known().kind_of(value);
  if (kind == Known::Kind::view) {
    const TensorView stored = read(value.attr("tensor"), name, is_written);
    return stand_in_.empty() ? viewed_as(stored, text_of(value.attr("dtype"))) : stored;
  }
  if (kind != Known::Kind::other) of_torch_.push_back({nb::borrow(value), is_written});
  if (const std::optional<TensorView> view = kind == Known::Kind::torch ? exchanged(value) : std::nullopt) {
    if (torch_gpu_ < 0) torch_gpu_ = view->gpu_index();
    return *view;
  }
  described_ = true;
  const nb::object facts = known().helpers.attr("describe")(value, values_, stream_);
  if (nb::isinstance<nb::str>(facts)) throw Error({}, text_of(facts));
  if (nb::isinstance<nb::tuple>(facts)) return from_facts(facts);
  if (!facts.is_none()) return from_capsule(facts, is_written);
  stand_in_ = name;
  return {};
}

TensorView Tensors::view(nb::handle value, std::string_view name, bool is_written) {
  try {
    const TensorView made = read(value, name, is_written);
    if (!leader_ || (leader_->memory() == Memory::host && made.memory() == Memory::gpu)) leader_ = made;
    return made;
  } catch (const Error& error) {
    const std::string_view why = error.what();
    throw Error({}, fmt::format("argument '{}': {}", name, why.substr(why.find(": ") + 2)));
  }
}

LaunchOptions Tensors::launch_options(nb::handle workspace) {
  LaunchOptions options;
  if (!workspace.is_none()) {
    const std::optional<TensorView> first = leader_;
    const TensorView room = view(workspace, "workspace", /*is_written=*/true);
    if (!stand_in_.empty()) return options;
    if (room.rank() != 1 || !room.is_row_major() || room.read_only())
      throw Error({}, "the workspace must be a writable, contiguous tensor of one axis");
    if (first && (room.memory() != first->memory() || room.gpu_index() != first->gpu_index()))
      throw Error({}, "the workspace is not on the same device as the arguments");
    options.workspace = room.data();
    options.workspace_bytes = room.size() * bit_width(room.dtype()) / 8;
  }
  void* stream = nullptr;
  if (stream_.is_none() && torch_gpu_ >= 0) {
    if (known().torch.exchange->current_stream(dlpack_cuda, torch_gpu_, &stream) != 0) throw nb::python_error();
  } else if (stand_in_.empty() && (described_ || !stream_.is_none())) {
    stream = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(known().helpers.attr("stream_for")(values_, stream_)));
  }
  options.stream = static_cast<Stream>(stream);
  return options;
}

void Tensors::require_memory() const {
  if (!stand_in_.empty()) throw Error({}, fmt::format("argument '{}': it has no memory of its own", stand_in_));
}

bool Tensors::needs_dispatcher() const {
  if (!stand_in_.empty()) return true;
  return !of_torch_.empty() && (nb::cast<int>(known().torch.count_modes()) > 0 || is_true(known().torch.is_tracing()));
}

int Tensors::tell_autograd() const {
  if (of_torch_.empty()) return done;
  const Known& all = known();
  for (const Held& held : of_torch_) {
    if (held.is_written) all.torch.increment_version(held.tensor);
  }
  const auto is_followed = [&](const Held& held) { return is_true(held.tensor.attr(all.requires_grad)); };
  return is_true(all.torch.is_grad_enabled()) && std::ranges::any_of(of_torch_, is_followed) ? differentiated : done;
}

}  // namespace kiln::python

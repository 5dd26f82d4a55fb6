// Loads libcuda.so.1 once, and remembers why if it cannot.
#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/error.h>

#include "runtime/cuda/last_words.h"

namespace kiln::runtime::cuda {
namespace {

struct Loaded {
  Driver functions;
  std::string problem;
};

std::string describe(const Driver& functions, Result result) {
  const char *name = nullptr, *text = nullptr;
  if (functions.error_name(result, &name) != 0 || functions.error_text(result, &text) != 0) {
    return fmt::format("error {}", result);
  }
  return fmt::format("{} ({})", text, name);
}

void* open_driver() { return ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

Loaded load() {
  Loaded loaded;
  void* library = open_driver();
  if (library == nullptr) return {{}, "the NVIDIA driver (libcuda.so.1) is not installed"};
  const auto bind = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(::dlsym(library, name));
    if (function == nullptr) loaded.problem = fmt::format("the NVIDIA driver is too old: it lacks {}", name);
  };
#define KILN_BIND(member, symbol, parameters) bind(loaded.functions.member, #symbol);
  KILN_DRIVER_FUNCTIONS(KILN_BIND)
#undef KILN_BIND
  if (!loaded.problem.empty()) return loaded;
  if (const Result result = loaded.functions.init(0); result != 0) {
    loaded.problem = "the NVIDIA driver did not start: " + describe(loaded.functions, result);
  }
  return loaded;
}

}  // namespace

int driver_version() {
  void* library = open_driver();
  auto* const get =
      reinterpret_cast<Result (*)(int*)>(library != nullptr ? ::dlsym(library, "cuDriverGetVersion") : nullptr);
  int version = 0;
  return get != nullptr && get(&version) == 0 ? version / 1000 * 100 + version % 1000 / 10 : 0;
}

const Driver& driver() {
  // Never destroyed, since an array may be freed while the process exits.
  static const Loaded& loaded = *new Loaded(load());
  if (loaded.problem.empty()) return loaded.functions;
  throw Error({}, "there is no usable GPU: " + loaded.problem,
              "install an NVIDIA driver for CUDA 12 or later, or use the emulator, which needs none");
}

void fail(Result result, std::string_view action, const std::string& help) {
  const std::string words = take_last_words();
  throw Error({}, fmt::format("CUDA could not {}: {}", action, describe(driver(), result)), help,
              words.empty() ? std::vector<std::string>() : std::vector{"a kernel stopped at " + words});
}

}  // namespace kiln::runtime::cuda

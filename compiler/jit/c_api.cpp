// The C API over the host API.
#include <fmt/format.h>
#include <kiln/c_api.h>
#include <kiln/device.h>

#include <array>
#include <vector>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/c_bridge.h"
#include "compiler/jit/kernel_file.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/launch/tape.h"
#include "runtime/support/installation.h"

struct kiln_kernel {
  kiln::Kernel kernel;
  kiln::Schedule schedule;
};
struct kiln_function {
  kiln::Function function;
};

namespace kiln::jit {
namespace {

thread_local std::string last_error;

const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

CompileOptions options_of(const kiln_kernel& loaded, unsigned flags) {
  if (flags > (KILN_PRECISE | KILN_LINE_INFO)) throw Error({}, fmt::format("the flags {:#x} are unknown", flags));
  return {
      .precise = (flags & KILN_PRECISE) != 0, .line_info = (flags & KILN_LINE_INFO) != 0, .schedule = loaded.schedule};
}

Arg argument_of(const kiln_argument& argument) {
  switch (argument.kind) {
    case KILN_TENSOR: return view_of(argument.tensor, "tensor");
    case KILN_READ_ONLY_TENSOR: return read_only(view_of(argument.tensor, "tensor"));
    case KILN_SIGNED: return argument.integer;
    case KILN_UNSIGNED: return static_cast<std::uint64_t>(argument.integer);
    case KILN_REAL: return argument.real;
    default: throw Error({}, fmt::format("{} is no kind of argument", argument.kind));
  }
}

std::vector<Arg> arguments_of(const kiln_argument* arguments, std::size_t count) {
  std::vector<Arg> converted;
  converted.reserve(count);
  for (std::size_t i = 0; i < count; ++i) converted.push_back(argument_of(required(arguments, "arguments")[i]));
  return converted;
}

std::string signature_text(const runtime::Signature& signature) {
  constexpr std::array<const char*, 5> kinds = {"input", "output", "inout", "scalar", "table"};
  std::vector<std::string> parts;
  for (const runtime::Argument& argument : signature.arguments) {
    if (is_workspace(argument)) continue;
    parts.push_back(fmt::format("{}: {} {}", argument.name, kinds.at(static_cast<int>(argument.kind)),
                                type_text(argument, signature)));
  }
  return fmt::format("{}({})", signature.name, fmt::join(parts, ", "));
}

std::string argument_names(const runtime::Signature& signature) {
  std::string lines;
  for (const runtime::Argument& argument : signature.arguments) {
    if (!is_workspace(argument)) lines += argument.name + "\n";
  }
  return lines;
}

}  // namespace

std::string emit(const Kernel& kernel, std::string_view what, const std::string& arch, const CompileOptions& options) {
  if (what == "name") return kernel.name();
  if (what == "signature") return signature_text(compiler::signature_of(kernel));
  if (what == "arguments") return argument_names(compiler::signature_of(kernel));
  if (what == "mlir") return kernel.mlir();
  const auto compiled = [&] { return compile(kernel, arch.empty() ? Device::best().arch() : arch, options); };
  if (what == "cuda") return compiled().source();
  if (what == "ptx") return compiled().ptx();
  if (what == "cubin") return compiled().cubin();
  if (what == "log") return compiled().log();
  if (what == "report") return compiled().report();
  throw Error({}, fmt::format("'{}' cannot be emitted", what),
              "use name, signature, arguments, mlir, cuda, ptx, cubin, log or report");
}

void remember_error() noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    last_error = error.what();
  } catch (...) {
    last_error = "error: an exception of unknown type was thrown";
  }
}

}  // namespace kiln::jit

using namespace kiln;
using namespace kiln::jit;

const char* kiln_version() { return runtime::version(); }
const char* kiln_last_error() { return last_error.c_str(); }
int kiln_has_gpu() { return Device::has_gpu() ? 1 : 0; }

int kiln_add_packages_folder(const char* folder) {
  return guarded([&] { runtime::add_python_packages_folder(required(folder, "folder")); });
}

int kiln_kernel_load(const char* file, const char* name, size_t count, const char* const* names,
                     const char* const* values, kiln_kernel** kernel) {
  return kiln_kernel_load_with_includes(file, name, count, names, values, 0, nullptr, kernel);
}

int kiln_kernel_load_with_includes(const char* file, const char* name, size_t count, const char* const* names,
                                   const char* const* values, size_t folder_count, const char* const* folders,
                                   kiln_kernel** kernel) {
  return guarded([&] {
    *required(kernel, "kernel") = nullptr;
    Params params;
    for (size_t i = 0; i < count; ++i) {
      params.set(required(required(names, "names")[i], "names[i]"),
                 required(required(values, "values")[i], "values[i]"));
    }
    std::vector<std::filesystem::path> includes;
    for (size_t i = 0; i < folder_count; ++i)
      includes.emplace_back(required(required(folders, "folders")[i], "folders[i]"));
    *kernel = new kiln_kernel{KernelFile(required(file, "file"), includes).kernel(or_empty(name), params)};
  });
}

int kiln_kernel_set_schedule(kiln_kernel* kernel, const char* words) {
  return guarded([&] { required(kernel, "kernel")->schedule = Schedule::parse(required(words, "words")); });
}

void kiln_kernel_free(kiln_kernel* kernel) { delete kernel; }

int kiln_kernel_emit(const kiln_kernel* kernel, const char* what, const char* arch, unsigned flags, const char** bytes,
                     size_t* size) {
  return guarded([&] {
    thread_local std::string emitted;
    emitted =
        emit(required(kernel, "kernel")->kernel, required(what, "what"), or_empty(arch), options_of(*kernel, flags));
    *required(bytes, "bytes") = emitted.c_str();
    if (size != nullptr) *size = emitted.size();
  });
}

int kiln_function_create(const kiln_kernel* kernel, const char* device, const char* arch, int gpu_index, unsigned flags,
                         kiln_function** function) {
  return guarded([&] {
    *required(function, "function") = nullptr;
    const Device chosen = Device::named(required(device, "device"), {.arch = or_empty(arch), .gpu_index = gpu_index});
    const kiln_kernel& loaded = *required(kernel, "kernel");
    *function = new kiln_function{chosen.compile(loaded.kernel, options_of(loaded, flags))};
  });
}

void kiln_function_free(kiln_function* function) { delete function; }

int kiln_function_workspace_bytes(const kiln_function* function, const kiln_argument* arguments, size_t count,
                                  size_t* bytes) {
  return guarded([&] {
    *required(bytes, "bytes") =
        required(function, "function")->function.workspace_bytes(arguments_of(arguments, count));
  });
}

int kiln_function_launch(const kiln_function* function, const kiln_argument* arguments, size_t count, void* stream,
                         void* workspace, size_t workspace_bytes) {
  return guarded([&] {
    required(function, "function")
        ->function.launch(arguments_of(arguments, count), {static_cast<Stream>(stream), workspace, workspace_bytes});
  });
}

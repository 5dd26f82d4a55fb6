// Finds and calls NVRTC. Its few functions are declared here, so that building Kiln needs no CUDA toolkit.
#include "runtime/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/error.h>

#include <charconv>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/installation.h"
#include "runtime/support/system.h"

namespace kiln::runtime {
namespace fs = std::filesystem;
namespace {

constexpr int invalid_option = 5;
// The first with the sparse instructions that Kiln prints.
constexpr int oldest_version = 1205;

struct Nvrtc {
  using GetSize = int (*)(void* program, std::size_t* size);
  using Get = int (*)(void* program, char* bytes);

  int (*create)(void** program, const char* source, const char* name, int headers, const char* const* texts,
                const char* const* names) = nullptr;
  int (*compile)(void* program, int count, const char* const* options) = nullptr;
  int (*destroy)(void** program) = nullptr;
  const char* (*error_text)(int result) = nullptr;
  GetSize log_size = nullptr, ptx_size = nullptr, cubin_size = nullptr;
  Get log = nullptr, ptx = nullptr, cubin = nullptr;
  int version = 0;  // 1209 for 12.9
  std::string identity;
};

Mutex search_mutex;
std::vector<fs::path> added_folders;

std::vector<fs::path> children(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code failure;
  for (fs::directory_iterator at(folder, failure), end; !failure && at != end; at.increment(failure)) {
    if (at->path().filename().string().starts_with(prefix)) found.push_back(at->path());
  }
  return found;
}

// The empty path stands for the loader's own search, which covers the folder that the build put in the run path.
std::vector<fs::path> search_folders() {
  const fs::path beside = library_path().parent_path();
  std::vector<fs::path> folders = {""};
  std::vector<fs::path> packages = added_folders;
  packages.push_back(beside.parent_path().parent_path());
  for (const fs::path root : {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda"),
                              environment("CONDA_PREFIX"), environment("VIRTUAL_ENV")}) {
    if (root.empty()) continue;
    folders.insert(folders.end(), {root / "lib64", root / "lib"});
    for (const fs::path& python : children(root / "lib", "python3")) packages.push_back(python / "site-packages");
  }
  for (const fs::path& site : packages) {
    folders.insert(folders.end(), {site / "nvidia/cu13/lib", site / "nvidia/cuda_nvrtc/lib"});
  }
  return folders;
}

int version_of(void* handle) {
  auto* const get = reinterpret_cast<int (*)(int*, int*)>(::dlsym(handle, "nvrtcVersion"));
  int major = 0, minor = 0;
  if (get != nullptr) get(&major, &minor);
  return major * 100 + minor;
}

// The first NVRTC that is recent enough and that the driver can run. Failing that, one that can at least compile.
void* open_library() {
  const fs::path named = environment("KILN_NVRTC");
  std::error_code ignored;
  std::vector<fs::path> files, folders = named.empty() ? search_folders() : std::vector{named};
  std::string searched = "searched the loader's path";
  for (const fs::path& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"}) files.push_back(folder / name);
    if (!folder.empty()) searched += ", " + folder.string();
  }
  if (!named.empty() && !fs::is_directory(named, ignored)) files = {named};

  const int driver = cuda::driver_version();
  void* too_new = nullptr;
  std::string too_old, failure;
  for (const fs::path& file : files) {
    void* handle = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    const int version = handle != nullptr ? version_of(handle) : 0;
    if (version >= oldest_version && driver_runs(driver, version)) return handle;
    if (version >= oldest_version && too_new == nullptr) too_new = handle;
    if (version == 0) failure = handle != nullptr ? file.string() + " lacks nvrtcVersion" : ::dlerror();
    if (version > 0 && version < oldest_version)
      too_old = fmt::format("{} is NVRTC {}.{}", file.string(), version / 100, version % 100);
  }
  if (too_new != nullptr) return too_new;

  const std::string help =
      "install the CUDA toolkit, conda-forge's cuda-nvrtc or PyPI's nvidia-cuda-nvrtc, or set KILN_NVRTC to "
      "libnvrtc.so";
  if (!too_old.empty())
    throw Error(
        {}, fmt::format("Kiln needs NVRTC {}.{} or later, but {}", oldest_version / 100, oldest_version % 100, too_old),
        help);
  if (named.empty())
    throw Error({}, "NVRTC, which turns CUDA source into GPU code, is not installed", help, {searched});
  throw Error({}, fmt::format("KILN_NVRTC is '{}', but NVRTC cannot be loaded from there", named.string()), help,
              {failure});
}

Nvrtc load() {
  void* handle = open_library();
  const auto bind = [&]<class Pointer>(Pointer& function, const char* name) {
    function = reinterpret_cast<Pointer>(::dlsym(handle, name));
    if (function != nullptr) return;
    throw Error({}, fmt::format("the library loaded as NVRTC lacks {}", name), "install NVRTC again");
  };
  Nvrtc api;
  bind(api.create, "nvrtcCreateProgram");
  bind(api.compile, "nvrtcCompileProgram");
  bind(api.destroy, "nvrtcDestroyProgram");
  bind(api.error_text, "nvrtcGetErrorString");
  bind(api.log_size, "nvrtcGetProgramLogSize");
  bind(api.log, "nvrtcGetProgramLog");
  bind(api.ptx_size, "nvrtcGetPTXSize");
  bind(api.ptx, "nvrtcGetPTX");
  bind(api.cubin_size, "nvrtcGetCUBINSize");
  bind(api.cubin, "nvrtcGetCUBIN");

  api.version = version_of(handle);
  const int major = api.version / 100, minor = api.version % 100;
  Dl_info where = {};
  ::dladdr(reinterpret_cast<void*>(api.create), &where);
  // NVRTC does not tell its patch releases apart, but their sizes do.
  std::error_code ignored;
  api.identity = fmt::format("{}.{} {}", major, minor, fs::file_size(where.dli_fname, ignored));
  // It asks the loader for this file by name, which fails in a folder that the loader does not search.
  const fs::path builtins =
      fs::path(where.dli_fname).replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
  ::dlopen(builtins.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = [] {
    const std::scoped_lock lock(search_mutex);
    return load();
  }();
  return api;
}

std::string fetch(void* program, Nvrtc::GetSize get_size, Nvrtc::Get get, bool text) {
  std::size_t size = 0;
  if (get_size(program, &size) != 0 || size == 0) return {};
  std::string bytes(size, '\0');
  if (get(program, bytes.data()) != 0) return {};
  while (text && bytes.ends_with('\0')) bytes.pop_back();
  return bytes;
}

// The number just before the first `label` in ptxas's account of the kernel.
int number_before(std::string_view log, std::string_view label) {
  const std::size_t end = log.find(label);
  if (end == std::string_view::npos) return 0;
  int number = 0;
  std::from_chars(log.data() + log.find_last_not_of("0123456789", end - 1) + 1, log.data() + end, number);
  return number;
}

}  // namespace

void add_python_packages_folder(const std::string& folder) {
  const std::scoped_lock lock(search_mutex);
  added_folders.emplace_back(folder);
}

bool has_nvrtc() {
  const ForkGuard guard;
  try {
    nvrtc();
    return true;
  } catch (const Error&) {
    return false;
  }
}

const std::string& nvrtc_identity() { return nvrtc().identity; }

Binary run_nvrtc(const std::string& source, const std::string& entry, const NvrtcOptions& options) {
  const Nvrtc& api = nvrtc();
  const std::string arch = "-arch=" + options.arch;
  std::vector<const char*> flags = {arch.c_str(), "-std=c++17", "--ptxas-options=-v", "--fmad=false", "-minimal"};
  if (api.version >= 1209) flags.push_back("-no-cache");  // a hit in its own cache would have no log
  if (options.line_info) flags.push_back("-lineinfo");

  void* program = nullptr;
  int result = api.create(&program, source.c_str(), (entry + ".cu").c_str(), 0, nullptr, nullptr);
  if (result != 0) throw Error({}, fmt::format("NVRTC cannot start: {}", api.error_text(result)));
  const auto destroy = [&](void* owned) { api.destroy(&owned); };
  const std::unique_ptr<void, decltype(destroy)> owner(program, destroy);

  result = api.compile(program, static_cast<int>(flags.size()), flags.data());
  Binary binary{.nvrtc_version = api.version};
  binary.log = fetch(program, api.log_size, api.log, true);
  // The source for a GPU after Hopper uses nothing that sm_90 lacks, and the driver compiles its PTX for any of them.
  if (result == invalid_option && cuda::ArchName(options.arch).version > 90) {
    binary = run_nvrtc(source, entry, {"sm_90", options.line_info});
    binary.cubin.clear();
    binary.log.insert(0, fmt::format("This NVRTC lacks {}, so the code is PTX of sm_90.\n", options.arch));
    return binary;
  }
  if (result == invalid_option) {
    throw Error({},
                fmt::format("NVRTC {}.{} cannot compile for {}", api.version / 100, api.version % 100, options.arch),
                "install a later NVRTC, or choose an older target", {binary.log});
  }
  if (result != 0) {
    throw Error({},
                fmt::format("NVRTC refused the source of {} for {}: {}", entry, options.arch, api.error_text(result)),
                "if the lines above are not the kernel's own inline CUDA, this is a fault in Kiln; please report it",
                {binary.log});
  }
  binary.ptx = fetch(program, api.ptx_size, api.ptx, true);
  binary.cubin = fetch(program, api.cubin_size, api.cubin, false);
  if (binary.ptx.empty() || binary.cubin.empty()) throw InternalError("NVRTC gave no code for " + entry);

  const std::size_t start = binary.log.find(fmt::format("Function properties for {}\n", entry));
  const std::string_view account = std::string_view(binary.log).substr(start == std::string::npos ? 0 : start);
  binary.registers = number_before(account, " registers");
  binary.stack_bytes = number_before(account, " bytes stack frame");
  binary.spill_store_bytes = number_before(account, " bytes spill stores");
  binary.spill_load_bytes = number_before(account, " bytes spill loads");
  return binary;
}

}  // namespace kiln::runtime

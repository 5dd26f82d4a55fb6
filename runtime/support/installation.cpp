// Finds libkiln.so and its headers from the library's own address.
#include "runtime/support/installation.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <kiln/error.h>
#include <link.h>

#include <cstring>

#include "runtime/support/system.h"

namespace kiln::runtime {
namespace fs = std::filesystem;
namespace {

const char anchor = 0;

Dl_info this_library() {
  Dl_info info = {};
  ::dladdr(&anchor, &info);
  return info;
}

// The linker's hash of the library, which it leaves in a note. Empty if it left none.
std::string linker_hash() {
  const auto* base = static_cast<const char*>(this_library().dli_fbase);
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff);
  for (int i = 0; i < header->e_phnum; ++i) {
    if (segments[i].p_type != PT_NOTE) continue;
    const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
    for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segments[i].p_memsz;) {
      const char* start = base + segments[i].p_vaddr + at;
      ElfW(Nhdr) note;
      std::memcpy(&note, start, sizeof note);
      const auto* bytes = reinterpret_cast<const unsigned char*>(start + sizeof note + padded(note.n_namesz));
      if (note.n_type == NT_GNU_BUILD_ID) return fmt::format("{:02x}", fmt::join(bytes, bytes + note.n_descsz, ""));
      at += sizeof note + padded(note.n_namesz) + padded(note.n_descsz);
    }
  }
  return {};
}

// The loader may know the library by a relative path, so resolve it before the host can change its folder.
[[maybe_unused]] const fs::path& resolved_on_load = library_path();

}  // namespace

const char* version() { return KILN_VERSION; }

const fs::path& library_path() {
  static const fs::path& path = *new fs::path([] {
    std::error_code ignored;
    return fs::weakly_canonical(this_library().dli_fname, ignored);
  }());
  return path;
}

const std::string& build_identity() {
  static const std::string identity = [] {
    const std::string hash = linker_hash();
    return hash.empty() ? file_identity(library_path()) : hash;
  }();
  return identity;
}

std::vector<fs::path> public_include_folders() {
  const auto holds = [](const fs::path& folder, const char* header) {
    std::error_code ignored;
    return fs::exists(folder / "kiln" / header, ignored);
  };
  const fs::path folder = library_path().parent_path();
  for (const fs::path& prefix : {folder, folder.parent_path(), folder.parent_path().parent_path()}) {
    if (holds(prefix / "include", "device.h")) return {prefix / "include"};
  }
  for (const fs::path& tree : {fs::path(KILN_SOURCE_FOLDER), folder.parent_path()}) {
    if (holds(tree / "compiler/include", "device.h")) return {tree / "compiler/include", tree / "runtime/include"};
  }
  throw Error({}, "Kiln's headers are missing, so it cannot build a C++ file",
              fmt::format("install them as {}", (folder.parent_path() / "include/kiln").string()));
}

}  // namespace kiln::runtime

// Builds C++ into a shared object with the host's compiler, and loads it.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace kiln::runtime {

struct HostBuild {
  /// The source: a file, which keeps this spelling in messages and `std::source_location`, or else `text`, which
  /// includes nothing.
  std::filesystem::path file;
  std::string text;
  /// Searched for headers, in this order.
  std::vector<std::filesystem::path> include_folders;
  /// Beyond `-std=c++20 -shared -fPIC`.
  std::vector<std::string> flags;
  /// Whether it may call what libkiln.so exports.
  bool link_kiln = true;
  /// Whether its code stays in memory until the process ends, because objects that it makes may point into it. Equal
  /// builds then share one copy.
  bool keep_loaded = false;
  /// Whether to read and write the disk cache.
  bool cache = true;
  /// If set, receives the headers that `file` includes.
  std::set<std::filesystem::path>* headers = nullptr;
};

/// A loaded shared object. It is unloaded with its last owner.
class SharedObject {
 public:
  explicit SharedObject(void* handle) : handle_(handle) {}
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  /// Null if there is none.
  void* symbol(const char* name) const;
  /// From `dlopen`.
  void* handle() const { return handle_; }

 private:
  void* handle_;
};

/// Runs the compiler that `CXX` names, else `c++`, `g++` or `clang++`, without a shell. The result is remembered on
/// disk by the compiler, the flags and the preprocessed source. It exports only the names that start with `kiln_`.
/// Unless `keep_loaded`, each call loads a copy of its own, with fresh static variables. Throws `Error`, with
/// the compiler's messages if it failed. Safe to call from many threads and processes.
std::shared_ptr<SharedObject> build_shared_object(const HostBuild& build);

}  // namespace kiln::runtime

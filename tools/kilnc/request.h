// What the command line asks for, and the commands that do it.
#pragma once

#include <kiln/device.h>
#include <kiln/kernel.h>

#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "compiler/jit/kernel_file.h"
#include "compiler/jit/library.h"

namespace kiln::kilnc {

/// A wrong command line: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Request {
  enum class Command : std::uint8_t { emit, list, run, tune, op, launcher };

  Command command = Command::emit;
  std::filesystem::path file;
  std::vector<std::filesystem::path> include_folders;
  std::string kernel;  // empty: the file's only one
  Params params;
  std::vector<std::string> archs;  // several only for a library; empty: the default
  CompileOptions compile;

  std::string emit;               // empty: nothing, which only `run` allows
  std::filesystem::path output;   // empty: standard output
  std::filesystem::path prelude;  // empty: it stays in the CUDA
  std::string library_name, tuned_on;
  bool shares_launcher = false;

  std::string device = "best";
  DeviceOptions device_options;
  std::map<std::string, std::string> bindings;  // NAME=FILE.npy and NAME=NUMBER

  std::string operator_name;
  int launch = 0;  // which of an operator's to emit, from 1 on

  std::vector<std::pair<std::string, std::vector<std::string>>> choices;  // the values to try for each parameter
  std::filesystem::path records;                                          // which `tune` writes, and a library reads
  double tolerance = -1;                                                  // below 0: the tuner's default
};

/// Nothing, if it has printed the help or the version. Throws `UsageError`.
std::optional<Request> parse_command_line(std::vector<std::string> words);

/// A library: the builder that the request describes, and its files once that is filled.
jit::LibraryBuilder library_builder(const Request& request);
void write_library(const Request& request, const jit::Library& library);
void emit_library(const Request& request, const jit::KernelFile& file);
void emit_launcher(const Request& request);
/// Writes `kernel` in the form that `request.emit` names.
void emit(const Request& request, const Kernel& kernel);
/// The same in two steps, for all forms but a stored kernel.
std::string render(const Request& request, const Compiled& compiled);
void write_output(const Request& request, std::string bytes);
/// The device that the request names. If it left the choice open, this says which it is.
Device choose_device(const Request& request);
void run(const Request& request, const Kernel& kernel);
void call_operator(const Request& request);
void tune(const Request& request, const jit::KernelFile& file);

}  // namespace kiln::kilnc

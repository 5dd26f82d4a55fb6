// kilnc: compiles, runs and tunes the kernels of a file. See docs/kilnc.md.
#include <fmt/format.h>

#include <new>

#include "compiler/jit/kernel_file.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

void perform(const Request& request) {
  using enum Request::Command;
  if (!request.file.empty()) protect(request.file, "the kernel's file");
  if (std::filesystem::is_regular_file(request.output)) claim(request.output, "-o");
  if (request.command == launcher) return emit_launcher(request);
  if (request.command == op) {
    std::set<std::filesystem::path> headers;
    if (!request.file.empty()) jit::build_source(request.file, request.include_folders, /*cache=*/true, &headers);
    for (const std::filesystem::path& header : headers) protect(header, "a header of the kernel's file");
    return call_operator(request);
  }
  const jit::KernelFile file(request.file, request.include_folders, request.compile.cache);
  for (const std::filesystem::path& header : file.headers()) protect(header, "a header of the kernel's file");
  if (request.command == tune) return kilnc::tune(request, file);
  if (request.command == list) {
    for (const std::string& name : file.names()) write_standard_output(name + '\n');
    return;
  }
  if (request.emit == "lib") return emit_library(request, file);
  const Kernel kernel = file.kernel(request.kernel, request.params);
  if (request.command == run) return kilnc::run(request, kernel);
  kilnc::emit(request, kernel);
}

/// Prints `message` as an error, unless it is worded as one, and returns `status`.
int complain(std::string_view message, int status) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const bool located = first_line.find(": error: ") != std::string_view::npos;
  const bool marked = first_line.starts_with("error: ") || first_line.starts_with("internal error: ");
  std::fflush(stdout);
  std::fputs(fmt::format("{}{}\n", located ? "" : marked ? "kilnc: " : "kilnc: error: ", message).c_str(), stderr);
  return status;
}

}  // namespace
}  // namespace kiln::kilnc

int main(int argc, char** argv) {
  using namespace kiln::kilnc;
  try {
    if (const std::optional<Request> request = parse_command_line({argv + 1, argv + argc})) perform(*request);
    return 0;
  } catch (const UsageError& error) {
    return complain(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", 1);
  } catch (const std::exception& error) {
    return complain(error.what(), 1);
  } catch (...) {
    return complain("the kernel's file threw something that is not a std::exception", 1);
  }
}

// `--emit`: a kernel as source, binary, report or library.
#include "compiler/inspect/inspect.h"
#include "compiler/jit/compilation.h"
#include "compiler/jit/library.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {

std::string render(const Request& request, const Compiled& compiled) {
  if (request.emit == "ptx") return compiled.ptx();
  if (request.emit == "cubin") return compiled.cubin();
  if (request.emit == "report") return compiled.report();
  if (request.emit == "html") {
    for (const SourceLine& line : compiled.compilation().program().lines) protect(line.file, "quoted by the page");
    return inspect::html_report(inspect::Subject::of(compiled));
  }
  return compiled.source();
}

void write_output(const Request& request, const std::string& bytes) {
  if (request.output.empty()) return write_standard_output(bytes);
  claim(request.output, "-o");
  write_files({{request.output, bytes}});
}

void emit(const Request& request, const Kernel& kernel) {
  // The default does not depend on this machine's GPU, so that one command gives one output.
  const std::vector<std::string> archs = request.archs.empty() ? std::vector<std::string>{"sm_90a"} : request.archs;
  if (request.emit == "mlir") return write_output(request, kernel.mlir());
  if (request.emit != "lib")
    return write_output(request, render(request, compile(kernel, archs.front(), request.compile)));
  const auto [name, header, source] = jit::build_library(kernel, {request.library_name, archs, request.compile});
  std::filesystem::create_directories(request.output);
  const Files files = {{request.output / (name + ".h"), header}, {request.output / (name + ".c"), source}};
  for (const auto& [path, bytes] : files) claim(path, "-o");
  write_files(files);
}

}  // namespace kiln::kilnc

// `--emit`: a kernel as source, binary, report or library.
#include <fmt/format.h>

#include <sstream>

#include "compiler/inspect/inspect.h"
#include "compiler/jit/compilation.h"
#include "compiler/jit/library.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

// The default does not depend on this machine's GPU, so that one command gives one output.
std::vector<std::string> archs_of(const Request& request) {
  return request.archs.empty() ? std::vector<std::string>{"sm_90a"} : request.archs;
}

// Returns the header, and leaves an `#include` of it in `source`.
std::string take_prelude(const Request& request, std::string& source) {
  const std::string path =
      proximate(absolute(request.prelude), absolute(request.output.empty() ? "out.cu" : request.output).parent_path());
  if (std::ranges::any_of(path, [](unsigned char letter) { return letter < ' ' || letter == '"' || letter == '\\'; }))
    throw UsageError("--prelude: an #include cannot name a path with a quote, a backslash or a control character");
  const runtime::SourceParts parts = runtime::parts_of(source);
  std::string header = fmt::format("#pragma once\n{}", parts.prelude);
  source = fmt::format("{}#include \"{}\"\n{}", parts.comment, path, parts.kernel);
  return header;
}

}  // namespace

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

void write_output(const Request& request, std::string bytes) {
  Files files;
  if (!request.prelude.empty()) {
    claim(request.prelude, "--prelude");
    files.emplace_back(request.prelude, take_prelude(request, bytes));
  }
  if (!request.output.empty()) {
    claim(request.output, "-o");
    files.emplace_back(request.output, bytes);
  }
  write_files(files);
  if (request.output.empty()) write_standard_output(bytes);
}

void emit(const Request& request, const Kernel& kernel) {
  write_output(request, request.emit == "mlir"
                            ? kernel.mlir()
                            : render(request, compile(kernel, archs_of(request).front(), request.compile)));
}

jit::LibraryBuilder library_builder(const Request& request) {
  jit::LibraryOptions options = {request.library_name, archs_of(request), request.compile, request.shares_launcher};
  if (!request.records.empty()) {
    protect(request.records, "the tuning records");
    options.records = read_tuning_records(request.records);
    if (!request.tuned_on.empty())
      std::erase_if(options.records, [&](const TuningRecord& record) { return record.gpu != request.tuned_on; });
    if (options.records.empty()) {
      throw Error({}, fmt::format("'{}' holds no tuning records{}", request.records.string(),
                                  request.tuned_on.empty() ? "" : fmt::format(" from '{}'", request.tuned_on)));
    }
  }
  return jit::LibraryBuilder(options);
}

void write_library(const Request& request, const jit::Library& library) {
  std::filesystem::create_directories(request.output);
  const Files files = {{request.output / (library.name + ".h"), library.header},
                       {request.output / (library.name + ".c"), library.source}};
  for (const auto& [path, bytes] : files) claim(path, "-o");
  write_files(files);
}

void emit_library(const Request& request, const jit::KernelFile& file) {
  jit::LibraryBuilder builder = library_builder(request);
  std::istringstream names(request.kernel + ",");
  for (std::string name; std::getline(names, name, ',');)
    builder.add([&](const Params& params) { return file.kernel(name, params); }, request.params);
  write_library(request, builder.finish());
}

void emit_launcher(const Request& request) {
  write_library(request, {"kiln_launcher", runtime::aot::launcher_header_text(), runtime::aot::launcher_source_text()});
}

}  // namespace kiln::kilnc

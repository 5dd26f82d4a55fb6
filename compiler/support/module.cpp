#include "compiler/support/module.h"

#include <mlir/IR/Diagnostics.h>
#include <mlir/Parser/Parser.h>

namespace kiln::compiler {

using namespace mlir;

std::unique_ptr<MLIRContext> make_context() {
  auto context = std::make_unique<MLIRContext>(MLIRContext::Threading::DISABLED);
  context->loadDialect<tile::TileDialect>();
  context->printOpOnDiagnostic(false);
  return context;
}

OwningOpRef<tile::KernelOp> parse_kernel(MLIRContext& context, std::string_view text, std::string_view origin) {
  const ErrorCatcher errors(context);
  Block block;
  if (failed(parseSourceString(std::string(text), &block, ParserConfig(&context), origin))) errors.rethrow();
  auto kernel = llvm::hasSingleElement(block) ? dyn_cast<tile::KernelOp>(block.front()) : nullptr;
  if (!kernel)
    throw Error({std::string(origin), 1}, "expected exactly one tile.kernel", "write it with kilnc --emit mlir");
  kernel->remove();
  return kernel;
}

std::string print_kernel(tile::KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  return text + "\n";
}

SourceLine line_of(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place ? SourceLine{place.getFilename().str(), static_cast<int>(place.getLine())} : SourceLine{};
}

ErrorCatcher::ErrorCatcher(MLIRContext& context)
    : handler_(&context, [this](Diagnostic& diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Error) return failure();
        if (first_) return success();
        std::string help;
        std::vector<std::string> notes;
        for (const Diagnostic& note : diagnostic.getNotes()) {
          const std::string text = note.str();
          if (StringRef rest = text; rest.consume_front("help: ")) {
            help = rest;
          } else {
            notes.push_back(text);
          }
        }
        first_.emplace(line_of(diagnostic.getLocation()), diagnostic.str(), help, notes);
        return success();
      }) {}

void ErrorCatcher::rethrow() const {
  if (first_) throw Error(*first_);
  throw InternalError("a step failed without a message");
}

}  // namespace kiln::compiler

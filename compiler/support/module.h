// Reading and writing stored kernels, and turning MLIR's diagnostics into Kiln's errors.
#pragma once

#include <kiln/error.h>
#include <mlir/IR/MLIRContext.h>
#include <mlir/IR/OwningOpRef.h>

#include <memory>
#include <string>
#include <string_view>

#include "dialects/tile/ops.h"

namespace kiln::compiler {

/// A context for one thread, with the tile dialect and those that it uses.
std::unique_ptr<mlir::MLIRContext> make_context();

/// Parses and verifies the text of one kernel. `origin` names the text in messages. Throws `Error`.
mlir::OwningOpRef<tile::KernelOp> parse_kernel(mlir::MLIRContext& context, std::string_view text,
                                               std::string_view origin = "kernel");
/// The text of a kernel, with its locations.
std::string print_kernel(tile::KernelOp kernel);

/// The author's line. A `NameLoc` around it gives the name of the op's result in the printed source.
SourceLine line_of(mlir::Location location);

/// While this lives it keeps the context's first error. Passes report a mistake with `emitError`, adding
/// facts with `attachNote`; a note that begins with "help: " is the way out.
class ErrorCatcher {
 public:
  explicit ErrorCatcher(mlir::MLIRContext& context);
  bool has_error() const { return first_.has_value(); }
  /// Throws the first error as an `Error`. Call it outside MLIR's frames.
  [[noreturn]] void rethrow() const;

 private:
  std::optional<Error> first_;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace kiln::compiler

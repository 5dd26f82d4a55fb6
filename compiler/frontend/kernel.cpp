// Makes a Kernel from a body or from stored text. Both pass the same checks.
#include <mlir/IR/Verifier.h>

#include "compiler/frontend/checks.h"
#include "compiler/frontend/kernel_data.h"
#include "compiler/frontend/params_log.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/trace.h"
#include "runtime/support/fork_gate.h"

namespace kiln {
namespace {

Kernel checked(tile::KernelOp kernel) {
  frontend::check_structure(kernel);
  frontend::check_declarations(kernel);
  runtime::Signature signature = compiler::signature_of(kernel);
  frontend::check_unwritten_reads(kernel);
  frontend::check_indices(kernel);
  return detail::KernelData::wrap({compiler::print_kernel(kernel), std::move(signature)});
}

Kernel record(std::string_view name, detail::Callback<void> body, Here where) {
  frontend::Trace trace(where);
  body();
  const mlir::OwningOpRef<tile::KernelOp> kernel = trace.finish(name);
  if (const compiler::ErrorCatcher errors(*trace.context()); failed(mlir::verify(*kernel))) errors.rethrow();
  return checked(*kernel);
}

}  // namespace

Kernel detail::trace_kernel(std::string_view name, Callback<void> body, Here where) {
  const runtime::ForkGuard guard;
  if (frontend::Trace::current()) return record(name, body, where);
  try {
    Kernel kernel = record(name, body, where);
    frontend::finish_params(true);
    return kernel;
  } catch (...) {
    frontend::finish_params(false);
    throw;
  }
}

Kernel Kernel::from_mlir(std::string_view text, std::string_view origin) {
  const runtime::ForkGuard guard;
  frontend::check_stored_text(text, origin);
  const auto context = compiler::make_context();
  return checked(*compiler::parse_kernel(*context, text, origin));
}

const std::string& Kernel::name() const { return data_->signature.name; }

const std::string& Kernel::mlir() const { return data_->mlir; }

}  // namespace kiln

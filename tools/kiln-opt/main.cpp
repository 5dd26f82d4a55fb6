// Runs single passes on IR, for tests and debugging.
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

#include <set>

#include <mlir/IR/Builders.h>
#include "compiler/codegen/printer.h"
#include "compiler/frontend/signature.h"
#include "compiler/lowering/lower_to_simt.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace {

using namespace kiln;

// Runs one of Kiln's passes on each kernel of a module.
class Wrapper : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  explicit Wrapper(const compiler::Pass& pass)
      : OperationPass(mlir::TypeID::getFromOpaquePointer(&pass)), pass_(pass) {}

  llvm::StringRef getName() const override { return pass_.name; }
  llvm::StringRef getArgument() const override { return pass_.name; }
  llvm::StringRef getDescription() const override { return pass_.summary; }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<Wrapper>(pass_); }
  void getDependentDialects(mlir::DialectRegistry& registry) const override { registry.insert<simt::SimtDialect>(); }

  void runOnOperation() override {
    const mlir::ScopedDiagnosticHandler listener(&getContext(), [&](mlir::Diagnostic& diagnostic) {
      if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) signalPassFailure();
      return mlir::failure();
    });
    try {
      for (const tile::KernelOp kernel : compiler::collect<tile::KernelOp>(getOperation())) pass_.run(kernel);
    } catch (const Error& error) {
      getOperation().emitError(error.what());
    }
  }

 private:
  const compiler::Pass& pass_;
};

void lower(tile::KernelOp kernel, bool print) {
  runtime::Program program{.arch = compiler::target_of(kernel).arch, .signature = compiler::signature_of(kernel)};
  std::vector<compiler::MatrixCall> calls;
  mlir::OwningOpRef<simt::KernelOp> function = compiler::lower_to_simt(kernel, program, calls);
  if (print) {
    compiler::print_cuda(*function, calls, /*line_info=*/false, program);
    llvm::outs() << program.source;
  } else {
    mlir::OpBuilder(kernel).insert(function.release());
  }
  kernel.erase();
}

constexpr auto last_steps = std::to_array<compiler::Pass>({
    {"lower-to-simt", "Turn what a block does into what a thread does",
     [](tile::KernelOp kernel) { lower(kernel, false); }},
    {"print-cuda", "Lower to simt and print that as CUDA C++", [](tile::KernelOp kernel) { lower(kernel, true); }},
});

}  // namespace

int main(int argc, char** argv) {
  std::set<llvm::StringRef> registered;
  for (const llvm::ArrayRef<compiler::Pass> passes : {compiler::tile_passes(), llvm::ArrayRef(last_steps)}) {
    for (const compiler::Pass& pass : passes) {
      if (registered.insert(pass.name).second) mlir::registerPass([&pass] { return std::make_unique<Wrapper>(pass); });
    }
  }
  mlir::DialectRegistry registry;
  registry.insert<tile::TileDialect, simt::SimtDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Kiln's passes, one at a time\n", registry));
}

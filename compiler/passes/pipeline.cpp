// The list of passes, and the driver that runs it.
#include "compiler/pipeline.h"

#include <mlir/IR/Verifier.h>

#include <cstdlib>

#include "compiler/codegen/printer.h"
#include "compiler/frontend/signature.h"
#include "compiler/lowering/lower_to_simt.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"
#include "compiler/support/module.h"

namespace kiln::compiler {

using namespace mlir;

ArrayRef<Pass> tile_passes() {
  constexpr Pass clean_up{"simplify", "Fold, hoist and remove dead ops", simplify};
  constexpr Pass unslice{"resolve-slices", "Index whole tiles in place of slices", resolve_slices};
  static constexpr auto passes = std::to_array<Pass>({
      {"widen-indices", "Compute in 64 bits the indices that may overflow", widen_indices},
      {"guard-indices", "Check or limit the integers that nothing bounds", guard_indices},
      {"hoist-declarations", "Move dims and arguments before the grid", hoist_declarations},
      {"split-reduction", "Let several blocks share the loop of gemms", split_reduction},
      {"choose-shapes", "Give each reshaped tile the shape and type that suit its uses", choose_shapes},
      {"normalize", "Rewrite the author's forms into a few", normalize},
      {"resolve-reshapes", "Index whole tiles in place of reshaped views", resolve_reshapes},
      {"resolve-views", "Index whole tensors in place of views", resolve_views},
      unslice,
      clean_up,
      {"defer-factors", "Leave constant factors to the uses that absorb them", defer_factors},

      {"check-windows", "Remark on a copy that mostly lies beyond its tensor", check_windows},
      {"recall-indices", "Compute a load's indices again, in place of reading them from a tile", recall_indices},
      {"stage-loads", "Give the loads within other work statements of their own", stage_loads},
      {"find-windows", "Turn loops that copy a window into fetches", find_windows},
      {"orient-shared", "Lay shared tiles out as their tensors lie", orient_shared},
      {"halve-operands", "Convert half of an operand while the other half is multiplied", halve_operands},
      {"keep-operands", "Keep part of a narrow wgmma's unchanging operand in registers", keep_operands},
      {"select-instructions", "Turn gemms into tensor-core instructions", select_instructions},
      unslice,
      {"fold-clears", "Let wgmma overwrite a cleared accumulator", fold_clears},
      {"find-gathers", "Mark the loops that cp.async can do", find_gathers},
      {"form-rings", "Choose copy engines, and give rings to tiles that may load ahead", form_rings},
      {"prefetch", "Run other loads ahead through registers", prefetch},
      unslice,
      clean_up,
      {"follow-edges", "Find the zeros beyond an edge that no result depends on", follow_edges},

      {"infer-layouts", "Give fragments and loops their layouts", infer_layouts},
      {"defer-sums", "Let each thread keep its share of a running total", defer_sums},
      {"convert-layouts", "Send through shared memory what registers cannot hold", convert_layouts},
      {"forward-operands", "Let wgmma read an operand where it passes through shared memory", forward_operands},
      {"hoist-loads", "Load broadcast values once", hoist_loads},
      {"widen-loads", "Read and convert narrow elements in runs", widen_loads},
      {"fuse-products", "Decide which multiply-adds are fused", fuse_products},
      {"stage-stores", "Store accumulators through shared memory", stage_stores},
      {"reorient-shared", "Lay a shared tile out as the fragment that fills it lies", reorient_shared},

      {"fill-schedule", "Choose the cluster, the order and the dispatch of the blocks", fill_schedule},
      {"fit-rings", "Take stages until shared memory fits", fit_rings},
      {"widen-stores", "Trade registers among lanes for wider stores", widen_stores},
      {"place-blocks", "Map the author's blocks onto the hardware's", place_blocks},
      {"split-roles", "Give handed rings' fetches to producer warps", split_roles},
      {"schedule-copies", "Run cp.async ahead, and wait for it", schedule_copies},
      {"hoist-rows", "Compute the rows of a gather beforehand", hoist_rows},
      {"rotate-loops", "Overlap a trip's last gemm with the next trip", rotate_loops},
      {"fill-shadows", "Put work behind a gemm that would be waited for at once", fill_shadows},
      {"sink-scalars", "Compute an epilogue's indices after the gemms", sink_scalars},
      {"sink-releases", "Release slots where their gemms are waited for", sink_releases},
      {"check-rings", "Verify the order of each handed ring's steps", check_rings},
      {"place-waits", "Wait for each wgmma as late as possible", place_waits},

      {"allocate-shared", "Place shared tiles by liveness", allocate_shared},
      {"place-barriers", "Place barriers and proxy fences", place_barriers},
      {"take-turns", "Let warpgroups take turns at the tensor cores", take_turns},
      {"find-remarks", "Remark on what the result will do slowly", find_remarks},
      {"unswitch-masks", "Drop masks from interior tiles", unswitch_masks},
      {"expand-fetches", "Spell out each fetch and its fallback", expand_fetches},
      {"mark-edges", "Find the fetches that need not fill the same zeros again", mark_edges},
      {"warm-cache", "Ask L2 for the first tiles while the kernel before still runs", warm_cache},
      {"read-ahead", "Let the producer read its numbers one trip early", read_ahead},
      {"plan-registers", "Share an SM's registers among blocks and roles", plan_registers},
      {"defer-stores", "Store a block's results during the next one's gemms", defer_stores},
      {"check-layouts", "Verify that every thread holds what it uses", check_layouts},
  });
  return passes;
}

namespace {

void bind(tile::KernelOp kernel, const PipelineOptions& options, runtime::Program& program) {
  OpBuilder builder(kernel);
  // Only the options decide, whatever attributes a stored kernel brings.
  kernel->walk([](Operation* op) {
    for (const NamedAttribute attribute : llvm::to_vector(op->getDiscardableAttrs())) {
      if (attribute.getName() != tile::stages_attribute && attribute.getName() != tile::chunks_attribute)
        op->removeDiscardableAttr(attribute.getName());
    }
  });
  kernel->setAttr(arch_attribute, builder.getStringAttr(options.arch));
  kernel->setAttr(threads_attribute, grid_of(kernel).getThreadsAttr());
  if (options.precise) kernel->setAttr(precise_attribute, builder.getUnitAttr());
  Schedule schedule = options.schedule;
  if (!schedule.merge_in_cluster) schedule.splits = options.variant.split ? 2 : 0;
  set_schedule(kernel, schedule);
  program.variant.wide = options.variant.wide;
  program.variant.split = options.variant.split;
  if (options.variant.wide) kernel->setAttr(wide_attribute, builder.getUnitAttr());
  for (Operation& op : *kernel.getBody()) {
    if (!isa<tile::ScalarOp, tile::TensorOp>(op)) continue;
    const size_t number = program.variant.tensors.size();
    const bool has_facts = isa<tile::TensorOp>(op);
    const bool is_given = number < options.variant.tensors.size() &&
                          !(has_facts && cast<tile::TensorOp>(op).getKind() == tile::TensorKind::table);
    const runtime::TensorFacts facts = is_given    ? options.variant.tensors[number]
                                       : has_facts ? tensor_facts(op.getResult(0))
                                                   : runtime::TensorFacts();
    if (has_facts)
      op.setAttr(facts_attribute,
                 builder.getDenseI32ArrayAttr({facts.unit_axis, facts.alignment, facts.whole_rows, facts.long_axis}));
    program.variant.tensors.push_back(number < options.variant.tensors.size() ? options.variant.tensors[number]
                                                                              : facts);
  }
  program.variant.tensors.resize(program.signature.arguments.size());
}

// Tests set KILN_VERIFY_PASSES, since MLIR is usually built without assertions.
class Checkpoint {
 public:
  Checkpoint(MLIRContext& context, const PipelineOptions& options) : options_(options), errors_(context) {}

  void after(StringRef pass, Operation* op) {
    rethrow_any();
    if (options_.after_pass) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      op->print(stream, OpPrintingFlags().useLocalScope());
      options_.after_pass(pass, text + "\n");
    }
    if (!verifies_ || succeeded(verify(op))) return;
    try {
      errors_.rethrow();
    } catch (const Error& error) {
      throw InternalError("after " + pass.str() + ": " + error.what());
    }
  }

  void rethrow_any() const {
    if (has_error()) errors_.rethrow();
  }
  bool verifies() const { return verifies_; }
  bool has_error() const { return errors_.has_error(); }

 private:
  const PipelineOptions& options_;
  ErrorCatcher errors_;
  bool verifies_ = std::getenv("KILN_VERIFY_PASSES") != nullptr;  // NOLINT(concurrency-mt-unsafe)
};

// Nothing if the kernel needs too much shared memory and a frugal attempt may need less.
std::optional<runtime::Program> attempt(MLIRContext& context, std::string_view mlir, const PipelineOptions& options,
                                        bool frugal) {
  OwningOpRef<tile::KernelOp> kernel = parse_kernel(context, mlir);
  runtime::Program program{.arch = options.arch,
                           .precise = options.precise,
                           .signature = runtime::scheduled(signature_of(*kernel), options.schedule)};
  bind(*kernel, options, program);
  std::vector<runtime::Note>& remarks = program.report.remarks;
  const ScopedDiagnosticHandler listener(&context, [&](Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Remark) return failure();
    const runtime::Note note{line_of(diagnostic.getLocation()), diagnostic.str()};
    if (llvm::none_of(remarks,
                      [&](const runtime::Note& other) { return other.where == note.where && other.text == note.text; }))
      remarks.push_back(note);
    return success();
  });
  if (frugal) {
    (*kernel)->setAttr(frugal_attribute, UnitAttr::get(&context));
    remark(*kernel, "shared memory is too short for rings, staged stores and copies of operands", "use smaller tiles");
  }

  Checkpoint checkpoint(context, options);
  for (const Pass& pass : tile_passes()) {
    if (pass.run == check_rings && !checkpoint.verifies()) continue;
    pass.run(*kernel);
    if (checkpoint.has_error() && pass.run == allocate_shared && !frugal) return std::nullopt;
    checkpoint.after(pass.name, *kernel);
  }
  std::vector<MatrixCall> calls;
  OwningOpRef<simt::KernelOp> function = lower_to_simt(*kernel, program, calls);
  checkpoint.after("lower-to-simt", *function);
  print_cuda(*function, calls, options.line_info, program);
  checkpoint.rethrow_any();
  return program;
}

}  // namespace

runtime::Program build_program(std::string_view mlir, const PipelineOptions& options) {
  Target::named(options.arch);
  const std::unique_ptr<MLIRContext> context = make_context();
  std::optional<runtime::Program> program = attempt(*context, mlir, options, /*frugal=*/false);
  return program ? std::move(*program) : *attempt(*context, mlir, options, /*frugal=*/true);
}

}  // namespace kiln::compiler

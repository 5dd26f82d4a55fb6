// Reports how wide a parallel loop's accesses came out, and remarks on those that are many and narrow.
#include <fmt/format.h>

#include "compiler/analysis/effects.h"
#include "compiler/lowering/grouping.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int many = 16, sector_bits = 256;

// The instructions that each thread spends on an access. Repeats of one load are left out.
int count_of(const Grouping& grouping, const ElementAccess& access, const AccessPlan& plan) {
  unsigned axes = 0;
  for (const Value index : access.indices) axes |= grouping.indexing().axes_of(index);
  int count = 1;
  for (const layout::Digit& digit : layout::factorize(grouping.layout().reg)) {
    auto moves = [&](Value index) {
      return grouping.indexing().slope(index, digit.axis, digit.stride * digit.extent) != 0;
    };
    count *= (axes >> digit.axis & 1) != 0 && llvm::any_of(access.indices, moves) ? digit.extent : 1;
  }
  return plan.broadcast ? count : count / plan.width;
}

// How many neighbouring elements of a tensor a warp takes in one instruction.
int run_of_warp(const Grouping& grouping, const ElementAccess& access, int width) {
  int run = width;
  for (const layout::Digit& digit : layout::factorize(grouping.layout().lane)) {
    const bool counts_on = digit.axis != layout::replica && digit.stride == run &&
                           grouping.indexing().is_contiguous(access, unit_axis_of(access.memory), digit.axis, 2 * run);
    run *= counts_on ? 2 : 1;
  }
  return run;
}

}  // namespace

void note_widths(Lowering& lowering, tile::ParallelOp loop, const Grouping& grouping) {
  if (loop->hasAttr(async_attribute)) return;
  for (const ElementAccess& access : accesses_in(loop)) {
    if (is_fragment(access.memory)) continue;
    const AccessPlan plan = grouping.plan(access);
    const int count = count_of(grouping, access, plan), bits = bits_of(access.memory);
    const int width = plan.broadcast ? 1 : plan.picks ? 4 * plan.width : plan.width;
    const char* const kind = isa<tile::AtomicOp>(access.op) ? "atomics" : access.writes ? "stores" : "loads";
    const std::string name = name_of(access.memory),
                      what = fmt::format("{}-byte {} of {}", (width * bits + 7) / 8, kind, name);
    const bool has_many =
        count >= many && width * bits < 8 * layout::vector_bytes && !plan.matrices && !is_fallback(loop);
    const bool is_narrow =
        has_many && (is_tensor(access.memory) ? run_of_warp(grouping, access, width) * bits < sector_bits
                                              : width * bits <= 32 && !access.writes);
    if (plan.matrices) {
      lowering.note(loop, access.writes ? "stmatrix" : "ldmatrix");
    } else if ((has_many && access.reads) || is_narrow || plan.picks ||
               (is_tensor(access.memory) && (count > 1 || width > 1 || access.reads == access.writes))) {
      lowering.note(loop, what);
    }
    if (!is_narrow) continue;
    const int alignment = is_tensor(access.memory) ? tensor_facts(access.memory).alignment : layout::vector_bytes;
    remark(access.op, fmt::format("each thread takes {} {} here", count, what),
           alignment > 0 && alignment < layout::vector_bytes
               ? "let the rows of " + name + " start at multiples of 16 bytes"
           : is_tensor(access.memory)
               ? "index " + name +
                     " so that neighbouring iterations take neighbouring elements, or go through a shared tile"
               : "store " + name + " so that it is contiguous along the loop's last axis, in its own element type");
  }
}

}  // namespace kiln::compiler

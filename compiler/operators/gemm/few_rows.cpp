// The menu was timed with each product following its like. Behind another kernel, blocks start on whichever SMs come
// free first, and a grid that leaves half of them idle may take a tenth longer. So these rules spread a long K over
// all. They come from timing each product within a layer of ten decoders, on an H100.
#include "gemm/few_rows.h"

#include <kiln/arithmetic.h>

#include "gemm/menu.h"

namespace kiln::ops {

std::optional<GemmChoice> choice_for_few_rows(const Machine& machine, const GemmProblem& problem) {
  constexpr int most_rows = 32, width = 64, short_k = 4096, least_k = 768;
  if (problem.m > most_rows || problem.k < least_k || bit_width(problem.a) != 16 || problem.batch > 1 ||
      !problem.a_along_k || !problem.b_along_k || problem.straddling > 0 || problem.batch_invariant)
    return std::nullopt;
  const int rows = static_cast<int>(ceil_div(problem.m, 8)) * 8, places = sms_for_merges(machine);
  const std::int64_t blocks = ceil_div(problem.n, width);
  const auto fills = [&](int parts) { return blocks * parts * 11 >= machine.sms * 10; };
  const auto form = [&](int parts, std::int64_t on_each_sm = 1) {
    constexpr int reserved = 1024, most_stages = 12;
    const int depth = parts <= 2 ? 512 : 256, sent = (parts - 1) * rows * width * 4;
    const int own = machine.shared_per_sm / static_cast<int>(on_each_sm) - reserved;
    const int stages =
        stages_that_fit(machine, (rows + width) * depth, machine.shared_per_block - own + sent, most_stages);
    return Form{rows, width, depth, 128, stages, true, 1, 1, parts > 1 ? parts : 0}.choice(problem.a);
  };

  if (blocks * 8 < places) return std::nullopt;  // too few even for the largest cluster
  if (problem.k > short_k && 2 * blocks <= machine.sms) {
    if (rows > 8) return form(4);
    // As many parts as can all be resident.
    if (8 * blocks <= 3 * places) return form(8, ceil_div(8 * blocks, places));
    return 4 * blocks <= 2 * places ? form(4, 2) : form(2);
  }
  if (4 * blocks <= places) return form(4);
  if (rows > 16) return std::nullopt;
  if (2 * blocks <= machine.sms) return form(4 * problem.k > 3 * short_k && fills(2) ? 2 : 1);
  return fills(1) ? std::optional(form(1)) : std::nullopt;
}

}  // namespace kiln::ops

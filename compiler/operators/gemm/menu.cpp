#include "gemm/menu.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln::ops {
namespace {

#include "gemm/fitted/forms.inc"

// On an H100 one trip's prefetch saves up to 0.5 us, and each further one costs more than it saves.
constexpr int warm_trips = 1;

bool can_run(const GemmProblem& problem, const Form& form) {
  constexpr int line = 64, most_apart = 96;
  const auto [rows, columns] = form.swapped ? std::pair(form.n, form.m) : std::pair(form.m, form.n);
  // Elements that run along M or N want whole swizzled lines.
  if ((!problem.a_along_k && form.m % line != 0) || (!problem.b_along_k && form.n % line != 0)) return false;
  // So do the runs of gates.
  if (problem.gated && (form.n % 16 != 0 || (!problem.b_along_k && (form.swapped || form.n % (2 * line) != 0))))
    return false;
  // Each row's sums are then formed by one chain of wgmmas.
  if (problem.batch_invariant && (form.merge != 0 || rows < 64)) return false;
  if (bit_width(problem.a) == 8 && (rows < 64 || (columns > 24 && columns % 16 != 0))) return false;
  // The compiler halves only a product whose sides are powers of two.
  return problem.sums != Sums::promoted || rows * columns <= most_apart * form.threads ||
         std::has_single_bit(static_cast<unsigned>(rows * columns));
}

// Whether each block of a cluster has work, and a tile no more rows than it must.
bool is_sensible(const Machine& machine, const Product& product, const GemmChoice& choice) {
  const Waves waves(machine, product, choice);
  if (waves.down < choice.cluster_m || waves.across < choice.cluster_n || waves.cluster > machine.sms) return false;
  if (choice.tile.m >= 2 * product.m && choice.tile.m > (choice.swapped ? 16 : 64)) return false;
  if (waves.cluster > 2 && waves.full > 0) return false;  // it would leave SMs idle in every wave
  return !choice.merge_in_cluster ||
         (waves.blocks <= 2 * machine.sms && product.k >= 2 * choice.splits * choice.tile.k);
}

}  // namespace

bool has_menu(const Machine& machine, const GemmProblem& problem) {
  constexpr int narrowest = 128;
  const int bits = bit_width(problem.a);
  const bool in_place = bits == 16 ? problem.sums == Sums::plain : bits == 8 && problem.a_along_k && problem.b_along_k;
  return machine.has_wgmma && problem.aligned && in_place && problem.n >= narrowest &&
         std::min({problem.m, problem.k, problem.batch}) > 0;
}

GemmChoice Form::choice(DType type) const {
  const bool in_cluster = merge > in_workspace;
  return {.tile = {m, n, depth * 8 / bit_width(type), threads},
          .stages = stages,
          .swapped = swapped,
          .splits = in_cluster ? merge : 1,
          .cluster_m = cluster_m,
          .cluster_n = cluster_n,
          .merge_in_cluster = in_cluster,
          .warm_trips = warm_trips};
}

void Form::add_choices(const Machine& machine, const GemmProblem& problem, std::vector<GemmChoice>& choices) const {
  const Product product = problem.product(machine);
  const GemmChoice own = choice(problem.a);
  if (!can_run(problem, *this) || !is_sensible(machine, product, own)) return;
  merge == in_workspace ? add_splits(machine, product, own, choices) : choices.push_back(own);
}

std::span<const Form> menu_for(Sums sums) {
  return sums == Sums::plain ? std::span<const Form>(plain_forms) : promoting_forms;
}

}  // namespace kiln::ops

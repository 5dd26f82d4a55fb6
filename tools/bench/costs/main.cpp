// Tells what the chooser of products sees on an H100, for tools/bench/forms.py.
//
// It reads the number of forms, each form, and then shapes until the input ends. Each starts with 1 for fp8 with scales
// for blocks of 128, or 0 for bf16. For each way to run a shape that is near the cheapest it writes these floats: the
// shape's number, the form's, the splits, whether it is Kiln's choice, the estimated cycles, and the traits.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <vector>

#include "gemm/menu.h"

namespace {

using namespace kiln;
using namespace kiln::ops;

struct Listed {
  bool is_fp8 = false;
  Form form = {};
};

void describe(const Machine& machine, int number, const GemmProblem& problem, const std::vector<Listed>& forms) {
  constexpr double reach = 1.6;
  const Settings chosen = choose_gemm(machine, problem).settings();
  struct Row {
    float shape, form, splits, is_chosen, cycles;
    Traits traits;
  };
  std::vector<Row> rows;
  for (std::size_t at = 0; at < forms.size(); ++at) {
    std::vector<GemmChoice> choices;
    if (forms[at].is_fp8 == (problem.a == e4m3)) forms[at].form.add_choices(machine, problem, choices);
    for (const GemmChoice& choice : choices) {
      const double cycles = estimate_cycles(machine, problem.product(machine), choice);
      rows.push_back({static_cast<float>(number), static_cast<float>(at), static_cast<float>(choice.splits),
                      choice.settings() == chosen ? 1.0F : 0.0F, static_cast<float>(cycles),
                      traits_of(machine, problem, choice, cycles)});
    }
  }
  if (rows.empty()) return;
  const float least = std::ranges::min(rows, {}, &Row::cycles).cycles;
  std::erase_if(rows, [&](const Row& row) { return row.cycles > reach * least; });
  std::fwrite(rows.data(), sizeof(Row), rows.size(), stdout);
}

}  // namespace

int main() {
  const Machine machine = Machine::of(Device::emulator({.arch = "sm_90a", .sm_count = 132}));
  std::size_t count = 0;
  std::cin >> count;
  std::vector<Listed> forms(count);
  for (auto& [is_fp8, form] : forms) {
    std::cin >> is_fp8 >> form.m >> form.n >> form.depth >> form.threads >> form.stages >> form.swapped >>
        form.cluster_m >> form.cluster_n >> form.merge;
  }
  GemmProblem problem = {.out = bf16};
  bool is_fp8 = false;
  for (int number = 0; std::cin >> is_fp8 >> problem.m >> problem.n >> problem.k; ++number) {
    problem.a = is_fp8 ? e4m3 : bf16;
    problem.sums = is_fp8 ? Sums::in_blocks : Sums::plain;
    const TensorView rows(static_cast<void*>(nullptr), problem.a, {2, problem.k}, Memory::host);
    problem.straddling = straddling_of(rows, rows);
    describe(machine, number, problem, forms);
  }
  return std::cin.eof() ? 0 : 1;
}

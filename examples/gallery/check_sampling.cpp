// Checks the sampling kernel against a plain sort of each row.
#include <algorithm>
#include <numeric>

#include "examples/check.h"

using namespace kiln;

Kernel sampling(const Params& p);

namespace {

int sample(const double* logits, int count, int k, double p, double uniform) {
  std::vector<int> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(tokens, {}, [&](int token) { return std::pair(-logits[token], token); });
  auto weight_of_first = [&](int number) {
    double sum = 0;
    for (int at = 0; at < number; ++at) sum += std::exp(logits[tokens[at]]);
    return sum;
  };
  int kept = 1, drawn = 0;
  while (kept < k && weight_of_first(kept) < p * weight_of_first(k)) ++kept;
  std::sort(tokens.begin(), tokens.begin() + kept);
  while (drawn + 1 < kept && weight_of_first(drawn + 1) <= uniform * weight_of_first(kept)) ++drawn;
  return tokens[drawn];
}

}  // namespace

int main() {
  constexpr int rows = 5, n = 151936;
  const example::Numbers k{50, 1, 64, 50, 20}, p{0.9, 0.9, 1, 0.3, 0.95}, uniform{0.37, 0.5, 0.999, 0.61, 0.13};
  // Many logits are equal, and all are below the zero that lies past a row's end. Row 4 has its best side by side.
  example::Numbers x = example::random_numbers(rows * n, 4000, 1.0 / 128);
  for (double& logit : x) logit -= 40;
  for (int at = 1; at <= 30; ++at) x[rows * n - at] = -0.125 * at;

  const Device device = example::choose_device();
  const Array token = device.array(i32, {rows});
  device.compile(sampling({}))(device.array_of(f32, {rows, n}, x), device.array_of(i32, {rows}, k),
                               device.array_of(f32, {rows}, p), device.array_of(f32, {rows}, uniform), token);
  return example::check(
      token, [&](int, int row) { return sample(&x[row * n], n, static_cast<int>(k[row]), p[row], uniform[row]); });
}

// What attention means, in f64.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

namespace kiln::testing_host {

struct Attended {
  std::vector<double> out;
  double lse;
};

/// For one query. `key` and `value` give those of a position, and `change` turns a product into a score, or minus
/// infinity.
inline Attended attend(std::span<const double> query, std::int64_t keys, std::int64_t results, double sink,
                       const std::function<const double*(std::int64_t)>& key,
                       const std::function<const double*(std::int64_t)>& value,
                       const std::function<double(double, std::int64_t)>& change) {
  std::vector<double> scores = {sink};
  for (std::int64_t at = 0; at < keys; ++at)
    scores.push_back(change(std::inner_product(query.begin(), query.end(), key(at), 0.0), at));
  const double peak = std::ranges::max(scores);
  Attended made = {std::vector<double>(results), peak};
  if (std::isinf(peak)) return made;
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  for (std::int64_t at = 0; at < keys; ++at) {
    for (std::int64_t j = 0; j < results && scores[at + 1] > 0; ++j)
      made.out[j] += scores[at + 1] / total * value(at)[j];
  }
  made.lse += std::log(total);
  return made;
}

}  // namespace kiln::testing_host

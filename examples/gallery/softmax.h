// One step of an online softmax, for the gallery's attention kernels.
#pragma once

#include <kiln/language.h>

#include <cmath>
#include <numbers>

namespace gallery {

using namespace kiln;

/// Less than any score, yet finite, so that a row without keys gets no NaN.
inline constexpr double lowest = -1e30;

/// For each row: the greatest score so far, the sum of its weights, and the values summed with those weights.
struct Softmax {
  Softmax(int rows, int width)
      : peak(fragment(f32, {rows}, {"peak"})),
        total(fragment(f32, {rows}, {"total"})),
        sums(fragment(f32, {rows, width}, {"sums"})) {
    fill(peak, lowest);
    clear(total);
    clear(sums);
  }

  /// Takes in more keys. Their `scores` are in units of log2.
  void add(const Tile& scores, const Tile& values) const {
    const int rows = scores.extent(0), keys = scores.extent(1);
    Tile part = fragment(f32, {rows}), decay = fragment(f32, {rows}), weights = fragment(f16, {rows, keys});
    reduce_max(scores, part, 1);
    for (Value i : parallel(rows)) {
      Value higher = max(peak(i), part(i));
      decay(i) = exp2(peak(i) - higher);
      peak(i) = higher;
    }
    for (auto [i, j] : parallel(rows, keys)) scores(i, j) = exp2(scores(i, j) - peak(i));
    reduce_sum(scores, part, 1);
    for (Value i : parallel(rows)) total(i) = total(i) * decay(i) + part(i);
    for (auto [i, j] : parallel(rows, sums.extent(1))) sums(i, j) *= decay(i);
    copy(scores, weights);
    gemm(weights, values, sums);
  }

  void normalize() const {
    for (auto [i, j] : parallel(sums.extent(0), sums.extent(1)))
      sums(i, j) = select(total(i) > 0, sums(i, j) / total(i), 0);
  }

  Tile peak, total, sums;
};

/// What turns a dot product of `depth` features into a score.
inline double score_scale(int depth) { return std::numbers::log2e / std::sqrt(depth); }

}  // namespace gallery

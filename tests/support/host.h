// Small kernels and helpers for the tests of the host API.
#pragma once

#include <gmock/gmock.h>
#include <kiln/kiln.h>

#include <cstdlib>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "runtime/support/system.h"

namespace kiln::testing_host {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The message of the `Error` that `action` throws.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Sets a variable of the environment for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    ::setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? ::setenv(name_, old_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// An empty disk cache for a scope.
struct ScopedCache {
  runtime::TemporaryFolder folder;
  ScopedVariable variable{"KILN_CACHE_DIR", folder.path().string()};

  std::vector<std::filesystem::path> entries() const {
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    return found;
  }
};

inline std::vector<double> small_integers(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<int>(random() % 5) - 2;
  return values;
}

/// Y = X * factor + bias, where `bias` is a parameter.
inline Kernel scale_rows(const Params& p = {}) {
  const int rows = p.get("rows", 4), threads = p.get("threads", 32), spare = p.get("spare_kib", 0);
  const double bias = p.get("bias", 0.0);
  return kernel("scale_rows", [&] {
    const Value m = dim("M"), n = dim("N");
    const Tensor x = input("X", f32, {m, n});
    const Value factor = scalar("factor", f32);
    const Tensor y = output("Y", f32, {m, n});
    auto [bx, by] = grid({ceil_div(n, 32), ceil_div(m, rows)}, threads);
    const Tile tile = alloc_shared(f32, {rows + 8 * spare, 32});
    copy(x.at(by * rows, bx * 32), tile);
    for (const auto& [i, j] : parallel(rows, 32)) y(by * rows + i, bx * 32 + j) = tile(i, j) * factor + bias;
  });
}

/// Sum = the sum of X plus the table's second entry, through a zeroed workspace and a plain one.
inline Kernel total() {
  return kernel("total", [&] {
    const Value n = dim("N");
    const Tensor x = input("X", i32, {n});
    const Tensor extra = table("extra", i32, {3});
    const Tensor sum = output("Sum", i32, {1});
    const Tensor copied = workspace("copied", i32, {n});
    const Tensor running = workspace("running", i32, {2}, {.zeroed = true});
    auto [block] = grid({n}, 32);
    copied(block) = x(block);
    atomic_add(running(0), copied(block));
    if_(atomic_add(running(1), 1) == n - 1, [&] { sum(0) = atomic_add(running(0), 0) + extra(1); });
  });
}

/// C = A B', as a user would write it.
inline Kernel product() {
  return kernel("product", [&] {
    const Value m = dim("M"), n = dim("N"), k = dim("K");
    const Tensor a = input("A", f16, {m, k});
    const Tensor b = input("B", f16, {n, k});
    const Tensor c = output("C", f32, {m, n});
    auto [bx, by] = grid({ceil_div(n, 32), ceil_div(m, 64)}, 128);
    const Tile a_tile = alloc_shared(f16, {64, 32}), b_tile = alloc_shared(f16, {32, 32});
    const Tile sums = fragment(f32, {64, 32});
    clear(sums);
    for (const Value step : pipelined(ceil_div(k, 32), 2)) {
      copy(a.at(by * 64, step * 32), a_tile);
      copy(b.at(bx * 32, step * 32), b_tile);
      gemm(a_tile, b_tile, sums, {.transpose_b = true});
    }
    copy(sums, c.at(by * 64, bx * 32));
  });
}

}  // namespace kiln::testing_host

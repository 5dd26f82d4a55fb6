#include <kiln/ops/prepare.h>

#include <algorithm>
#include <vector>

#include "runtime/support/parallel.h"

namespace kiln::ops {

std::size_t prepare(std::int64_t first, std::int64_t last,
                    const std::function<void(std::int64_t size, const CallOptions& options)>& call,
                    const CallOptions& base) {
  struct Stretch {
    std::int64_t from, to;
    std::size_t bytes = 0;
  };
  // Neighbours mostly need the same kernel, so a thread takes a stretch. Kernels change fastest among small sizes.
  std::vector<Stretch> stretches;
  for (std::int64_t from = first; from <= last; from = stretches.back().to + 1)
    stretches.push_back({from, from + std::min((from - first) / 4 + 7, last - from)});

  runtime::for_each_in_parallel(stretches.size(), 0, [&](std::size_t at) {
    Stretch& stretch = stretches[at];
    Plan plan;
    CallOptions options = base;
    options.action = Action::prepare;
    options.plan = &plan;
    for (std::int64_t size = stretch.from; size <= stretch.to; ++size) {
      call(size, options);
      stretch.bytes = std::max(stretch.bytes, plan.workspace_bytes);
    }
  });
  return stretches.empty() ? 0 : std::ranges::max(stretches, {}, &Stretch::bytes).bytes;
}

}  // namespace kiln::ops

#include <kiln/ops/prepare.h>

#include <algorithm>
#include <future>
#include <vector>

namespace kiln::ops {

std::size_t prepare(std::int64_t first, std::int64_t last,
                    const std::function<void(std::int64_t size, const CallOptions& options)>& call,
                    const CallOptions& base) {
  const auto prepare_all = [&](std::int64_t from, std::int64_t to) {
    Plan plan;
    CallOptions options = base;
    options.action = Action::prepare;
    options.plan = &plan;
    std::size_t bytes = 0;
    for (std::int64_t size = from; size <= to; ++size) {
      call(size, options);
      bytes = std::max(bytes, plan.workspace_bytes);
    }
    return bytes;
  };
  // Neighbours mostly need the same kernel, so each thread takes a stretch. Kernels change fastest among small sizes.
  std::vector<std::future<std::size_t>> stretches;
  for (std::int64_t from = first; from <= last;) {
    const std::int64_t to = from + std::min((from - first) / 4 + 7, last - from);
    stretches.push_back(std::async(std::launch::async, prepare_all, from, to));
    from = to + 1;
  }
  std::size_t bytes = 0;
  for (std::future<std::size_t>& stretch : stretches) bytes = std::max(bytes, stretch.get());
  return bytes;
}

}  // namespace kiln::ops

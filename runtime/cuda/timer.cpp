// Captures launches in a graph and times its replays between events.
#include "runtime/cuda/timer.h"

#include <algorithm>
#include <array>
#include <memory>

namespace kiln::runtime::cuda {
namespace {

using Owned = std::unique_ptr<void, Result (*)(Handle)>;

constexpr const char* action = "time a kernel";
constexpr unsigned non_blocking = 1;
constexpr int thread_local_capture = 1;

Owned make_event() {
  Handle event = nullptr;
  check(driver().create_event(&event, 0), action);
  return {event, driver().destroy_event};
}

Owned capture(Stream stream, int count, const std::function<void(Stream)>& queue) {
  const Driver& api = driver();
  Handle graph = nullptr, executable = nullptr;
  check(api.begin_capture(stream, thread_local_capture), action);
  try {
    for (int i = 0; i < count; ++i) queue(stream);
  } catch (...) {
    if (api.end_capture(stream, &graph) == 0) api.destroy_graph(graph);
    throw;
  }
  check(api.end_capture(stream, &graph), action);
  const Owned owner(graph, api.destroy_graph);
  check(api.instantiate_graph(&executable, graph, 0), action);
  return {executable, api.destroy_executable};
}

// The median over some replays, after one that warms up.
double replay_microseconds(const Owned& executable, Stream stream) {
  const Driver& api = driver();
  const Owned start = make_event(), end = make_event();
  std::array<float, 5> milliseconds{};
  check(api.launch_graph(executable.get(), stream), action);
  for (float& sample : milliseconds) {
    check(api.record_event(start.get(), stream), action);
    check(api.launch_graph(executable.get(), stream), action);
    check(api.record_event(end.get(), stream), action);
    check(api.synchronize_stream(stream), action);
    check(api.elapsed_time(&sample, start.get(), end.get()), action);
  }
  std::ranges::sort(milliseconds);
  return milliseconds[milliseconds.size() / 2] * 1e3;
}

}  // namespace

double time_on_gpu(const std::function<void(Stream)>& queue) {
  Stream stream = nullptr;
  check(driver().create_stream(&stream, non_blocking), action);
  const std::unique_ptr<CUstream_st, Result (*)(Stream)> owner(stream, driver().destroy_stream);

  constexpr double replay_target = 4000;
  const double once = replay_microseconds(capture(stream, 1, queue), stream);
  const int count = static_cast<int>(std::clamp(replay_target / std::max(once, 1.0), 1.0, 200.0));
  return count == 1 ? once : replay_microseconds(capture(stream, count, queue), stream) / count;
}

}  // namespace kiln::runtime::cuda

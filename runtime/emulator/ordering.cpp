#include "runtime/emulator/ordering.h"

#include <algorithm>

namespace kiln::runtime::emulator {
namespace {

constexpr std::array<Path, 2> fences = {Path::shared_fence, Path::global_fence};

int index_of(Path path) { return static_cast<int>(path); }

void raise(std::vector<std::uint32_t>& times, const std::vector<std::uint32_t>& others) {
  if (times.size() < others.size()) times.resize(others.size());
  std::transform(others.begin(), others.end(), times.begin(), times.begin(),
                 [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; });
}

}  // namespace

void Clock::learn(Epoch epoch, Path path) {
  if (epoch.time == 0) return;
  std::vector<std::uint32_t>& times = times_[index_of(path)];
  if (times.size() <= static_cast<std::size_t>(epoch.agent)) times.resize(epoch.agent + 1);
  times[epoch.agent] = std::max(times[epoch.agent], epoch.time);
}

void Clock::join(const Clock& other) {
  for (std::size_t i = 0; i < times_.size(); ++i) raise(times_[i], other.times_[i]);
}

void Clock::fence(Path path) { raise(times_[index_of(path)], times_[index_of(Path::any)]); }

WarpOrder::WarpOrder(int first_agent, const SharedClock& start) : first_agent_(first_agent) { clocks_.fill(start); }

bool WarpOrder::knows(int lane, Epoch epoch, Path path) const {
  const int other = epoch.agent - first_agent_;
  if (other >= 0 && other < warp_size) {
    if (path == Path::any) {
      if (other == lane || epoch.time <= converged_) return true;
    } else if (epoch.time <= (other == lane ? own_fences_ : converged_fences_)[index_of(path)][other]) {
      return true;
    }
  }
  return clocks_[lane]->knows(epoch, path);
}

void WarpOrder::converge() {
  converged_ = latest_++;
  if (!lanes_differ_) return;
  lanes_differ_ = false;
  converged_fences_ = own_fences_;
  if (std::ranges::count(clocks_, clocks_[0]) == warp_size) return;
  auto joined = std::make_shared<Clock>(*clocks_[0]);
  for (int lane = 1; lane < warp_size; ++lane) {
    if (clocks_[lane] != clocks_[lane - 1]) joined->join(*clocks_[lane]);
  }
  clocks_.fill(joined);
}

void WarpOrder::advance(int lane) {
  time_[lane] = now(lane).time + 1;
  latest_ = std::max(latest_, time_[lane]);
}

void WarpOrder::release(int lane, Gate& gate) {
  if (gate.last_joined != clocks_[lane]) {
    gate.gathered.join(*clocks_[lane]);
    gate.last_joined = clocks_[lane];
  }
  for (int other = warp_size - 1; other >= 0; --other) {
    const int agent = first_agent_ + other;
    gate.gathered.learn(other == lane ? now(lane) : Epoch{agent, converged_}, Path::any);
    for (const Path path : fences) {
      gate.gathered.learn({agent, (other == lane ? own_fences_ : converged_fences_)[index_of(path)][other]}, path);
    }
  }
  advance(lane);
}

void WarpOrder::acquire(int lane, const SharedClock& clock) {
  SharedClock& own = clocks_[lane];
  if (clock != acquired_.with || (own != acquired_.from && own != acquired_.result)) {
    auto joined = std::make_shared<Clock>(*clock);
    joined->join(*own);
    acquired_ = {own, clock, std::move(joined)};
  }
  own = acquired_.result;
  lanes_differ_ = true;
}

void WarpOrder::fence(int lane, Path path) {
  Memo& memo = fenced_[index_of(path)];
  if (memo.from != clocks_[lane] || memo.converged != converged_) {
    auto fenced = std::make_shared<Clock>(*clocks_[lane]);
    fenced->fence(path);
    for (int other = 0; other < warp_size; ++other) fenced->learn({first_agent_ + other, converged_}, path);
    memo = {clocks_[lane], nullptr, std::move(fenced), converged_};
  }
  clocks_[lane] = memo.result;
  own_fences_[index_of(path)][lane] = now(lane).time;
  lanes_differ_ = true;
  advance(lane);
}

}  // namespace kiln::runtime::emulator

// Happens-before among the threads of a cluster, by vector clocks.
//
// An agent is a thread, or an mbarrier whose time counts its phases. A clock says up to which time each agent's events
// are known. It says so three times: plainly, and with a proxy fence for shared or for global memory on the way.
//
// Warps converge far more often than they meet other warps, so that must cost next to nothing. Threads therefore share
// immutable clocks, and what lanes know of their own warp is kept beside the clock.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace kiln::runtime::emulator {

constexpr int warp_size = 32;

/// A moment of one agent. Time 0 is no moment.
struct Epoch {
  int agent = 0;
  std::uint32_t time = 0;
};

enum class Path : std::uint8_t { shared_fence, global_fence, any };

class Clock {
 public:
  bool knows(Epoch epoch, Path path) const {
    const std::vector<std::uint32_t>& times = times_[static_cast<int>(path)];
    return static_cast<std::size_t>(epoch.agent) < times.size() && times[epoch.agent] >= epoch.time;
  }
  void learn(Epoch epoch, Path path);
  void join(const Clock& other);
  /// All that is known becomes known through a fence.
  void fence(Path path);

 private:
  std::array<std::vector<std::uint32_t>, 3> times_;
};

using SharedClock = std::shared_ptr<const Clock>;

/// Gathers what the threads that arrive at a barrier know.
struct Gate {
  Clock gathered;
  SharedClock last_joined;

  SharedClock snapshot() const { return std::make_shared<const Clock>(gathered); }
};

/// What each lane of one warp knows.
class WarpOrder {
 public:
  /// The lanes are the agents from `first_agent` on.
  WarpOrder(int first_agent, const SharedClock& start);

  Epoch now(int lane) const { return {first_agent_ + lane, time_[lane] > converged_ ? time_[lane] : converged_ + 1}; }
  /// The warp's last convergence, which all its lanes know.
  Epoch convergence() const { return {first_agent_, converged_}; }
  bool knows(int lane, Epoch epoch, Path path = Path::any) const;

  /// Each lane learns all that any lane knows.
  void converge();
  void release(int lane, Gate& gate);
  void acquire(int lane, const SharedClock& clock);
  /// `path` is one of the two fences.
  void fence(int lane, Path path);

 private:
  using LaneTimes = std::array<std::uint32_t, warp_size>;

  // The last clock that was made from others. Lanes mostly do the same in turn, and then share it.
  struct Memo {
    SharedClock from, with, result;
    std::uint32_t converged = 0;
  };

  void advance(int lane);

  int first_agent_;
  std::uint32_t converged_ = 0, latest_ = 1;
  bool lanes_differ_ = false;
  LaneTimes time_ = {};
  std::array<LaneTimes, 2> own_fences_ = {}, converged_fences_ = {};  // by path; the second are known to all lanes
  std::array<SharedClock, warp_size> clocks_;
  Memo acquired_;
  std::array<Memo, 2> fenced_;
};

}  // namespace kiln::runtime::emulator

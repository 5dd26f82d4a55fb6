#include "runtime/emulator/shadow.h"

#include <bit>

namespace kiln::runtime::emulator {
namespace {

// The lane that makes a new access.
class Observer {
 public:
  Observer(const Access& access, const WarpOrder& order, const std::vector<Ticket>& tickets)
      : access_(access), order_(order), tickets_(tickets), lane_(std::countr_zero(access.lanes)) {}

  // The lanes of `earlier` that are not known to have finished it.
  std::uint32_t unordered_lanes(const Access& earlier, Path path) const {
    if (is_async(earlier.use)) return tickets_[earlier.time].known_to(order_, lane_, path) ? 0 : earlier.lanes;
    std::uint32_t unordered = 0;
    for (std::uint32_t rest = earlier.lanes; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (!order_.knows(lane_, {earlier.warp * warp_size + lane, earlier.time}, path)) unordered |= 1U << lane;
    }
    return unordered;
  }

  std::optional<Conflict> conflict_with(Access earlier, Path fence) const {
    const bool crosses_proxies = in_async_proxy(access_.use) && changes(earlier.use) && !in_async_proxy(earlier.use);
    const std::uint32_t unordered = unordered_lanes(earlier, crosses_proxies ? fence : Path::any);
    if (unordered == 0) return std::nullopt;
    const std::uint32_t racing = unordered_lanes(earlier, Path::any);
    earlier.lanes = racing != 0 ? racing : unordered;
    return Conflict{earlier, racing == 0};
  }

  // The lanes of an earlier use by the same warp that still matter: whatever follows the new one follows the others.
  std::uint32_t lanes_to_keep(const Access& earlier) const {
    if (access_.use == Use::wgmma_read) return 0;  // a warp's groups end in order
    if (is_async(access_.use)) return unordered_lanes(earlier, Path::any);
    return earlier.time <= order_.convergence().time ? 0 : earlier.lanes & ~access_.lanes;
  }

 private:
  const Access& access_;
  const WarpOrder& order_;
  const std::vector<Ticket>& tickets_;
  int lane_;
};

void forget(std::vector<Access>& accesses, std::uint32_t nibbles) {
  for (Access& access : accesses) access.nibbles &= ~nibbles;
  std::erase_if(accesses, [](const Access& access) { return access.nibbles == 0; });
}

void add_other(std::vector<Access>& others, const Access& access, const Observer& observer) {
  bool merged = false;
  for (std::size_t i = 0; i < others.size();) {
    Access& earlier = others[i];
    if (earlier.warp == access.warp && earlier.use == access.use && (earlier.nibbles & ~access.nibbles) == 0) {
      if (earlier.nibbles == access.nibbles && earlier.time == access.time && earlier.line == access.line) {
        earlier.lanes |= access.lanes;
        merged = true;
      } else {
        earlier.lanes = observer.lanes_to_keep(earlier);
      }
    }
    if (earlier.lanes != 0) {
      ++i;
    } else {
      earlier = others.back();
      others.pop_back();
    }
  }
  if (!merged) others.push_back(access);
}

}  // namespace

std::string_view describe(Use use) {
  constexpr std::array<std::string_view, 10> names = {
      "a read",     "a write",     "an atomic update", "a cp.async read", "a cp.async write", "an st.async write",
      "a TMA read", "a TMA write", "a wgmma's read",   "a TMA addition"};
  return names[static_cast<int>(use)];
}

std::optional<Conflict> record(Cell& cell, const Access& access, const WarpOrder& order,
                               const std::vector<Ticket>& tickets, Path fence) {
  const Observer observer(access, order, tickets);
  for (const Access& earlier : cell.writes) {
    if ((earlier.nibbles & access.nibbles) == 0) continue;
    if (auto conflict = observer.conflict_with(earlier, fence)) return conflict;
  }
  if (changes(access.use) || cell.updated) {
    for (const Access& earlier : cell.others) {
      const bool commute = !overwrites(access.use) && updates(earlier.use) == updates(access.use);
      if (commute || (earlier.nibbles & access.nibbles) == 0) continue;
      if (auto conflict = observer.conflict_with(earlier, fence)) return conflict;
    }
  }
  if (overwrites(access.use)) {
    forget(cell.writes, access.nibbles);
    forget(cell.others, access.nibbles);
    cell.writes.push_back(access);
    cell.written |= access.nibbles;
  } else {
    add_other(cell.others, access, observer);
    cell.updated = cell.updated || updates(access.use);
  }
  return std::nullopt;
}

}  // namespace kiln::runtime::emulator

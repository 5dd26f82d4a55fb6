// A schedule's words and limits.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kiln/error.h>
#include <kiln/schedule.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>
#include <vector>

#include "runtime/launch/rules.h"
#include "runtime/support/suggest.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, 6> dispatches = {"automatic",      "in_turn",    "long_with_short",
                                                        "back_and_forth", "first_free", "by_ticket"};
constexpr int largest_cluster = 8, largest_number = 1024;

// Removes and gives what stands before the first of `ends`, which goes too.
std::string_view take(std::string_view& text, std::string_view ends) {
  const std::string_view first = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

int number_of(std::string_view name, std::string_view text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  throw Error({}, fmt::format("'{}' of a schedule takes a whole number, not '{}'", name, text));
}

void set(Schedule& schedule, std::string_view name, std::string_view value) {
  if (name == "cluster") {
    for (int& extent : schedule.cluster) extent = value.empty() ? 1 : number_of(name, take(value, "x"));
    if (!value.empty()) throw Error({}, "a cluster has at most three axes");
  } else if (name == "band") {
    schedule.band = number_of(name, value);
  } else if (name == "splits") {
    schedule.splits = number_of(name, value);
  } else if (name == "warm_trips") {
    schedule.warm_trips = number_of(name, value);
  } else if (name == "merge_in_cluster") {
    if (!value.empty()) throw Error({}, "'merge_in_cluster' of a schedule takes no value");
    schedule.merge_in_cluster = true;
  } else if (name == "dispatch") {
    const auto* found = std::ranges::find(dispatches, value);
    if (found == dispatches.end())
      throw Error({}, fmt::format("'{}' is no dispatch", value), fmt::format("use {}", fmt::join(dispatches, ", ")));
    schedule.dispatch = static_cast<Schedule::Dispatch>(found - dispatches.begin());
  } else {
    throw Error({}, fmt::format("'{}' is not part of a schedule", name),
                suggest(name, {"cluster", "band", "dispatch", "splits", "merge_in_cluster", "warm_trips"}));
  }
}

}  // namespace

Schedule Schedule::parse(std::string_view text) {
  Schedule schedule;
  while (!text.empty()) {
    std::string_view word = take(text, " ,");
    if (word.empty()) continue;
    const std::string_view name = take(word, "=");
    set(schedule, name, word);
  }
  schedule.check();
  return schedule;
}

std::string Schedule::str() const {
  std::vector<std::string> words;
  if (cluster != Schedule().cluster) words.push_back(fmt::format("cluster={}", fmt::join(cluster, "x")));
  if (band != 0) words.push_back(fmt::format("band={}", band));
  if (dispatch != Dispatch::automatic)
    words.push_back(fmt::format("dispatch={}", dispatches.at(std::size_t(dispatch))));
  if (splits != 0) words.push_back(fmt::format("splits={}", splits));
  if (merge_in_cluster) words.emplace_back("merge_in_cluster");
  if (warm_trips) words.push_back(fmt::format("warm_trips={}", *warm_trips));
  return fmt::to_string(fmt::join(words, " "));
}

void Schedule::check() const {
  const auto refuse = [&](const std::string& why) {
    return Error({}, fmt::format("the schedule '{}' is impossible: {}", str(), why));
  };
  const auto is_extent = [](int blocks) {
    return blocks == 0 ||
           (blocks <= largest_cluster && std::has_single_bit(static_cast<unsigned>(blocks)) && blocks > 0);
  };
  if (!std::ranges::all_of(cluster, is_extent) || cluster_size() > largest_cluster)
    throw refuse("a cluster has 1, 2, 4 or 8 blocks, along each axis and in all");
  for (const auto& [name, value] :
       {std::pair("band", band), {"splits", splits}, {"warm_trips", warm_trips.value_or(0)}}) {
    if (value < 0 || value > largest_number) throw refuse(fmt::format("{} must be from 0 to {}", name, largest_number));
  }
  if (dispatch == Dispatch::by_ticket && (cluster_size() > 1 || splits > 1))
    throw refuse("blocks that draw tickets form no clusters and are not split");
  if (!merge_in_cluster) return;
  if (splits < 2 || !is_extent(splits)) throw refuse("merge_in_cluster needs splits of 2, 4 or 8");
  if (cluster_size() > 1) throw refuse("the blocks of a cluster either share loads or merge sums");
  if (dispatch != Dispatch::automatic && dispatch != Dispatch::first_free)
    throw refuse("blocks that merge in a cluster go to the first free SMs");
}

int Schedule::cluster_size() const {
  return std::max(cluster[0], 1) * std::max(cluster[1], 1) * std::max(cluster[2], 1);
}

SplitTime estimate_split(const SplitWork& work, int sm_count, int splits) {
  const runtime::kiln_work same = {work.blocks, work.cluster, work.trips, work.trip_cycles, work.part_bytes};
  std::array<std::int64_t, runtime::kiln_split_fields> split = {};
  return {runtime::kiln_cut(&same, sm_count, splits, split.data()), runtime::kiln_adding_cycles(&same, splits)};
}

}  // namespace kiln

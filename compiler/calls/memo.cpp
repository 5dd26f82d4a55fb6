#include "compiler/calls/memo.h"

#include <array>
#include <mutex>

#include "compiler/frontend/params_log.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::ops {
namespace {

struct Entry {
  std::size_t hash;
  Device device;
  KernelMaker make;
  Settings settings;
  std::array<int, 2> hooks;
  Function function;
};

struct Memo {
  runtime::Mutex adding;
  std::array<runtime::GrowingList<Entry>, 251> buckets;
};

}  // namespace

std::pair<Kernel, CompileOptions> trace(KernelMaker make, Settings settings, const Hooks& hooks) {
  for (const CheckedHook& hook : hooks) hook.check_unchanged();
  frontend::finish_params(/*check=*/false);
  const CompileOptions options = {.schedule = settings.take_schedule()};
  return {make.plain != nullptr ? make.plain(settings.params()) : make.hooked(settings.params(), hooks), options};
}

const Function& memoized(const Device& device, KernelMaker make, const Settings& settings, const Hooks& hooks) {
  static Memo& memo = *new Memo;  // other threads may still call while the process exits
  const std::array ids = {hooks[0].id(), hooks[1].id()};
  const std::size_t hash = settings.hash() + ids[0] + ids[1];
  runtime::GrowingList<Entry>& bucket = memo.buckets[hash % memo.buckets.size()];
  const auto matches = [&](const Entry& entry) {
    return entry.hash == hash && entry.device == device && entry.make == make && entry.settings == settings &&
           entry.hooks == ids;
  };
  if (const Entry* known = bucket.find(matches)) return known->function;
  const auto [kernel, options] = trace(make, settings, hooks);
  const Function function = device.compile(kernel, options);
  const std::scoped_lock lock(memo.adding);
  const Entry* known = bucket.find(matches);
  return known != nullptr ? known->function : bucket.add(hash, device, make, settings, ids, function).function;
}

}  // namespace kiln::ops

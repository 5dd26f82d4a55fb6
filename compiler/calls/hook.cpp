// Checks, traces, numbers and loads the users' hooks.
#include <fmt/format.h>
#include <kiln/ops/define/hooks.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "compiler/frontend/params_log.h"
#include "compiler/jit/kernel_file.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/growing_list.h"

namespace kiln::ops {

struct detail::HookState {
  struct Traced {
    std::string_view name;
    DType type;
    std::vector<std::pair<DType, int>> tensors;  // with their ranks
    int id;
  };

  std::vector<Takes> parameters;
  SourceLine where;
  HookBody body;
  runtime::GrowingList<Traced> traced;
};

namespace {

struct Known {
  runtime::Mutex mutex;
  std::map<const void*, std::shared_ptr<detail::HookState>> stateless;
  std::map<std::string, int> ids;  // by IR
};

Known& known() {
  static Known& all = *new Known;
  return all;
}

const char* type_name(Takes what) {
  constexpr std::array names = {"Value", "Tensor", "Batch", "Head", "Row", "Column", "Query", "Key"};
  return names.at(static_cast<int>(what));
}

std::pair<DType, int> kind_of(const TensorView& view) { return {view.dtype(), view.rank()}; }

}  // namespace

Hook::Hook(const void* identity, std::vector<Takes> parameters, Here where, detail::HookBody body)
    : state_(std::make_shared<detail::HookState>(
          std::move(parameters), SourceLine{where.file_name(), static_cast<int>(where.line())}, std::move(body))) {
  if (identity == nullptr) return;
  const std::scoped_lock lock(known().mutex);
  state_ = known().stateless.try_emplace(identity, state_).first->second;
}

Hook Hook::load(const std::filesystem::path& file, std::string_view name,
                const std::vector<std::filesystem::path>& include_folders) {
  void* const symbol = jit::build_source(file, include_folders)->symbol(fmt::format("kiln_hook_{}", name).c_str());
  if (symbol == nullptr) {
    throw Error({}, fmt::format("'{}' exports no hook named '{}'", file.string(), name),
                fmt::format("add KILN_EXPORT_HOOK({}); after the function", name));
  }
  Hook hook;
  reinterpret_cast<void (*)(Hook*)>(symbol)(&hook);
  return hook;
}

Hook Hook::reading(std::vector<TensorView> views) const {
  Hook bound = *this;
  bound.tensors_ = std::move(views);
  return bound;
}

int Hook::count(Takes what) const {
  return state_ ? static_cast<int>(std::ranges::count(state_->parameters, what)) : 0;
}

CheckedHook::CheckedHook(const Checks& check, const char* name, const Hook& hook, DType type, int least_values,
                         int most_values, std::initializer_list<Takes> indices)
    : hook_(hook ? &hook : nullptr), name_(name), type_(type) {
  if (!hook) return;
  detail::HookState& state = hook.state();
  const auto refuse = [&](const std::string& complaint, const std::string& help) {
    check.refuse(name, complaint, help, state.where);
  };
  for (const Takes what : state.parameters) {
    if (what == Takes::value || what == Takes::tensor || std::ranges::count(indices, what) > 0) continue;
    std::vector<const char*> offered;
    std::ranges::transform(indices, std::back_inserter(offered), type_name);
    refuse(fmt::format("cannot take a {}", type_name(what)),
           fmt::format("its indices are {}", fmt::join(offered, ", ")));
  }
  if (const int values = hook.count(Takes::value); values < least_values || values > most_values) {
    refuse(fmt::format("must have {} parameters of the type Value, but has {}",
                       least_values == most_values ? std::to_string(least_values)
                                                   : fmt::format("{} to {}", least_values, most_values),
                       values),
           fmt::format("give an index its own type, such as ops::{}", type_name(indices.end()[-1])));
  }
  if (std::ssize(hook.tensors()) != hook.count(Takes::tensor)) {
    refuse(fmt::format("has {} parameters of the type Tensor, but is given {} tensors", hook.count(Takes::tensor),
                       hook.tensors().size()),
           "pass hook(tensor, ...)");
  }

  using Traced = detail::HookState::Traced;
  if (const Traced* found = state.traced.find([&](const Traced& traced) {
        return traced.name == name && traced.type == type &&
               std::ranges::equal(traced.tensors, hook.tensors(), {}, {}, kind_of);
      })) {
    id_ = found->id;
    return;
  }
  Traced traced = {name, type, {}, id_ = TracedHook::id_of(hook, name, type)};
  std::ranges::transform(hook.tensors(), std::back_inserter(traced.tensors), kind_of);
  const std::scoped_lock lock(known().mutex);
  state.traced.add(std::move(traced));
}

std::span<const TensorView> CheckedHook::tensors() const {
  return hook_ != nullptr ? std::span(hook_->tensors()) : std::span<const TensorView>();
}

void CheckedHook::check_unchanged() const {
  if (hook_ == nullptr || TracedHook::id_of(*hook_, name_, type_) == id_) return;
  throw Error(hook_->state().where, fmt::format("the hook given as '{}' has changed since its first call", name_),
              "capture by value, and pass what changes as a tensor");
}

int TracedHook::id_of(const Hook& hook, const char* name, DType type) {
  frontend::finish_params(/*check=*/false);
  const Kernel alone = kernel("hook", [&] {
    const Offer offer = {{scalar("x", type), scalar("partner", type)},
                         scalar("batch", i32),
                         scalar("head", i32),
                         scalar("row", i32),
                         scalar("column", i32),
                         scalar("query", i32),
                         scalar("key", i32)};
    const Tensor out = output("out", f64, {1});
    const TracedHook traced(hook, name);
    grid({1}, 32);
    for (Value i : parallel(1)) out(i) = traced(offer);
  });
  const std::scoped_lock lock(known().mutex);
  return known().ids.try_emplace(alone.mlir(), known().ids.size() + 1).first->second;
}

TracedHook::TracedHook(const Hook& hook, const char* name) : hook_(&hook) {
  for (const TensorView& view : hook.tensors()) {
    const std::string own = fmt::format("{}_{}", name, tensors_.size());
    std::vector<Value> extents;
    for (int axis = 0; axis < view.rank(); ++axis) extents.push_back(dim(fmt::format("{}_size{}", own, axis)));
    tensors_.push_back(input(own, view.dtype(), extents));
  }
}

TracedHook::TracedHook(const CheckedHook& hook) {
  if (hook) *this = TracedHook(*hook.hook_, hook.name_);
}

Value TracedHook::operator()(const Offer& offer) const {
  const std::array indices = {&offer.batch, &offer.head, &offer.row, &offer.column, &offer.query, &offer.key};
  auto value = offer.values.begin();
  auto tensor = tensors_.begin();
  std::vector<detail::HookArgument> arguments;
  for (const Takes what : hook_->state().parameters) {
    if (what == Takes::tensor) {
      arguments.push_back({{}, *tensor++});
    } else {
      const int index = static_cast<int>(what) - static_cast<int>(Takes::batch);
      arguments.push_back({what == Takes::value ? *value++ : *indices.at(index), {}});
    }
  }
  return hook_->state().body(arguments);
}

}  // namespace kiln::ops

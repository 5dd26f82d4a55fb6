#include "compiler/calls/fixed_call.h"

#include <fmt/format.h>
#include <kiln/arithmetic.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/calls/pieces.h"
#include "compiler/calls/stand_ins.h"
#include "compiler/jit/dispatcher.h"
#include "compiler/targets/target.h"
#include "runtime/launch/rules.h"

namespace kiln::ops {
namespace {

using runtime::Expr;
using Values = std::vector<std::int64_t>;
using Target = jit::LibraryBuilder::Target;

// A lone size gets the operator's own choice up to the first of these, and keeps that one beyond.
constexpr std::int64_t chosen_sizes = 65536, default_limit = 1 << 24;
constexpr int most_sizes = 4, most_samples = 1 << 21;

std::int64_t value_of(const Expr& expr, const Values& sizes) {
  if (expr.operands.empty()) return expr.op == Expr::Op::dim ? sizes.at(expr.value) : expr.value;
  return runtime::kiln_apply(static_cast<int>(expr.op), value_of(expr.operands[0], sizes),
                             value_of(expr.operands[1], sizes));
}

// The step by which a size leaves the alignment of every row as it was. Plans often repeat with it.
std::int64_t period_of(const FixedCall& call, std::size_t size) {
  constexpr std::int64_t aligned_bits = 128;
  Values ones(call.sizes.size(), 1), more = ones;
  ++more[size];
  std::int64_t period = 1;
  for (const FixedCall::Tensor& tensor : call.tensors) {
    for (std::size_t axis = 0; axis < tensor.strides.size(); ++axis) {
      const bool is_row = value_of(tensor.strides[axis], ones) == 1 && value_of(tensor.strides[axis], more) == 1;
      const Expr& length = is_row ? tensor.extents[axis] : tensor.strides[axis];
      const std::int64_t bits = (value_of(length, more) - value_of(length, ones)) * bit_width(tensor.type);
      period = std::max(period, aligned_bits / std::gcd(aligned_bits, bits));
    }
  }
  return period;
}

// Of several sizes, the smallest are tried at every value, as far as a part of the samples goes.
std::vector<Range> ranges_of(const FixedCall& call, const Values& limits) {
  constexpr std::int64_t sampled = 20;  // about the samples of a series that changes nothing
  std::vector<Range> ranges;
  for (std::size_t size = 0; size < limits.size(); ++size)
    ranges.push_back({limits[size], chosen_sizes, period_of(call, size)});
  if (ranges.size() == 1) return ranges;
  for (Range& range : ranges) {
    double samples = 1;
    for (const Range& other : ranges)
      samples *= static_cast<double>(other.last <= range.last ? other.last : sampled * other.period);
    range.tried = samples * 4 <= most_samples ? range.last : 0;
  }
  return ranges;
}

// Appends each run to `items` once.
template <class Item>
struct Pool {
  std::uint32_t place_of(const std::vector<Item>& run) {
    const auto [entry, is_new] = places.try_emplace(run, items.size());
    if (is_new) items.insert(items.end(), run.begin(), run.end());
    return entry->second;
  }

  std::vector<Item>& items;
  std::map<std::vector<Item>, std::uint32_t> places;
};

class Tabulator {
 public:
  Tabulator(const FixedCall& call, const Values& limits, const Target& target, jit::LibraryBuilder& library)
      : call_(call),
        limits_(limits),
        ranges_(ranges_of(call, limits)),
        target_(target),
        library_(library),
        device_(Device::emulator(
            {.arch = target.arch, .sm_count = call.sm_count > 0 ? call.sm_count : usual_sm_count(target.arch)})) {
    for (const TuningRecord& record : library.records_for(call.name, TuningRecord::Owner::op, target))
      records_[record.shape] = record.params;
    for (int number = 0, place = 0; const FixedCall::Tensor& tensor : call.tensors)
      places_.push_back(tensor.memory == number++ ? place++ : -1);
  }

  runtime::aot::Table tabulate() {
    // Smaller sizes may be refused, but a mistake in the call must not pass for that.
    sample_of(plan_at(limits_));

    runtime::aot::Table table;
    for (const Range& range : ranges_) table.periods.push_back(range.period);
    Pool<std::uint32_t> plans = {table.numbers};
    Pool<std::uint64_t> factors = {table.factors};
    const int terms = 1 << limits_.size();
    std::map<std::int64_t, int> used;  // the places in the table's kernels
    for (Piece& piece : fit_pieces(ranges_, [&](const Values& sizes) { return sample_at(sizes); })) {
      const Values& form = piece.sample.form;
      if (form.empty()) continue;
      table.most_temporaries = std::max(table.most_temporaries, static_cast<int>(form[0]));
      for (std::size_t at = 1; at < form.size(); at += 2) {
        const auto [entry, is_new] = used.try_emplace(form[at + 1], used.size());
        if (is_new) table.kernels.push_back(compile(kernels_[form[at + 1]]));
        piece.sample.numbers[form[at] * terms] = entry->second;
      }
      std::vector<std::uint32_t> numbers;
      for (auto at = piece.sample.numbers.begin(); at != piece.sample.numbers.end(); at += terms)
        numbers.push_back(factors.place_of({at, at + terms}));
      table.rows.insert(table.rows.end(), piece.box.begin(), piece.box.end());
      table.rows.push_back(plans.place_of(numbers));
    }
    return table;
  }

 private:
  struct Known {
    const jit::Dispatcher* dispatcher;
    runtime::Variant variant;
    Values bases;  // of its tensors

    bool operator==(const Known&) const = default;
  };

  Plan plan_for(const Values& sizes, const Params& params) const {
    Plan plan;
    ops::call(call_.name, call_.at(sizes, device_.memory()),
              {.device = device_, .params = params, .action = Action::check, .plan = &plan});
    return plan;
  }

  // A lone size beyond the chosen ones keeps the choice of the last with its remainder.
  const Params& params_at(const Values& sizes) {
    if (sizes.size() != 1 || sizes[0] <= chosen_sizes) return call_.params;
    const std::int64_t period = ranges_[0].period, last = sizes[0] - ceil_div(sizes[0] - chosen_sizes, period) * period;
    if (!large_.contains(last)) large_[last] = plan_for({last}, call_.params).params;
    return large_[last];
  }

  Plan plan_at(const Values& sizes) {
    Plan plan = plan_for(sizes, params_at(sizes));
    const auto record = records_.find(plan.shape);
    if (record == records_.end() || !plan.takes_records || !call_.params.given().empty()) return plan;
    return plan_for(sizes, record->second);
  }

  Sample sample_at(const Values& sizes) {
    if (++samples_ > most_samples) {
      throw Error({}, fmt::format("the plans of {} change too often over these sizes", call_.name),
                  "fix one of them, lower a limit as in M=4096, or fix the operator's choices with -D");
    }
    Plan plan;
    try {
      plan = plan_at(sizes);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      return {};
    }
    return sample_of(plan);
  }

  // Its form has the count of temporaries, and for each launch the place of its kernel's number and its entry in
  // `kernels_`.
  Sample sample_of(const Plan& plan) {
    if (plan.needs_host)
      refuse("waits for the GPU and reads its memory", "leave out the option that checks or reorders");
    Sample sample = {{std::ssize(plan.temporaries)}, {plan.temporaries.size()}};
    for (const Plan::Temporary& temporary : plan.temporaries) sample.numbers.push_back(temporary.bytes);
    const std::size_t count = sample.numbers.size();
    sample.numbers.push_back(0);
    for (const Plan::Launch& launch : plan.launches) sample.numbers[count] += add_launch(plan, launch, sample) ? 1 : 0;
    return sample;
  }

  bool add_launch(const Plan& plan, const Plan::Launch& launch, Sample& sample) {
    const jit::Dispatcher& dispatcher = launch.function.dispatcher();
    const auto bound = dispatcher.bound(launch.arguments);
    if (!bound) return false;
    const auto& [call, variant] = *bound;
    const std::vector<runtime::Argument>& declared = dispatcher.signature().arguments;
    Known known = {&dispatcher, variant};
    std::vector<std::uint64_t>& numbers = sample.numbers;
    sample.form.push_back(std::ssize(numbers));
    numbers.push_back(0);
    numbers.insert(numbers.end(), call.dims.begin(), call.dims.end());
    for (std::size_t index = 0; index < declared.size(); ++index) {
      if (declared[index].kind == runtime::Argument::Kind::table)
        refuse("passes its matrices' addresses in tables", "export gemm for a batch, or grouped_gemm");
      if (declared[index].kind == runtime::Argument::Kind::scalar) numbers.push_back(call.arguments[index].bits);
    }
    for (std::size_t index = 0; index < declared.size(); ++index) {
      if (!is_tensor(declared[index]) || is_workspace(declared[index])) continue;
      const runtime::BoundArgument& tensor = call.arguments[index];
      const auto [base, offset] = locate(plan, tensor);
      known.bases.push_back(base);
      numbers.insert(numbers.end(), {static_cast<std::uint64_t>(base), static_cast<std::uint64_t>(offset)});
      numbers.insert(numbers.end(), tensor.strides.begin(), tensor.strides.end());
    }
    sample.form.push_back(std::ranges::find(kernels_, known) - kernels_.begin());
    if (sample.form.back() == std::ssize(kernels_)) kernels_.push_back(std::move(known));
    return true;
  }

  // The operand, or the complement of the temporary, that holds a tensor, and the offset into it.
  std::pair<std::int64_t, std::int64_t> locate(const Plan& plan, const runtime::BoundArgument& tensor) const {
    if (std::ranges::count(tensor.extents, 0) > 0) return {0, 0};
    const auto address = reinterpret_cast<std::int64_t>(tensor.data);
    for (auto number = std::ssize(plan.temporaries) - 1; number >= 0; --number) {
      if (const auto start = reinterpret_cast<std::int64_t>(plan.temporaries[number].data); address >= start)
        return {~number, address - start};
    }
    const int number = stand_in_near(tensor.data);
    return {places_.at(number), address - reinterpret_cast<std::int64_t>(stand_in_address(number))};
  }

  int compile(const Known& known) {
    const jit::Dispatcher& dispatcher = *known.dispatcher;
    std::vector variants = {known.variant};
    // The launcher decides on such a split, by the SMs that it finds.
    if (dispatcher.signature().may_split() && dispatcher.schedule().splits == 0)
      variants = {{known.variant.tensors, known.variant.wide, true},
                  {known.variant.tensors, known.variant.wide, false}};
    return library_.add_kernel(dispatcher.kernel(), dispatcher.options(), dispatcher.schedule(), {target_}, variants);
  }

  [[noreturn]] void refuse(const char* why, const char* help) const {
    throw Error({}, fmt::format("this call of {} cannot be compiled ahead of time: it {}", call_.name, why), help);
  }

  const FixedCall& call_;
  const Values& limits_;
  std::vector<Range> ranges_;
  const Target& target_;
  jit::LibraryBuilder& library_;
  Device device_;
  std::map<std::string, Params> records_;  // by shape
  std::vector<int> places_;                // of each tensor among the C function's, unless it shares another's memory
  std::map<std::int64_t, Params> large_;
  std::vector<Known> kernels_;
  int samples_ = 0;
};

Values limits_of(const FixedCall& call) {
  if (call.sizes.size() > most_sizes)
    throw Error({}, fmt::format("at most {} sizes can be left open", most_sizes), "give numbers for the others");
  Values limits;
  for (const FixedCall::Size& size : call.sizes) {
    if (!size.limit && call.sizes.size() > 1)
      throw Error({}, "each of several open sizes needs a limit", fmt::format("add {}=NUMBER", size.name));
    limits.push_back(size.limit.value_or(default_limit));
  }
  return limits;
}

// A tensor at another's address becomes no parameter of its own.
void add_operands(const FixedCall& call, runtime::aot::Export& exported) {
  using Kind = runtime::Argument::Kind;
  const std::vector<Param>& keywords = call.arguments.keywords.given();
  const bool accumulates = std::ranges::any_of(keywords, [](const Param& one) { return one.name == "beta"; });
  for (int number = 0; number < std::ssize(call.tensors); ++number) {
    const FixedCall::Tensor& tensor = call.tensors[number];
    if (tensor.memory != number) continue;
    const bool is_rewritten = std::ranges::any_of(call.tensors, [&](const FixedCall::Tensor& other) {
      return other.memory == number && other.is_written && (accumulates || &other != &tensor);
    });
    std::string name = tensor.name;
    std::ranges::replace(name, '.', '_');
    exported.signature.arguments.push_back({name,
                                            is_rewritten        ? Kind::inout
                                            : tensor.is_written ? Kind::output
                                                                : Kind::input,
                                            tensor.type, tensor.extents});
    exported.strides.push_back(tensor.strides);
  }
}

}  // namespace

TensorView FixedCall::placeholder(int number) { return {stand_in_address(number), u8, {}}; }

Arguments FixedCall::at(const Values& values, Memory memory) const {
  const auto view_for = [&](const TensorView& held) {
    const Tensor& tensor = tensors.at(stand_in_near(held.data()));
    Sizes extents, strides;
    for (const Expr& extent : tensor.extents) extents.push_back(value_of(extent, values));
    for (const Expr& stride : tensor.strides) strides.push_back(value_of(stride, values));
    return TensorView(stand_in_address(tensor.memory), tensor.type, extents, strides, memory);
  };
  Arguments made = arguments;
  for (Operand& operand : made.operands) {
    std::vector<TensorView> views = operand.hook ? operand.hook.tensors() : operand.members;
    std::ranges::transform(views, views.begin(), view_for);
    if (operand.hook) {
      operand.hook = operand.hook.reading(std::move(views));
    } else {
      operand.members = std::move(views);
    }
  }
  return made;
}

int usual_sm_count(const std::string& arch) {
  const int version = compiler::Target::named(arch).version;
  return version >= 90 ? 132 : version == 89 ? 142 : version > 80 ? 72 : version == 80 ? 108 : 40;
}

void export_operator(const FixedCall& call, jit::LibraryBuilder& library) {
  const Values limits = limits_of(call);
  runtime::aot::Export exported = {call.name, {call.name}};
  for (std::size_t index = 0; index < limits.size(); ++index) {
    exported.signature.dims.push_back({call.sizes[index].name, i64});
    exported.contents.push_back(fmt::format("{} is from 0 to {}.", call.sizes[index].name, limits[index]));
  }
  if (!call.options.empty()) exported.contents.push_back(fmt::format("It has {}.", fmt::join(call.options, ", ")));
  add_operands(call, exported);
  for (const Target& target : library.targets())
    exported.tables.push_back(Tabulator(call, limits, target, library).tabulate());
  library.add_export(std::move(exported));
}

}  // namespace kiln::ops

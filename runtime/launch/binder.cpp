// The checks of a call, and their messages.
#include "runtime/launch/binder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "runtime/launch/rules.h"

namespace kiln::runtime {
namespace {

using Kind = Argument::Kind;

bool holds(DType type, const Arg& given) {
  const int bits = type == boolean ? 1 : bit_width(type);
  const bool negative = given.kind() == Arg::Kind::signed_integer && static_cast<std::int64_t>(given.integer()) < 0;
  if (is_signed_integer(type)) return (negative ? ~given.integer() : given.integer()) >> (bits - 1) == 0;
  return !negative && given.integer() >> (bits - 1) <= 1;
}

// Whether `code` is `number` rounded, and not what stands in where the type has nothing near it.
bool rounds_to(DType type, double number, std::uint64_t code) {
  const double held = decode_value(type, code);
  if (held == number || std::isnan(number)) return std::isnan(held) == std::isnan(number);
  if (held == 0 || std::isinf(held) || std::signbit(held) != std::signbit(number)) return false;
  if (bit_width(type) > 8) return true;
  // These types saturate, which shows in that twice the number gives no other code. And e8m0 has no zero.
  if (code == 0) return number >= held / 2;
  const double step = std::abs(held - decode_value(type, code - 1));
  return std::abs(number - held) <= step / 2 || encode_value(type, number * 2) != code;
}

void collect_dims(const Expr& expr, std::set<int>& dims) {
  if (expr.op == Expr::Op::dim) dims.insert(static_cast<int>(expr.value));
  for (const Expr& operand : expr.operands) collect_dims(operand, dims);
}

std::string value_text(std::int64_t value) {
  return value == KILN_UNDEFINED ? "undefined (it overflows or divides by zero)" : std::to_string(value);
}

}  // namespace

Binder::Binder(Signature signature, const Schedule& schedule)
    : signature_(std::move(signature)), schedule_(schedule), tape_(signature_) {
  int zeroed = 0;
  for (int index = 0; index < static_cast<int>(signature_.arguments.size()); ++index) {
    const Argument& argument = signature_.arguments[index];
    const Entry entry = {index, tape_.argument(index), rank_of(argument), bit_width(argument.type),
                         tape_.add(argument.extents)};
    if (is_tensor(argument)) tensors_.push_back(entry);
    std::vector<Entry>& list = is_workspace(argument) ? workspaces_ : passed_;
    list.insert(argument.kind == Kind::zeroed_workspace ? list.begin() + zeroed++ : list.end(), entry);
  }
  for (int second = 0; second < static_cast<int>(passed_.size()); ++second) {
    for (int first = 0; first < second; ++first) {
      const Argument &one = signature_.arguments[passed_[first].index],
                     &other = signature_.arguments[passed_[second].index];
      if (!is_tensor(one) || !is_tensor(other)) continue;
      if (is_written(other)) {
        disjoint_.emplace_back(second, first);
      } else if (is_written(one)) {
        disjoint_.emplace_back(first, second);
      }
    }
  }
  grid_ = tape_.add(signature_.grid);
  narrow_ = tape_.add_steps(signature_.narrow_test);
  if (!signature_.may_split()) return;
  blocks_ = tape_.add(count_blocks(signature_, schedule_));
  trips_ = tape_.add(signature_.reduction.trips);
}

void Binder::refuse(int index, const std::string& what, const std::string& help,
                    const std::vector<std::string>& notes) const {
  const Argument& argument = signature_.arguments[index];
  throw Error(argument.where,
              fmt::format("{} '{}' of {} {}", is_workspace(argument) ? "workspace" : "argument", argument.name,
                          signature_.name, what),
              help, notes);
}

void Binder::load_scalar(const Entry& entry, const Arg& given, std::int64_t* slots) const {
  const DType type = signature_.arguments[entry.index].type;
  const bool real = given.kind() == Arg::Kind::real, is_signed = given.kind() == Arg::Kind::signed_integer;
  const auto as_signed = static_cast<std::int64_t>(given.integer());
  if (given.kind() == Arg::Kind::tensor) {
    refuse(entry.index,
           fmt::format("must be a number of type {}, but is a tensor of {}", dtype_name(type), given.view().str()));
  }
  if (is_float(type)) {
    const double whole = is_signed ? static_cast<double>(as_signed) : static_cast<double>(given.integer());
    const double number = real ? given.real() : whole;
    const std::uint64_t code = encode_value(type, number);
    if (!rounds_to(type, number, code))
      refuse(entry.index, fmt::format("is {}, which does not fit {}", number, dtype_name(type)));
    slots[entry.slot] = static_cast<std::int64_t>(code);
    return;
  }
  if (real) refuse(entry.index, fmt::format("must be of type {}, but is the float {}", dtype_name(type), given.real()));
  if (!holds(type, given)) {
    refuse(entry.index,
           fmt::format("is {}, which does not fit {}",
                       is_signed ? std::to_string(as_signed) : std::to_string(given.integer()), dtype_name(type)));
  }
  slots[entry.slot] = as_signed;
}

void Binder::load_tensor(const Entry& entry, const Arg& given, const Site& site, std::int64_t* slots) const {
  const Argument& argument = signature_.arguments[entry.index];
  const TensorView& view = given.view();
  const auto fail = [&](const std::string& what, const std::string& help = {}) { refuse(entry.index, what, help); };
  if (given.kind() != Arg::Kind::tensor) {
    fail(fmt::format("must be a tensor of {}, but is a number", type_text(argument, signature_)));
  }
  if (view.dtype() != argument.type || view.rank() != entry.rank) {
    fail(fmt::format("has the wrong {}: it must be {}, but is {}", view.dtype() != argument.type ? "type" : "rank",
                     type_text(argument, signature_), view.str()));
  }
  if (argument.kind == Kind::table) {
    if (view.memory() != Memory::host || !view.is_row_major()) {
      fail("is a table, so it must be row-major and in host memory", "pass a dense view with Memory::host");
    }
  } else if (view.memory() != site.memory) {
    fail(site.memory == Memory::gpu ? "is in host memory, but the kernel runs on a GPU"
                                    : "is in GPU memory, but the kernel runs on the CPU",
         "copy it to the device; a view of a bare pointer takes device.memory() as its last argument");
  } else if (view.gpu_index() >= 0 && view.gpu_index() != site.gpu_index) {
    fail(fmt::format("is on GPU {}, but the kernel runs on GPU {}", view.gpu_index(), site.gpu_index),
         "copy it there, or make its GPU current");
  }
  if (view.read_only() && is_written(argument)) fail("is written, but its view is read-only");

  std::int64_t* tensor = slots + entry.slot;
  store_tensor(view, tensor);
  if (kiln_is_empty(tensor, entry.rank) != 0) return;
  if (tensor[0] == 0) fail("has a null address");
  if (entry.bits > 8 && (tensor[0] & (entry.bits / 8 - 1)) != 0) {
    fail(fmt::format("starts at {}, which is not a multiple of its element's {} bytes", view.data(), entry.bits / 8));
  }
  if (std::int64_t first = 0, end = 0; kiln_span(tensor, entry.rank, entry.bits, &first, &end) == 0) {
    fail(fmt::format("reaches past any memory, with shape {} and strides {}", view.extents().str(),
                     view.strides().str()));
  }
  if (is_written(argument) && kiln_overlaps_itself(tensor, entry.rank) != 0) {
    fail(fmt::format("is written, but its strides {} put several elements in one place", view.strides().str()),
         "pass a tensor that is not broadcast, and whose rows do not overlap");
  }
}

void Binder::refuse_shape(const Entry& entry, int axis, const TensorView& view, const std::int64_t* slots) const {
  const Argument& argument = signature_.arguments[entry.index];
  std::set<int> dims;
  collect_dims(argument.extents[axis], dims);
  std::vector<std::string> notes;
  notes.reserve(dims.size());
  for (const int dim : dims) {
    notes.push_back(fmt::format("{} is {}, from the shape of '{}'", signature_.dims[dim].name,
                                value_text(slots[tape_.dim(dim)]),
                                signature_.arguments[tape_.source_of_dim(dim)].name));
  }
  refuse(entry.index,
         fmt::format("has the wrong shape: it is {}, but axis {} of {} must be {}", view.extents().str(), axis,
                     type_text(argument, signature_), value_text(slots[entry.extents[axis]])),
         {}, notes);
}

void Binder::check_shapes(Args arguments, const std::int64_t* slots) const {
  for (std::size_t place = 0; place < passed_.size(); ++place) {
    const Entry& entry = passed_[place];
    for (int axis = 0; axis < entry.rank; ++axis) {
      if (slots[entry.slot + 1 + axis] != slots[entry.extents[axis]])
        refuse_shape(entry, axis, arguments[place].view(), slots);
    }
  }
  for (int index = 0; index < static_cast<int>(signature_.dims.size()); ++index) {
    const Dim& dim = signature_.dims[index];
    const std::int64_t value = slots[tape_.dim(index)];
    if (value >= 0 && (dim.type == i64 || value <= std::numeric_limits<std::int32_t>::max())) continue;
    refuse(tape_.source_of_dim(index),
           fmt::format("makes the dim '{}' {}, which {}", dim.name, value_text(value),
                       value < 0 ? "is no size" : "does not fit i32"),
           value < 0 ? "" : fmt::format("declare it as dim(\"{}\", i64)", dim.name));
  }
}

void Binder::plan_split(Frame& frame) const {
  frame.split = schedule_.splits > 1;
  if (!signature_.may_split()) return;
  const kiln_work work = {frame.slots[blocks_], schedule_.cluster_size(), frame.slots[trips_],
                          signature_.reduction.trip_cycles, signature_.reduction.part_bytes};
  std::int64_t* split = &frame.slots[Tape::split_slot];
  kiln_plan_split(&work, frame.slots[Tape::sm_count_slot], schedule_.merge_in_cluster ? 1 : schedule_.splits, split);
  frame.split = frame.split || split[kiln_parts] > 1;
}

void Binder::lay_out_workspaces(Frame& frame) const {
  for (const Entry& entry : workspaces_) {
    std::int64_t* tensor = &frame.slots[entry.slot];
    for (int axis = 0; axis < entry.rank; ++axis)
      tensor[1 + axis] = frame.empty_grid ? 0 : frame.slots[entry.extents[axis]];
    kiln_lay_out(tensor, entry.rank, entry.bits, &frame.workspace_bytes);
    if (frame.workspace_bytes == KILN_UNDEFINED) {
      refuse(entry.index,
             fmt::format("would have the impossible shape ({})", fmt::join(tensor + 1, tensor + 1 + entry.rank, ", ")));
    }
    if (signature_.arguments[entry.index].kind == Kind::zeroed_workspace) frame.zeroed_bytes = frame.workspace_bytes;
  }
}

void Binder::bind(Args arguments, const Site& site, Frame& frame) const {
  if (arguments.size() != passed_.size()) {
    std::vector<std::string> names;
    names.reserve(passed_.size());
    for (const Entry& entry : passed_) names.push_back(signature_.arguments[entry.index].name);
    throw Error({}, fmt::format("{} takes {} argument{} ({}), but was given {}", signature_.name, names.size(),
                                names.size() == 1 ? "" : "s", fmt::join(names, ", "), arguments.size()));
  }
  frame.slots.grow(tape_.size());
  std::int64_t* slots = frame.slots.data();
  slots[Tape::sm_count_slot] = site.sm_count;
  for (std::size_t place = 0; place < passed_.size(); ++place) {
    if (signature_.arguments[passed_[place].index].kind == Kind::scalar) {
      load_scalar(passed_[place], arguments[place], slots);
    } else {
      load_tensor(passed_[place], arguments[place], site, slots);
    }
  }
  tape_.run(slots, tape_.inputs());
  check_shapes(arguments, slots);

  for (const auto& [first, second] : disjoint_) {
    const Entry &written = passed_[first], &other = passed_[second];
    if (kiln_overlap(slots + written.slot, written.rank, written.bits, slots + other.slot, other.rank, other.bits) !=
        0) {
      refuse(written.index, fmt::format("is written, but overlaps '{}'", signature_.arguments[other.index].name),
             "pass separate memory, or declare one inout tensor and take views of it in the kernel");
    }
  }
  for (const int extent : grid_) {
    if (slots[extent] == KILN_UNDEFINED) {
      throw Error(signature_.where,
                  fmt::format("an extent of the grid of {} is {}", signature_.name, value_text(KILN_UNDEFINED)));
    }
    frame.empty_grid = frame.empty_grid || slots[extent] <= 0;
  }
  plan_split(frame);
  lay_out_workspaces(frame);
  frame.wide = slots[narrow_] != 1 || std::ranges::any_of(tensors_, [&](const Entry& entry) {
                 return kiln_has_long_axis(slots + entry.slot, entry.rank) != 0;
               });
}

void Binder::check_workspace(const LaunchOptions& options, const Frame& frame) const {
  const auto address = reinterpret_cast<std::intptr_t>(options.workspace);
  if (options.workspace_bytes < static_cast<std::size_t>(frame.workspace_bytes) || address % 256 != 0) {
    throw Error({},
                fmt::format("{} needs a workspace of {} bytes aligned to 256, but was given {} bytes at {}",
                            signature_.name, frame.workspace_bytes, options.workspace_bytes, options.workspace),
                "ask workspace_bytes(), or give none and let Kiln allocate it");
  }
  const std::array<std::int64_t, 3> scratch = {address, frame.workspace_bytes, 1};
  for (const Entry& entry : passed_) {
    if (is_tensor(signature_.arguments[entry.index]) &&
        kiln_overlap(scratch.data(), 1, 8, &frame.slots[entry.slot], entry.rank, entry.bits) != 0) {
      refuse(entry.index, "overlaps the workspace", "give the workspace memory of its own");
    }
  }
}

void Binder::place_workspaces(std::uint64_t base, Frame& frame) const {
  for (const Entry& entry : workspaces_) frame.slots[entry.slot] += static_cast<std::int64_t>(base);
}

Call Binder::call_of(const Frame& frame) const {
  Call call;
  call.wide = frame.wide;
  call.sm_count = static_cast<int>(frame.slots[Tape::sm_count_slot]);
  for (int dim = 0; dim < static_cast<int>(signature_.dims.size()); ++dim)
    call.dims.push_back(frame.slots[tape_.dim(dim)]);
  for (int index = 0; index < static_cast<int>(signature_.arguments.size()); ++index) {
    const std::int64_t* at = &frame.slots[tape_.argument(index)];
    const int rank = rank_of(signature_.arguments[index]);
    BoundArgument& bound = call.arguments.emplace_back();
    if (signature_.arguments[index].kind == Kind::scalar) {
      bound.bits = *at;
    } else {
      bound = {as_pointer(*at), {at + 1, at + 1 + rank}, {at + 1 + rank, at + 1 + rank + rank}};
    }
  }
  return call;
}

}  // namespace kiln::runtime

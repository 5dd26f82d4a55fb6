// Finds, checks and explains the facts of tensors.
#include "runtime/launch/variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "runtime/launch/rules.h"

namespace kiln::runtime {
namespace {

using Slots = std::array<std::int64_t, 1 + 2 * Sizes::max_rank>;

// An axis that really steps by 1; else any that never steps, since its stride is free.
int unit_axis_of(const std::int64_t* tensor, int rank) {
  int still = -1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const bool unit = tensor[1 + rank + axis] == 1;
    if (tensor[1 + axis] != 1 && unit) return axis;
    if (tensor[1 + axis] == 1 && still < 0) still = axis;
  }
  return still;
}

TensorFacts facts_of(const std::int64_t* tensor, int rank, int bits) {
  const int unit = unit_axis_of(tensor, rank);
  const bool long_axis = kiln_has_long_axis(tensor, rank) != 0;
  if (kiln_is_empty(tensor, rank) != 0) return {unit >= 0 ? unit : rank - 1, 16, true, long_axis};
  const int alignment = kiln_alignment(tensor, rank, bits, unit);
  // Whole rows only pay beside 16-byte accesses, so they do not double the other variants.
  return {unit, alignment, alignment == 16 && kiln_has_whole_rows(tensor, bits, unit) != 0, long_axis};
}

// Empty if it fits.
std::string misfit(const std::int64_t* tensor, int rank, int bits, const TensorFacts& facts) {
  const auto strides = [&] {
    return fmt::format("({})", fmt::join(tensor + 1 + rank, tensor + 1 + rank + rank, ", "));
  };
  switch (kiln_fit_of(tensor, rank, bits, facts.unit_axis, facts.alignment, facts.whole_rows, facts.long_axis)) {
    case kiln_fits: return {};
    case kiln_misfit_unit_axis:
      return fmt::format("must have stride 1 along axis {}, but has strides {}", facts.unit_axis, strides());
    case kiln_misfit_alignment:
      return fmt::format(
          "must have an address and {}strides that are multiples of {} bytes, but is at {} with strides {}",
          facts.alignment == 16 ? "forward " : "", facts.alignment, as_pointer(tensor[0]), strides());
    case kiln_misfit_rows:
      return fmt::format("must have a multiple of {} elements along axis {}, but has {}", 128 / bits, facts.unit_axis,
                         tensor[1 + facts.unit_axis]);
    default: return "must have no extent above 2^30";
  }
}

// A power of two, up to 128, that divides every value of `expr`.
int known_factor(const Expr& expr) {
  const auto of = [&](int operand) { return known_factor(expr.operands[operand]); };
  switch (expr.op) {
    case Expr::Op::constant: return 1 << std::countr_zero(static_cast<std::uint64_t>(expr.value) | 128);
    case Expr::Op::mul: return std::min(of(0) * of(1), 128);
    case Expr::Op::add:
    case Expr::Op::sub:
    case Expr::Op::min:
    case Expr::Op::max: return std::min(of(0), of(1));
    default: return 1;
  }
}

// A power of two, up to 16, that divides the bytes of a dense row.
int known_row_bytes(const Argument& argument) {
  return std::clamp(known_factor(argument.extents.back()) * bit_width(argument.type) / 8, 1, 16);
}

TensorFacts default_facts(const Argument& argument) {
  const int rank = rank_of(argument);
  if (rank == 0) return {-1, std::max(bit_width(argument.type) / 8, 1), false, false};
  // The caller chooses an argument's sizes to suit, unless they are constants. Nobody chooses a workspace's.
  const bool free = !is_workspace(argument) && argument.extents.back().op != Expr::Op::constant;
  const int row = free ? 16 : known_row_bytes(argument);
  return {rank - 1, rank == 1 ? 16 : row, row == 16, false};
}

// Throws `Error` for facts that no tensor of this type and rank has.
TensorFacts resolve(const OperandFacts& stated, int rank, int bits, const SourceLine& where) {
  const auto fail = [&](const std::string& why) {
    throw Error(where, fmt::format("the facts given for '{}' are impossible: {}", stated.name, why));
  };
  if (stated.unit_axis < OperandFacts::no_axis || stated.unit_axis >= rank) {
    fail(fmt::format("it has no axis {}", stated.unit_axis));
  }
  if (stated.alignment < 1 || stated.alignment > 16 || !std::has_single_bit(static_cast<unsigned>(stated.alignment))) {
    fail(fmt::format("the alignment is {}, not 1, 2, 4, 8 or 16", stated.alignment));
  }
  const int unit = stated.unit_axis == OperandFacts::last_axis ? rank - 1 : std::max(stated.unit_axis, -1);
  if (bits == 4 && unit < 0 && rank > 0) fail("a 4-bit tensor is packed along an axis of stride 1");
  return {unit, std::max(stated.alignment, bits / 8), stated.whole_rows && unit >= 0, stated.long_axis};
}

}  // namespace

CallFacts::CallFacts(const Binder& binder, const Frame& frame)
    : binder_(binder), facts_(binder.tensors().size()), wide_(frame.wide), split_(frame.split) {
  Packed* packed = facts_.data();
  for (const Binder::Entry& entry : binder.tensors()) {
    const Argument& argument = binder.signature().arguments[entry.index];
    const std::int64_t* tensor = &frame.slots[entry.slot];
    TensorFacts facts = facts_of(tensor, entry.rank, entry.bits);
    if (is_workspace(argument) && entry.rank == 1) facts.whole_rows = known_row_bytes(argument) == 16;
    if (entry.bits == 4 && entry.rank > 0 && (facts.unit_axis < 0 || facts.alignment == 0)) {
      binder.refuse(entry.index,
                    fmt::format("has 4-bit elements, so it needs one stride of 1 and the others even, but has ({})",
                                fmt::join(tensor + 1 + entry.rank, tensor + 1 + entry.rank + entry.rank, ", ")));
    }
    *packed++ = {facts.unit_axis, facts.alignment, facts.whole_rows, facts.long_axis,
                 kiln_is_empty(tensor, entry.rank) != 0};
  }
}

bool CallFacts::served_by(const Variant& variant) const {
  if (variant.wide != wide_ || variant.split != split_) return false;
  const Packed* own = facts_.data();
  for (const Binder::Entry& entry : binder_.tensors()) {
    const TensorFacts& facts = variant.tensors[entry.index];
    const bool same = facts == TensorFacts{own->unit_axis, own->alignment, own->whole_rows, own->long_axis};
    if (!same && !(own->empty && facts.long_axis == own->long_axis)) return false;
    ++own;
  }
  return true;
}

Variant CallFacts::variant() const {
  Variant variant{std::vector<TensorFacts>(binder_.signature().arguments.size()), wide_, split_};
  const Packed* own = facts_.data();
  for (const Binder::Entry& entry : binder_.tensors()) {
    variant.tensors[entry.index] = {own->unit_axis, own->alignment, own->whole_rows, own->long_axis};
    ++own;
  }
  return variant;
}

Variant variant_of(const Signature& signature, const std::vector<OperandFacts>& operands, bool wide) {
  Variant variant{.wide = wide || std::ranges::any_of(operands, &OperandFacts::long_axis)};
  std::vector<std::string> names;
  for (const Argument& argument : signature.arguments) {
    variant.tensors.push_back(is_tensor(argument) ? default_facts(argument) : TensorFacts{});
    if (is_tensor(argument) && !is_workspace(argument)) names.push_back(argument.name);
  }
  std::set<std::string> seen;
  for (const OperandFacts& stated : operands) {
    const auto found = std::ranges::find(signature.arguments, stated.name, &Argument::name);
    if (found == signature.arguments.end() || !is_tensor(*found)) {
      throw Error({}, fmt::format("{} has no tensor named '{}'", signature.name, stated.name),
                  fmt::format("give facts for any of {}", fmt::join(names, ", ")));
    }
    if (!seen.insert(stated.name).second)
      throw Error({}, fmt::format("the facts for '{}' are given twice", stated.name));
    variant.tensors[found - signature.arguments.begin()] =
        resolve(stated, rank_of(*found), bit_width(found->type), found->where);
  }
  return variant;
}

void require_fit(const Binder& binder, const Frame& frame, const Variant& variant) {
  for (const Binder::Entry& entry : binder.tensors()) {
    const std::string why = misfit(&frame.slots[entry.slot], entry.rank, entry.bits, variant.tensors[entry.index]);
    if (!why.empty())
      binder.refuse(entry.index, why, "this function is one fixed variant; Device::compile gives one for any layout");
  }
  if (frame.wide && !variant.wide) {
    throw Error(binder.signature().where,
                fmt::format("an index of {} could overflow i32 with these sizes", binder.signature().name),
                "this function is one fixed variant; compile it with wide_indices, or use Device::compile");
  }
}

void settle_strides(const Binder& binder, const Variant& variant, Frame& frame) {
  for (const Binder::Entry& entry : binder.tensors()) {
    kiln_settle_strides(&frame.slots[entry.slot], entry.rank, variant.tensors[entry.index].unit_axis);
  }
}

}  // namespace kiln::runtime

namespace kiln {

OperandFacts OperandFacts::of(std::string name, const TensorView& view) {
  runtime::Slots tensor{};
  runtime::store_tensor(view, tensor.data());
  const runtime::TensorFacts facts = runtime::facts_of(tensor.data(), view.rank(), bit_width(view.dtype()));
  return {std::move(name), facts.unit_axis < 0 ? no_axis : facts.unit_axis, facts.alignment, facts.whole_rows,
          facts.long_axis};
}

std::string OperandFacts::why_not(const TensorView& view) const {
  if (unit_axis >= view.rank()) return fmt::format("'{}' must have an axis {}, but is {}", name, unit_axis, view.str());
  runtime::Slots tensor{};
  runtime::store_tensor(view, tensor.data());
  const int bits = bit_width(view.dtype());
  const std::string why =
      runtime::misfit(tensor.data(), view.rank(), bits, runtime::resolve(*this, view.rank(), bits, {}));
  return why.empty() ? why : fmt::format("'{}' {}", name, why);
}

}  // namespace kiln

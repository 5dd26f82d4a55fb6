#include "compiler/lowering/grouping.h"

#include "compiler/analysis/effects.h"
#include "compiler/analysis/locality.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int largest_group = 32;

bool is_narrow(Type type) { return type.isIntOrFloat() && !type.isInteger(1) && type.getIntOrFloatBitWidth() < 32; }

}  // namespace

Grouping::Grouping(tile::ParallelOp loop, const Target& target)
    : loop_(loop), has_stmatrix_(target.has_stmatrix()), indexing_(loop), layout_(*layout_of(loop)) {
  // Visit first the registers that are neighbours in some memory, in global memory for choice.
  int best = 1;
  for (const ElementAccess& access : accesses_in(loop)) {
    for (int axis = 0; std::cmp_less(axis, loop.getShape().size()) && !is_fragment(access.memory); ++axis) {
      const layout::Fragment reordered = layout::with_run_first(*layout_of(loop), axis);
      if (reordered.reg.empty() || reordered.reg[0].axis != axis || reordered.reg[0].stride != 1) continue;
      const int worth = is_tensor(access.memory) ? 3 : 2;
      if (worth > best && indexing_.is_contiguous(access, unit_axis_of(access.memory), axis, 2))
        std::tie(best, layout_) = std::pair(worth, reordered);
    }
  }
  for (const ElementAccess& access : accesses_in(loop)) {
    const layout::Digits picked = layout::factorize(picked_by(access));
    layout::Digits digits = layout::factorize(layout_.reg);
    const auto taken =
        std::erase_if(digits, [&](const layout::Digit& digit) { return llvm::is_contained(picked, digit); });
    if (picked.empty() || taken != picked.size()) continue;
    digits.insert(digits.begin(), picked.begin(), picked.end());
    layout_.reg = layout::simplify(digits);
    break;
  }
  if (!map_registers()) {
    layout_ = *layout_of(loop);
    map_registers();
  }
  follow_packed_registers();

  auto async_run = loop->getAttrOfType<IntegerAttr>(async_attribute);
  for (int size = async_run ? static_cast<int>(async_run.getInt()) : wish_of(*loop.getBody());; size /= 2) {
    const auto parts = layout::split(layout_.reg, size);
    auto crosses_edge = [&](const layout::Digit& digit) {
      return overshoots(digit.axis) && loop.getShape()[digit.axis] % (digit.stride * digit.extent) != 0;
    };
    if (!parts || llvm::any_of(parts->first, crosses_edge)) continue;
    std::tie(within_, across_) = *parts;
    return;
  }
}

bool Grouping::map_registers() {
  return llvm::all_of(accesses_in(loop_), [&](const ElementAccess& access) {
    if (!is_fragment(access.memory)) return true;
    const auto map = local_registers(loop_, layout_, indexing_, access);
    if (map) registers_[access.op] = *map;
    return map.has_value();
  });
}

// Where packed elements come from a fragment, and no memory has a wish, they are visited as they lie in its words.
void Grouping::follow_packed_registers() {
  const SmallVector<ElementAccess> accesses = accesses_in(loop_);
  const auto* packed = llvm::find_if(accesses, [&](const ElementAccess& access) {
    return is_fragment(access.memory) && !access.writes && bits_of(access.memory) <= 8 &&
           layout_of(access.memory)->registers() >= layout_.registers();
  });
  auto is_wide = [&](const ElementAccess& access) {
    return !is_fragment(access.memory) && !plan_for(access, largest_group).broadcast;
  };
  if (packed == accesses.end() || llvm::any_of(accesses, is_wide)) return;
  SmallVector<std::pair<int, layout::Digit>> digits;
  for (int weight = 1; const layout::Digit& digit : layout::factorize(layout_.reg))
    digits.emplace_back(layout::position(registers(packed->op).digits, std::exchange(weight, weight * digit.extent), 0),
                        digit);
  llvm::sort(digits, llvm::less_first());
  if (digits.empty() || digits[0].first != 1) return;
  const layout::Fragment earlier = layout_;
  const auto ordered = llvm::make_second_range(digits);
  layout_.reg = layout::simplify({ordered.begin(), ordered.end()});
  if (map_registers()) return;
  layout_ = earlier;
  map_registers();
}

bool Grouping::overshoots(int axis) const { return layout_.span(axis) > tile::ParallelOp(loop_).getShape()[axis]; }

bool Grouping::is_packed(Operation* op) {
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp>(op)) return is_narrow(op->getResult(0).getType());
  if (isa<tile::ConvertOp>(op)) return is_narrow(op->getOperand(0).getType()) || is_narrow(op->getResult(0).getType());
  return isa<arith::ExtSIOp, arith::ExtUIOp>(op) && is_narrow(op->getOperand(0).getType()) &&
         is_narrow(op->getResult(0).getType());
}

int Grouping::wish_of(Block& block) const {
  int wish = 1;
  for (Operation& op : block) {
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && op.getNumResults() == 0)
      wish = std::max(wish, wish_of(*branch.thenBlock()));
    if (is_packed(&op)) wish = std::max(wish, 2);
    const auto access = ElementAccess::of(&op);
    if (!access) continue;
    const AccessPlan plan = plan_for(*access, largest_group);
    // Registers need no width, beyond moving narrow elements as whole words. A broadcast from shared memory needs none.
    if (is_fragment(access->memory)) {
      wish = std::max(wish, std::min(plan.width, 32 / bits_of(access->memory)));
    } else if (!plan.broadcast || is_tensor(access->memory)) {
      wish = std::max(wish, plan.width);
    }
  }
  return wish;
}

std::optional<MatrixMove> Grouping::matrices_for(const ElementAccess& access, int most) const {
  const layout::Shared shared = shared_layout_of(access.memory);
  const int row = 8 * layout::vector_bytes / shared.bits;
  const bool all_lanes = access.op->getParentOp() == loop_ &&
                         !(layout_.has_replicas() && (access.writes || runs_exclusively(loop_))) &&
                         llvm::none_of(llvm::seq(static_cast<int>(tile::ParallelOp(loop_).getShape().size())),
                                       [&](int axis) { return overshoots(axis); });
  const bool plain = llvm::all_of(access.indices, [&](Value index) { return indexing_.is_arithmetic(index); });
  if (!all_lanes || !plain || (access.writes && !has_stmatrix_) || shared.line_bytes % layout::vector_bytes != 0)
    return std::nullopt;
  // A value for each row needs no more than a plain load.
  const bool is_broadcast = layout_.lane[0].axis != layout::replica && llvm::all_of(access.indices, [&](Value index) {
                              return indexing_.slope(index, layout_.lane[0].axis, 8) == 0;
                            });
  for (const MatrixMove& move : MatrixMove::options(layout_, shared.bits, most)) {
    if (!is_broadcast && indexing_.is_contiguous(access, shared.unit_axis, move.along, row) &&
        indexing_.facts_at_runs(access.indices[shared.unit_axis], move.along, row).multiple >= row &&
        (move.transposed || move.registers * shared.bits > 32)) {
      return move;
    }
  }
  return std::nullopt;
}

layout::Digits Grouping::picked_by(const ElementAccess& access) const {
  const layout::Digit quad = layout_.lane[0];
  const int bits = bits_of(access.memory), chunk = 8 * layout::vector_bytes / bits;
  if (!is_shared(access.memory) || access.writes || bits > 8 || quad.extent != 4 || quad.stride != 2 ||
      overshoots(quad.axis))
    return {};
  const layout::Shared shared = shared_layout_of(access.memory);
  const bool plain = llvm::all_of(access.indices, [&](Value index) { return indexing_.is_arithmetic(index); });
  if (!plain || shared.line_bytes % layout::vector_bytes != 0 ||
      !indexing_.is_contiguous(access, shared.unit_axis, quad.axis, chunk) ||
      indexing_.facts_at_runs(access.indices[shared.unit_axis], quad.axis, chunk).multiple < chunk)
    return {};
  // The load takes other lanes' elements too, which they must not be writing.
  if (writes(effects_of(loop_), access.memory)) return {};
  return {{2, quad.axis, 1}, {chunk / 8, quad.axis, 8}};
}

AccessPlan Grouping::plan_for(const ElementAccess& access, int most) const {
  if (layout_.reg.empty()) return {};
  if (is_fragment(access.memory)) {
    const layout::NumberMap& map = registers(access.op);
    if (map.digits[0].stride != 1) return {};
    int width = std::gcd(std::gcd(most, map.digits[0].extent), map.base);
    for (const layout::Digit& digit : llvm::drop_begin(map.digits)) width = std::gcd(width, digit.stride);
    return {width};
  }
  auto atomic = dyn_cast<tile::AtomicOp>(access.op);
  if (atomic && (atomic.getKind() != tile::AtomicKind::add || !atomic.use_empty() || !is_tensor(access.memory)))
    return {};
  if (is_shared(access.memory)) {
    if (const auto move = matrices_for(access, most)) return {move->registers, false, move};
    const layout::Digits picked = picked_by(access);
    const auto parts = picked.empty() ? std::nullopt : layout::split(layout_.reg, layout::count(picked));
    if (parts && parts->first == picked && layout::count(picked) <= most)
      return {.width = layout::count(picked), .picks = true};
  }
  const layout::Digit first = layout_.reg[0];
  const int bits = bits_of(access.memory), unit_axis = unit_axis_of(access.memory);
  const int known = is_tensor(access.memory)
                        ? tensor_facts(access.memory).alignment
                        : std::gcd(shared_layout_of(access.memory).line_bytes, layout::vector_bytes);
  for (int width = first.stride == 1 ? std::gcd(most, first.extent) : 1; width > 1; width /= 2) {
    auto is_still = [&](Value operand) { return indexing_.slope(operand, first.axis, width) == 0; };
    if (!access.writes && llvm::all_of(access.op->getOperands(), is_still)) return {width, true};
    if (width * bits > 8 * (known == 0 ? layout::vector_bytes : known) ||
        !indexing_.is_contiguous(access, unit_axis, first.axis, width))
      continue;
    // In a tensor, a start that may be odd is checked at run time.
    if (is_tensor(access.memory) ||
        indexing_.facts_at_runs(access.indices[unit_axis], first.axis, width).multiple >= width)
      return {width};
  }
  return {};
}

bool Grouping::varies(Value value) const {
  return llvm::any_of(within_, [&](const layout::Digit& digit) {
    return indexing_.slope(value, digit.axis, digit.stride * digit.extent) != 0;
  });
}

bool Grouping::is_convex(Value condition) const {
  if (!varies(condition)) return true;
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) return is_convex(both.getLhs()) && is_convex(both.getRhs());
  using enum arith::CmpIPredicate;
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  return compare && llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()) && is_affine(compare.getLhs()) &&
         is_affine(compare.getRhs());
}

bool Grouping::is_affine(Value value) const {
  return !varies(value) ||
         (within_.size() == 1 && within_[0].stride == 1 && indexing_.slope(value, within_[0].axis, size()));
}

}  // namespace kiln::compiler

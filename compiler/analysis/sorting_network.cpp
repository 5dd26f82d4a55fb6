#include "compiler/analysis/sorting_network.h"

#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;
using Level = LineDigit::Level;

namespace {

using Bits = SmallVector<PlaceBits>;

// The bits of a place as the layout has them, if its digits are made of bits and lie within a warp.
std::optional<Bits> bits_of_layout(const Lines& lines) {
  Bits bits;
  int reg = 1;
  for (const LineDigit& digit : lines.along) {
    if (digit.level == Level::warp || (!llvm::isPowerOf2_32(digit.extent) && &digit != &lines.along.back()))
      return std::nullopt;
    for (int covered = 1; covered < digit.extent; covered *= 2)
      bits.push_back(digit.level == Level::lane ? PlaceBits{.lane = digit.weight}
                                                : PlaceBits{std::exchange(reg, 2 * reg)});
  }
  return bits;
}

// A run takes the fewest registers that keep it within a warp. The others halve the work as they are dropped, so they
// go first, from the highest down.
Bits cheapest_bits(const Lines& lines, int registers, int run_bits) {
  const auto lanes =
      llvm::filter_to_vector(lines.along, [](const LineDigit& digit) { return digit.level == Level::lane; });
  const int in_run = std::min(registers, 1 << std::max(run_bits - static_cast<int>(lanes.size()), 0));
  Bits bits, spare;
  for (int reg = 1; reg < in_run; reg *= 2) bits.push_back({.reg = reg});
  for (const LineDigit& digit : lanes) bits.push_back({.lane = digit.weight});
  const int warps = layout::count(Lines::of_level(lines.along, Level::warp, &LineDigit::weight));
  for (int warp = 1; warp < warps; warp *= 2) bits.push_back({.warp = warp});
  for (int reg = registers / 2; reg >= in_run; reg /= 2) spare.push_back({.reg = reg});
  bits.insert(bits.begin() + run_bits, spare.begin(), spare.end());
  return bits;
}

}  // namespace

SortingNetwork::SortingNetwork(tile::SortKeysOp op)
    : lines(*layout_of(op.getKeys()[0]), static_cast<int>(op.getAxis())) {
  const Value keys = op.getKeys()[0], sorted = op.getSorted()[0];
  registers =
      static_cast<int>(llvm::PowerOf2Ceil(layout::count(Lines::of_level(lines.along, Level::reg, &LineDigit::weight))));
  const std::optional<Bits> own = keys == sorted ? bits_of_layout(lines) : std::nullopt;
  ends_in_place = own.has_value();
  const int run_bits = static_cast<int>(own ? own->size() : llvm::Log2_64_Ceil(shape_of(sorted)[op.getAxis()]));
  const Bits bits = own ? *own : cheapest_bits(lines, registers, run_bits);
  run.assign(bits.begin(), bits.begin() + run_bits);

  int needed = registers;
  PlaceBits below;
  for (const auto [number, bit] : llvm::enumerate(bits)) {
    const bool halves = number >= run.size();
    steps.push_back({below | bit, bit, halves, needed, dropped.warp});
    (halves ? dropped : below) = (halves ? dropped : below) | bit;
    if (halves && bit.reg != 0) needed /= 2;
    for (const PlaceBits& lower : llvm::reverse(ArrayRef(run).take_front(number)))
      steps.push_back({lower, lower, false, needed, dropped.warp});
  }

  if (ends_in_place) return;
  exchanged = padded(static_cast<int>(llvm::product_of(shape_of(sorted))));
  for (const SortStep& step : steps) {
    if (step.partner.warp != 0)
      exchanged =
          std::max(exchanged, step.registers * layout::count(lines.first_registers) * layout_of(keys)->threads());
  }
}

}  // namespace kiln::compiler

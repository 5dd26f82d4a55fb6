#include "compiler/passes/layouts/seed.h"

#include <bit>

#include "compiler/analysis/indexing.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// For a loop that reads a shared tile along `rows` and writes a tensor along the other axis. Elements of 16 bits come
// through ldmatrix, which transposes them. Others come in runs, and each store takes one from every lane.
std::optional<layout::Fragment> transposing_layout(ArrayRef<int64_t> shape, int threads, int rows, int bits) {
  const int columns = 1 - rows, run = 8 * layout::vector_bytes / bits;
  layout::Fragment layout{{{run, rows, 1}}, {{layout::warp_size, columns, 1}}, {}};
  if (bits == 16) layout = {{{2, columns, 1}, {4, columns, 8}}, {{4, columns, 2}, {8, rows, 1}}, {}};
  auto take = [&](layout::Digits& digits, int axis, int extent) {
    const bool divides = extent > 0 && shape[axis] % (layout.span(axis) * extent) == 0;
    if (divides) digits.push_back({extent, axis, layout.span(axis)});
    return divides;
  };
  for (const layout::Digit& prime : layout::factorize({{threads / layout::warp_size}})) {
    if (!take(layout.warp, rows, prime.extent) && !take(layout.warp, columns, prime.extent)) return std::nullopt;
  }
  for (const int axis : {columns, rows}) {
    if (!take(layout.reg, axis, static_cast<int>(shape[axis]) / layout.span(axis))) return std::nullopt;
  }
  return layout.simplified();
}

std::optional<layout::Fragment> transposing_layout(tile::ParallelOp loop, const LoopIndexing& indexing) {
  if (loop.getShape().size() != 2) return std::nullopt;
  const SmallVector<ElementAccess> accesses = accesses_in(loop);
  for (const int rows : {0, 1}) {
    auto runs_along = [&](const ElementAccess& access, int axis) {
      return !is_fragment(access.memory) && indexing.is_contiguous(access, unit_axis_of(access.memory), axis, 2) &&
             llvm::any_of(access.indices,
                          [&](Value index) { return (indexing.axes_of(index) >> (1 - axis) & 1) != 0; });
    };
    const auto* read = llvm::find_if(accesses, [&](const ElementAccess& access) {
      return is_shared(access.memory) && !access.writes && bits_of(access.memory) >= 8 && runs_along(access, rows);
    });
    auto is_store = [&](const ElementAccess& access) { return access.writes && runs_along(access, 1 - rows); };
    if (read != accesses.end() && llvm::any_of(accesses, is_store))
      return transposing_layout(loop.getShape(), threads_of(loop), rows, bits_of(read->memory));
  }
  return std::nullopt;
}

}  // namespace

layout::Fragment seed_layout(tile::ParallelOp loop) {
  const ArrayRef<int64_t> shape = loop.getShape();
  const LoopIndexing indexing(loop);
  if (const auto transposing = transposing_layout(loop, indexing)) return *transposing;
  const int threads = threads_of(loop);
  struct Wish {
    int64_t weight = 0;
    int run = 1, widest_bits = 4;
  };
  SmallVector<Wish> wishes(shape.size());
  for (const ElementAccess& access : accesses_in(loop)) {
    if (is_fragment(access.memory)) continue;
    unsigned axes = 0;
    for (const Value index : access.indices) axes |= indexing.axes_of(index);
    int64_t touched = 1;
    for (auto [axis, extent] : llvm::enumerate(shape)) touched *= (axes >> axis & 1) != 0 ? extent : 1;
    const int bits = bits_of(access.memory),
              known = is_tensor(access.memory) ? tensor_facts(access.memory).alignment : 0;
    const int widest_run = std::max((known == 0 ? layout::vector_bytes : known) * 8 / bits, 1);
    for (auto [axis, wish] : llvm::enumerate(wishes)) {
      if (shape[axis] == 1 || !indexing.is_contiguous(access, unit_axis_of(access.memory), static_cast<int>(axis), 2))
        continue;
      constexpr int global_weight = 16;
      wish.weight += touched * bits * (is_tensor(access.memory) ? global_weight : 1);
      if (touched != llvm::product_of(shape)) continue;
      wish.run = std::max(wish.run, widest_run);
      wish.widest_bits = std::max(wish.widest_bits, bits);
    }
  }
  int fast_axis = static_cast<int>(shape.size()) - 1;
  for (int axis = fast_axis; axis >= 0; --axis) {
    if (wishes[axis].weight > wishes[fast_axis].weight || shape[fast_axis] == 1) fast_axis = axis;
  }

  // A run spans at most a sector of any memory, and is shortened to keep the threads busy, though not below a word.
  constexpr int sector_bits = 256;
  const Wish& wish = wishes[fast_axis];
  const auto share = static_cast<int>(std::bit_floor(static_cast<uint64_t>(llvm::product_of(shape) / threads)));
  const int run = std::min({wish.run, sector_bits / wish.widest_bits, std::max({share, 32 / wish.widest_bits, 1})});
  return layout::spread(shape, threads, fast_axis, static_cast<int>(std::gcd<int64_t>(run, shape[fast_axis])));
}

}  // namespace kiln::compiler

// Sends accumulators and transposed fragments to global memory through shared memory, where their own layout would
// store short pieces: by TMA in kernels with roles, else by a second loop with a layout that suits the tensor.
// Without roles, an update in place that needs neither gathers its results in registers first.
// Needs: layouts converted, rings formed. Guarantees: nothing new; it only saves time.
#include "compiler/analysis/effects.h"
#include "compiler/analysis/indexing.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/transfers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/windows.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

constexpr int sector_bytes = 32, batch_bytes = 2048;  // for each warp
// A thread stores this many elements sooner than it stages them.
constexpr int few = 16;

// A loop of two axes that stores a window of a tensor, updates it in place or adds to it, and does no more to that
// tensor.
struct WindowStore {
  tile::ParallelOp loop;
  ElementAccess store;
  SmallVector<int> axes;  // for each of the loop's, the tensor's
  int unit_axis = 0;      // of the loop
};

std::optional<WindowStore> find_window(tile::ParallelOp loop, const ElementAccess& store) {
  auto atomic = dyn_cast<tile::AtomicOp>(store.op);
  if (!store.writes || store.op->getParentOp() != loop || (atomic && !adds_floats(atomic))) return std::nullopt;
  const LoopIndexing indexing(loop);
  const Value tensor = store.memory;
  if (!is_tensor(tensor) || bits_of(tensor) < 8 || !indexing.is_arithmetic(tensor) || has_hidden_effects(loop))
    return std::nullopt;
  if (llvm::any_of(effects_of(loop), [&](const Effect& effect) {
        return effect.op != store.op && may_alias(effect.root, root_of(tensor)) &&
               !updates_in_place(effect.op, store.op);
      }))
    return std::nullopt;
  const auto axes = window_axes(loop, indexing, store);
  if (!axes || !llvm::all_of(store.indices, [&](Value index) { return indexing.is_arithmetic(index); }))
    return std::nullopt;
  WindowStore window{loop, store, *axes};
  const auto* unit = llvm::find(window.axes, unit_axis_of(tensor));
  if (llvm::is_contained(window.axes, -1) || unit == window.axes.end()) return std::nullopt;
  window.unit_axis = static_cast<int>(unit - window.axes.begin());
  return window;
}

// How many places from 0 on along `axis` the given digits count without a gap.
int run_of(const layout::Digits& digits, int axis) {
  int run = 1;
  for (size_t round = 0; round < digits.size(); ++round) {
    for (const layout::Digit& digit : digits) run *= digit.axis == axis && digit.stride == run ? digit.extent : 1;
  }
  return run;
}

SmallVector<Value> start_of(Builder& builder, const WindowStore& window) {
  return values_at_start(builder, window.loop, window.store.indices);
}

// Makes the loop store into `tile`. Returns the tensor.
Value redirect(WindowStore window, Value tile) {
  Operation* store = window.store.op;
  Builder(store).make<tile::StoreOp>(store->getOperand(0), tile, window.loop.getBody()->getArguments());
  store->erase();
  return window.store.memory;
}

tile::ParallelOp store_window(Builder& builder, const WindowStore& window, Value tile, Value tensor,
                              ArrayRef<Value> start) {
  return builder.parallel(shape_of(tile), "copy " + name_of(tile) + " to " + name_of(tensor), [&](ValueRange at) {
    SmallVector<Value> indices(start);
    for (auto [axis, step] : llvm::zip(window.axes, at)) indices[axis] = builder(indices[axis]) + step;
    builder.make<tile::StoreOp>(builder.load(tile, at), tensor, indices);
  });
}

// A rectangle that one TMA store takes from a team of warps.
struct Piece {
  int warps, lines, line;
};

// Nothing if the team's elements do not fall into whole rectangles.
std::optional<Piece> piece_of(WindowStore window, int warps) {
  const layout::Fragment& layout = *layout_of(window.loop);
  const int unit = window.unit_axis, other = 1 - unit, bytes = bits_of(window.store.memory) / 8;
  if (layout.has_replicas() || layout.span(0) != window.loop.getShape()[0] ||
      layout.span(1) != window.loop.getShape()[1])
    return std::nullopt;
  layout::Digits team = layout.lane;
  for (const layout::Digit& digit : layout::factorize(layout.warp)) {
    if (layout::count(team) < warps * layout::warp_size) team.push_back(digit);
  }
  if (layout::count(team) != warps * layout::warp_size) return std::nullopt;
  layout::Digits in_team = team;
  llvm::append_range(in_team, layout.reg);
  const int line = std::gcd(run_of(in_team, unit), 128 / bytes);
  const int lines = std::gcd(run_of(in_team, other), warps * batch_bytes / (line * bytes));
  auto is_inside = [&](const layout::Digit& digit) {
    return digit.stride * digit.extent <= (digit.axis == unit ? line : lines);
  };
  int held = 1;
  for (const layout::Digit& digit : layout::factorize(in_team)) held *= is_inside(digit) ? digit.extent : 1;
  if (!llvm::all_of(team, is_inside) || held != lines * line || line * bytes < layout::vector_bytes || lines % 8 != 0)
    return std::nullopt;
  return Piece{warps, lines, line};
}

// Short lines cost L2 more than a warpgroup's barriers cost the SM.
std::optional<Piece> piece_of(const WindowStore& window) {
  const std::optional<Piece> own = piece_of(window, 1), common = piece_of(window, 4);
  return own && common && common->line > own->line && !window.store.reads ? common : own;
}

class Stager {
 public:
  explicit Stager(tile::KernelOp kernel) : kernel_(kernel), has_roles_(has_handed_rings(kernel)) {}

  void stage(WindowStore window) {
    if (has_roles_) return by_tma(window);
    if (window.store.reads) return;
    const layout::Fragment& layout = *layout_of(window.loop);
    layout::Digits in_one_store = layout.lane;
    in_one_store.push_back({run_of(layout.reg, window.unit_axis), window.unit_axis, 1});
    const int64_t stored_bytes = run_of(in_one_store, window.unit_axis) * bits_of(window.store.memory) / 8;
    if (stored_bytes < sector_bytes &&
        stored_bytes * 8 < window.loop.getShape()[window.unit_axis] * bits_of(window.store.memory))
      return by_threads(window);
    if (layout.registers() > few && llvm::any_of(accesses_in(window.loop), [&](const ElementAccess& access) {
          return updates_in_place(access.op, window.store.op);
        }))
      after_loads(window);
  }

 private:
  // CUDA keeps a load behind each store that may overlap it, so an update in one loop would wait for each in turn.
  static void after_loads(WindowStore window) {
    const layout::Fragment layout = *layout_of(window.loop);
    Builder builder(window.loop);
    const SmallVector<Value> start = start_of(builder, window);
    const Value result = builder.alloc(dtype_of(window.store.memory), window.loop.getShape(), layout,
                                       name_of(window.store.memory) + "_result");
    builder.setInsertionPointAfter(window.loop);
    set_layout(store_window(builder, window, result, redirect(window, result), start), layout);
  }

  void by_threads(WindowStore window) {
    const layout::Shared layout =
        layout::Shared::choose(window.loop.getShape(), bits_of(window.store.memory), window.unit_axis);
    // It will take the place of tiles that are dead by then, and should not cost a resident block.
    constexpr int64_t negligible = 16 << 10;
    if (layout.bytes() >
        std::max(std::min<int64_t>(plan_shared(kernel_).bytes, target_of(kernel_).shared_per_block), negligible))
      return;
    Builder builder(window.loop);
    const SmallVector<Value> start = start_of(builder, window);
    const Value staged = builder.alloc(dtype_of(window.store.memory), window.loop.getShape(), /*shared=*/true,
                                       name_of(window.store.memory) + "_staged");
    set_layout(staged.getDefiningOp(), layout);
    builder.setInsertionPointAfter(window.loop);
    store_window(builder, window, staged, redirect(window, staged), start);
  }

  void by_tma(WindowStore window) {
    const auto piece = piece_of(window);
    if (!piece || (!window.store.reads && layout_of(window.loop)->registers() <= few)) return;
    Builder builder(window.loop);
    const SmallVector<Value> start = start_of(builder, window);
    const DType type = dtype_of(window.store.memory);
    const SmallVector<int> axes{window.axes[1 - window.unit_axis], window.axes[window.unit_axis]};
    const Transfer transfer{window.store.memory, start, axes,
                            layout::Shared::choose({{piece->lines, piece->line}}, bit_width(type), 1)};
    const Int usable =
        transfer.obstacle_to_tma().empty() ? transfer.tma_condition(builder, /*store=*/true) : builder.truth(false);
    if (usable.is(0)) return;

    const layout::Fragment& layout = *layout_of(window.loop);
    const Value result = builder.alloc(type, window.loop.getShape(), layout, name_of(transfer.tensor) + "_result");
    const int team = piece->warps * layout::warp_size, elements = piece->lines * piece->line / team;
    const int pieces = layout.registers() / elements;
    const int batches =
        llvm::divideCeilSigned(pieces, 8 * batch_bytes / layout::warp_size / bit_width(type) / elements);
    const Value staging = staging_for(type, {std::min(batches, 2) * layout.threads() / team,
                                             llvm::divideCeilSigned(pieces, batches), piece->lines, piece->line});
    builder.setInsertionPointAfter(window.loop);
    builder.branch(
        usable,
        [&] {
          window.loop->moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
          builder.make<tile::FlushOp>(result, transfer.tensor, start, staging, window.axes, piece->warps)
              .setAdds(window.store.reads);
        },
        [&] { builder.clone(*window.loop); });
    redirect(window, result);
  }

  Value staging_for(DType type, ArrayRef<int64_t> shape) {
    for (const Value staging : stagings_) {
      if (dtype_of(staging) == type && shape_of(staging) == shape) return staging;
    }
    return stagings_.emplace_back(Builder(grid_of(kernel_)).alloc(type, shape, /*shared=*/true, "staging"));
  }

  tile::KernelOp kernel_;
  bool has_roles_;
  SmallVector<Value> stagings_;
};

}  // namespace

void stage_stores(tile::KernelOp kernel) {
  if (kernel->hasAttr(frugal_attribute)) return;
  const bool has_accumulators = holds<tile::MmaOp>(kernel);
  Stager stager(kernel);
  for (tile::ParallelOp loop : collect<tile::ParallelOp>(kernel)) {
    if (!loop.getLayout() || loop.getShape().size() != 2) continue;
    for (const ElementAccess& store : accesses_in(loop)) {
      const auto window = find_window(loop, store);
      const bool transposes = window && run_of(layout_of(loop)->reg, 1 - window->unit_axis) * bits_of(store.memory) >=
                                            8 * layout::vector_bytes;
      if (window && (has_accumulators || transposes)) stager.stage(*window);
    }
  }
}

}  // namespace kiln::compiler

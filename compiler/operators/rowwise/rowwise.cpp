// Checks calls of softmax and rms_norm, folds their leading axes and chooses their tiles.
#include <fmt/format.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/rowwise.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "common/in_place.h"
#include "rowwise/kernels.h"

namespace kiln::ops {
namespace {

constexpr int thread_elements = 32, least_threads = 128, widest_tile = 16384, longest = 1 << 30;

Settings tiles_for(const Machine& machine, DType type, std::int64_t rows, std::int64_t length) {
  if (length <= widest_tile) {
    // Past what the fewest threads hold, a tile grows by quarters.
    const int power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(max(length, 4))));
    const int step = power > least_threads * thread_elements ? power / 8 : power;
    const int width = static_cast<int>(ceil_div(max(length, 1), step)) * step;
    // With an SM for each row, the time is that of one thread, so each gets as little as a block allows.
    const bool spreads = rows <= machine.sms && width > least_threads * 4;
    const int each = !spreads ? thread_elements : power <= 4096 ? 4 : power / 1024;
    const int threads = max(width / each, least_threads);
    return {{"looped", false}, {"lines", threads * each / width}, {"width", width}, {"threads", threads}, {"kept", 0},
            {"split", false}};
  }
  if (rows * 4 <= 3 * machine.sms) {
    return {{"looped", true},           {"lines", 4}, {"width", 32 * thread_elements},
            {"threads", least_threads}, {"kept", 0},  {"split", true}};
  }
  // As much of a row as possible waits in shared memory. Where that leaves room, one block reads while another writes.
  constexpr int line_bytes = 2048;
  const std::int64_t kib = length * bit_width(type) / 8 >> 10;
  const int warps = kib <= 48 ? 4 : kib <= 128 ? 8 : kib < 256 ? 16 : 32;
  const int kept = (machine.shared_per_block - 1024) / (32 * line_bytes) + int{warps <= 8};
  return {{"looped", true},        {"lines", warps}, {"width", line_bytes * 8 / bit_width(type)},
          {"threads", 32 * warps}, {"kept", kept},   {"split", false}};
}

// The same rows under as few leading axes as both tensors allow, and at least one.
std::pair<TensorView, TensorView> folded(const TensorView& x, const TensorView& out) {
  Sizes extents, x_strides, out_strides;
  const auto append = [&](int axis, std::int64_t extent) {
    extents.push_back(extent);
    x_strides.push_back(x.stride(axis));
    out_strides.push_back(out.stride(axis));
  };
  for (int axis = 0; axis < x.rank() - 1; ++axis) {
    const std::int64_t extent = x.extent(axis);
    const int last = extents.size() - 1;
    if (extent == 1) continue;
    if (last < 0 || extent == 0 || extents[last] > longest / extent || x_strides[last] != x.stride(axis) * extent ||
        out_strides[last] != out.stride(axis) * extent) {
      append(axis, extent);
      continue;
    }
    extents[last] *= extent;
    x_strides[last] = x.stride(axis);
    out_strides[last] = out.stride(axis);
  }
  if (extents.size() == 0) append(-1, 1);
  append(-1, x.extent(-1));
  return {x.restrided(extents, x_strides), out.restrided(extents, out_strides)};
}

// Rows that do not start at multiples of 16 bytes, seen as parts of flat tensors that do.
struct Flat {
  int skews = 1, lead = 0;  // the elements that fill 16 bytes of both, and those before the first row
  TensorView x, out;
};

std::optional<Flat> flattened(const TensorView& x, const TensorView& out, const std::optional<TensorView>& weight) {
  constexpr int shortest = 64;
  const int skews = 128 / std::min(bit_width(x.dtype()), bit_width(out.dtype()));
  const auto lead_of = [&](const TensorView& view) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(view.data()) * 8 / bit_width(view.dtype()) % skews);
  };
  const auto is_plain = [](const TensorView& view) {
    return view.rank() == 2 && view.stride(1) == 1 && view.extent(0) > 0 && view.extent(1) >= shortest && view.span() &&
           std::max(view.extent(0), view.extent(1)) < longest &&
           (view.extent(0) == 1 || view.stride(0) >= view.extent(1)) &&
           reinterpret_cast<std::uintptr_t>(view.data()) % (bit_width(view.dtype()) / 8) == 0;
  };
  const auto is_aligned = [](const TensorView& view) { return OperandFacts::of({}, view).alignment == 16; };
  if (!is_plain(x) || !is_plain(out) || (is_aligned(x) && is_aligned(out))) return std::nullopt;
  const int lead = lead_of(x);
  if (lead != lead_of(out) || (x.extent(0) > 1 && (x.stride(0) - out.stride(0)) % skews != 0)) return std::nullopt;
  const auto flat = [&](const TensorView& view) {
    return view.restrided({ceil_div(lead + (view.extent(0) - 1) * view.stride(0) + view.extent(1), skews) * skews}, {1},
                          -lead);
  };
  const Flat made = {skews, lead, flat(x), flat(out)};
  if ((!is_in_place(x, out) && made.out.overlaps(made.x)) || (weight && made.out.overlaps(*weight)))
    return std::nullopt;
  return made;
}

void launch_rows(std::string_view name, KernelMaker make, const TensorView& given_x,
                 const std::optional<TensorView>& weight, const TensorView& given_out, double eps,
                 const CallOptions& options) {
  const Checks check(name);
  if (given_x.rank() == 0) check.refuse("x", fmt::format("must have an axis, but is {}", given_x.str()));
  check.type("x", given_x, {f16, bf16, f32});
  check.type("out", given_out, {f16, bf16, f32});
  check.shape("out", given_out, given_x.extents(), "of 'x'");
  if (weight) {
    check.type("weight", *weight, {f16, bf16, f32});
    check.shape("weight", *weight, {given_x.extent(-1)}, "(N)");
  }
  if (!(eps >= 0)) check.refuse("eps", fmt::format("must be zero or more, but is {}", eps));
  const auto [x, out] = folded(given_x, given_out);
  const bool in_place = is_in_place(x, out);
  const std::int64_t length = x.extent(-1), rows = x.size() / max(length, 1);

  Launcher::run(name, options, out, [&](Launcher& launcher) {
    // A configuration has one kernel for all that its alignment allows.
    const std::optional<Flat> flat = options.configuration == nullptr ? flattened(x, out, weight) : std::nullopt;
    const std::int64_t reach = flat ? length / flat->skews * flat->skews : length;
    Settings tiles = launcher.choose(tiles_for(launcher.machine(), x.dtype(), rows, reach), {x, out});
    const bool split = tiles.take("split") != 0 && tiles["looped"] != 0;
    if (tiles["looped"] == 0 && reach > tiles["width"]) {
      check.refuse("x", fmt::format("has rows of {} elements, but 'width' is {}", length, tiles["width"]),
                   "raise it, or set 'looped'");
    }
    Settings settings = tiles + Settings{{"in", x.dtype()},
                                         {"out", out.dtype()},
                                         {"rank", x.rank()},
                                         {"in_place", in_place},
                                         {"skews", flat ? flat->skews : 1}};
    std::vector<Arg> arguments;
    if (flat) arguments = {rows, length, flat->lead, x.stride(0), out.stride(0)};
    arguments.emplace_back(in_place ? (flat ? flat->out : out) : flat ? flat->x : x);
    if (weight) {
      arguments.emplace_back(flat ? launcher.temporary(weight->dtype(), {flat->skews, ceil_div(length, 8) * 8})
                                  : *weight);
      if (flat) launcher.launch(shift_kernel, {{"weight", weight->dtype()}}, {*weight, arguments.back()});
      settings.add({"weight", weight->dtype()});
    }
    if (!in_place) arguments.emplace_back(flat ? flat->out : out);
    if (split) {
      const std::int64_t chunks = ceil_div(ceil_div(length, tiles["width"]), tiles["lines"]);
      std::int64_t matrices = 1;
      for (int axis = 0; axis < x.rank() - 2; ++axis) matrices *= x.extent(axis);
      arguments.emplace_back(launcher.temporary(f32, {matrices, x.extent(-2), 2, chunks}));
    }
    if (weight) arguments.emplace_back(eps);
    if (split) launcher.launch(make, settings + Settings{{"phase", static_cast<int>(Phase::measuring)}}, arguments);
    launcher.launch(make, settings + Settings{{"phase", static_cast<int>(split ? Phase::writing : Phase::all)}},
                    arguments);
  });
}

std::vector<Description> configurations(const Machine& machine, bool weighted) {
  const auto entry = [&](DType type, int rows, int length, int alignment, int usual_rows = 1 << 20) {
    Description made{.params = tiles_for(machine, type, usual_rows, length).params()};
    made.operands.push_back({.name = "x", .type = type, .sample = {rows, length}, .alignment = alignment});
    if (weighted) {
      made.operands.push_back({.name = "weight", .type = type, .sample = {length}, .alignment = alignment});
      made.keywords.set({"eps", 1e-6});
    }
    made.operands.push_back({"out", type, {rows, length}, OperandSpec::Role::output, 1, alignment});
    return made;
  };
  return {entry(bf16, 3, 4000, 16), entry(f32, 37, 101, 4), entry(f16, 2, 33000, 16), entry(f32, 2, 17000, 16, 1)};
}

}  // namespace

void softmax(const TensorView& x, const TensorView& out, const RowwiseOptions& options) {
  launch_rows("softmax", softmax_kernel, x, std::nullopt, out, 0, options.call);
}

void rms_norm(const TensorView& x, const TensorView& weight, const TensorView& out, double eps,
              const RowwiseOptions& options) {
  launch_rows("rms_norm", rms_norm_kernel, x, weight, out, eps, options.call);
}

const Registration softmax_registration({"softmax", "Softmax along the last axis. `out` may be `x`."}, softmax,
                                        {"x", written("out")}, [](const Machine& machine) {
                                          return configurations(machine, /*weighted=*/false);
                                        });
const Registration rms_norm_registration(
    {"rms_norm", "`out = x / sqrt(mean(x * x) + eps) * weight` along the last axis. `out` may be `x`."}, rms_norm,
    {"x", "weight", written("out"), "eps"},
    [](const Machine& machine) { return configurations(machine, /*weighted=*/true); });

}  // namespace kiln::ops

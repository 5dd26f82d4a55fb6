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

constexpr int thread_elements = 32, least_threads = 128, widest_tile = 16384;

Settings tiles_for(const Machine& machine, DType type, std::int64_t length) {
  if (length <= widest_tile) {
    const int width = static_cast<int>(std::bit_ceil(static_cast<unsigned>(max(length, 4))));
    const int threads = max(width / thread_elements, least_threads);
    return {{"looped", false},
            {"lines", threads * thread_elements / width},
            {"width", width},
            {"threads", threads},
            {"kept", 0}};
  }
  // One block for each SM, so that as much of a row as possible waits in shared memory.
  constexpr int warps = 32, line_bytes = 2048;
  const int kept = (machine.shared_per_block - 1024) / (warps * line_bytes);
  return {{"looped", true},
          {"lines", warps},
          {"width", line_bytes * 8 / bit_width(type)},
          {"threads", 32 * warps},
          {"kept", kept}};
}

// The same rows under as few leading axes as both tensors allow, and at least one.
std::pair<TensorView, TensorView> folded(const TensorView& x, const TensorView& out) {
  constexpr std::int64_t longest = 1 << 30;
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

// What the two operators' calls share.
class RowCall {
 public:
  RowCall(std::string_view name, const TensorView& given_x, const TensorView& given_out, Launcher& launcher) {
    const Checks check(name);
    if (given_x.rank() == 0) check.refuse("x", fmt::format("must have an axis, but is {}", given_x.str()));
    check.type("x", given_x, {f16, bf16, f32});
    check.type("out", given_out, {f16, bf16, f32});
    check.shape("out", given_out, given_x.extents(), "of 'x'");
    std::tie(x, out) = folded(given_x, given_out);
    in_place = is_in_place(x, out);

    const Settings tiles = launcher.choose(tiles_for(launcher.machine(), x.dtype(), x.extent(-1)), {x, out});
    if (tiles["looped"] == 0 && x.extent(-1) > tiles["width"]) {
      check.refuse("x", fmt::format("has rows of {} elements, but 'width' is {}", x.extent(-1), tiles["width"]),
                   "raise it, or set 'looped'");
    }
    settings = Settings{{"in", x.dtype()}, {"out", out.dtype()}, {"rank", x.rank()}, {"in_place", in_place}} + tiles;
  }

  TensorView x, out;
  bool in_place = false;
  Settings settings;
};

std::vector<Description> configurations(const Machine& machine, bool weighted) {
  const auto entry = [&](DType type, int rows, int length, int alignment) {
    Description made{.params = tiles_for(machine, type, length).params()};
    made.operands.push_back({.name = "x", .type = type, .sample = {rows, length}, .alignment = alignment});
    if (weighted) {
      made.operands.push_back({.name = "weight", .type = type, .sample = {length}, .alignment = alignment});
      made.keywords.set({"eps", 1e-6});
    }
    made.operands.push_back({"out", type, {rows, length}, OperandSpec::Role::output, 1, alignment});
    return made;
  };
  return {entry(bf16, 3, 4000, 16), entry(f32, 37, 101, 4), entry(f16, 2, 33000, 16)};
}

}  // namespace

void softmax(const TensorView& x, const TensorView& out, const RowwiseOptions& options) {
  Launcher::run("softmax", options.call, out, [&](Launcher& launcher) {
    const RowCall call("softmax", x, out, launcher);
    if (call.in_place) return launcher.launch(softmax_kernel, call.settings, {call.out});
    launcher.launch(softmax_kernel, call.settings, {call.x, call.out});
  });
}

void rms_norm(const TensorView& x, const TensorView& weight, const TensorView& out, double eps,
              const RowwiseOptions& options) {
  constexpr Checks check("rms_norm");
  Launcher::run("rms_norm", options.call, out, [&](Launcher& launcher) {
    RowCall call("rms_norm", x, out, launcher);
    check.type("weight", weight, {f16, bf16, f32});
    check.shape("weight", weight, {x.extent(-1)}, "(N)");
    if (!(eps >= 0)) check.refuse("eps", fmt::format("must be zero or more, but is {}", eps));
    call.settings.add({"weight", weight.dtype()});
    if (call.in_place) return launcher.launch(rms_norm_kernel, call.settings, {call.out, weight, eps});
    launcher.launch(rms_norm_kernel, call.settings, {call.x, weight, call.out, eps});
  });
}

const Registration softmax_registration("softmax", softmax, {"x", written("out")}, [](const Machine& machine) {
  return configurations(machine, /*weighted=*/false);
});
const Registration rms_norm_registration("rms_norm", rms_norm, {"x", "weight", written("out"), "eps"},
                                         [](const Machine& machine) {
                                           return configurations(machine, /*weighted=*/true);
                                         });

}  // namespace kiln::ops

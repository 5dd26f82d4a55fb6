// `ops::pack_weights`: its checks and its launch.
#include <fmt/format.h>
#include <kiln/ops/define/registration.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "packed/kernels.h"
#include "packed/order.h"

namespace kiln::ops {
namespace {

constexpr Checks check("pack_weights");
constexpr std::array<std::string_view, 3> layout_names = {"plain", "gptq", "awq"};

// The source's rows, group by group.
std::vector<double> rows_by_group(const Device& device, const TensorView& g_idx, int group, Stream stream) {
  const std::vector<double> groups = device.read_values(g_idx, stream);
  std::vector<double> rows(groups.size());
  std::iota(rows.begin(), rows.end(), 0);
  const auto group_of = [&](double row) { return groups[static_cast<std::size_t>(row)]; };
  std::ranges::sort(rows, {}, [&](double row) { return std::pair(group_of(row), row); });
  for (std::int64_t at = 0; at < std::ssize(rows); ++at) {
    const std::int64_t wanted = at / group;
    if (const double found = group_of(rows[at]); found != static_cast<double>(wanted)) {
      const double wrong = std::min(found, static_cast<double>(wanted));
      check.refuse("g_idx", fmt::format("must name each group from 0 to {} for {} rows, but names {} for {}",
                                        std::ssize(rows) / group - 1, group, wrong, std::ranges::count(groups, wrong)));
    }
  }
  return rows;
}

// Without `out`, a call only tells its plan what that must be.
void pack_by_name(const TensorView& codes, const TensorView& scales, const std::optional<TensorView>& zeros,
                  const std::optional<TensorView>& out, const PackOptions& options) {
  if (out) return pack_weights_into(codes, scales, zeros, *out, options);
  const PackedFormat format = packed_format(codes, scales, zeros, options);
  if (options.call.action != Action::check || options.call.plan == nullptr) check.refuse("out", "is missing");
  *options.call.plan = {.format = format.str(), .packed_bytes = format.bytes()};
}

std::vector<Description> configurations(const Machine& /*machine*/) {
  const auto entry = [](DType codes, DType scales, int group) {
    const PackedFormat format = {384, 40, group, codes, scales};
    return Description{{{"codes", codes, {format.k, format.n}, OperandSpec::Role::input, 0},
                        {"scales", scales, {format.k / group, format.n}, OperandSpec::Role::scales, 1, 2},
                        {"out", u8, {format.bytes()}, OperandSpec::Role::output}}};
  };
  return {entry(u4, f16, 128), entry(u4, bf16, 32), entry(e2m1, e4m3, 16)};
}

}  // namespace

PackedFormat packed_format(const TensorView& codes, const TensorView& scales, const std::optional<TensorView>& zeros,
                           const PackOptions& options) {
  if (static_cast<std::size_t>(options.layout) >= layout_names.size()) check.refuse("layout", "is no WeightLayout");
  const bool plain = options.layout == WeightLayout::plain;
  check.rank("codes", codes, {2});
  check.rank("scales", scales, {2});
  plain ? check.type("codes", codes, {u4, e2m1}) : check.type("codes", codes, {i32});
  const bool is_float = codes.dtype() == e2m1;
  is_float ? check.type("scales", scales, {e8m0, e4m3}) : check.type("scales", scales, {f16, bf16});
  const std::int64_t k = codes.extent(0) * (options.layout == WeightLayout::gptq ? 8 : 1);
  const std::int64_t n = codes.extent(1) * (options.layout == WeightLayout::awq ? 8 : 1);
  if (std::max(k, n) > longest_side)
    check.refuse("codes", fmt::format("holds {} by {} weights, but the limit of a side is 2^28", k, n));
  const int group = options.group.value_or(k > 0 && scales.extent(0) > 0 ? static_cast<int>(k / scales.extent(0))
                                           : is_float                    ? 16
                                                                         : 32);
  if (is_float ? group != 16 && (group != 32 || scales.dtype() != e8m0) : group < 1 || group % 32 != 0) {
    check.refuse("group",
                 fmt::format("must be {}, but is {}",
                             !is_float                ? "a multiple of 32"
                             : scales.dtype() == e8m0 ? "16 or 32"
                                                      : "16",
                             group),
                 "for one scale in each column, give K");
  }
  if (k % group != 0) check.refuse("group", fmt::format("must divide K = {}, but is {}", k, group));
  check.shape("scales", scales, {k / group, n}, "(K / group, N)");
  if (zeros) {
    if (is_float) check.refuse("zeros", "must be left out with e2m1 codes");
    check.type("zeros", *zeros, {plain ? u8 : i32});
    check.shape("zeros", *zeros, {k / group, plain ? n : ceil_div(n, 8)},
                plain ? "(K / group, N)" : "(K / group, N / 8)");
  }
  if (options.g_idx) {
    check.type("g_idx", *options.g_idx, {i32});
    check.shape("g_idx", *options.g_idx, {k}, "(K)");
  }
  return {k, n, group, is_float ? e2m1 : u4, scales.dtype(), zeros.has_value(), options.g_idx.has_value()};
}

void pack_weights_into(const TensorView& codes, const TensorView& scales, const std::optional<TensorView>& zeros,
                       const TensorView& out, const PackOptions& options) {
  const PackedFormat format = packed_format(codes, scales, zeros, options);
  check_packed_bytes(check, "out", out, format);
  const PackedParts parts(PackedWeights(format, out));
  Launcher::run("pack_weights", options.call, out, [&](Launcher& launcher) {
    launcher.choose({}, {codes, scales});
    Settings settings = settings_of(format);
    settings.take("codes");
    settings = settings + Settings{{"layout", static_cast<int>(options.layout)}, {"reordered", format.reordered}};
    std::vector<Arg> arguments = {format.codes == e2m1 ? codes.reinterpreted(u4) : codes, scales};
    if (zeros) arguments.emplace_back(*zeros);
    if (parts.rows) arguments.emplace_back(*parts.rows);
    arguments.insert(arguments.end(), {format.group, format.k, parts.codes.reinterpreted(u4), parts.scales});
    if (parts.zeros) arguments.emplace_back(*parts.zeros);
    if (options.g_idx && parts.rows && launcher.may_touch_memory()) {
      launcher.check(pack_kernel, settings, arguments);
      const Stream stream = options.call.stream;
      launcher.device().write_values(*parts.rows,
                                     rows_by_group(launcher.device(), *options.g_idx, format.group, stream), stream);
    }
    launcher.launch(pack_kernel, settings, arguments);
  });
}

PackedWeights pack_weights(const TensorView& codes, const TensorView& scales, const std::optional<TensorView>& zeros,
                           const PackOptions& options) {
  const PackedFormat format = packed_format(codes, scales, zeros, options);
  const PackedWeights weights(format, options.call.device ? *options.call.device : Device::of(codes));
  pack_weights_into(codes, scales, zeros, weights.bytes(), options);
  return weights;
}

template <>
struct Passed<WeightLayout> {
  static constexpr auto kind = Parameter::Kind::word;
  static WeightLayout read(const Given& given) {
    const auto* found = std::ranges::find(layout_names, given.text());
    if (found == layout_names.end())
      check.refuse("layout", fmt::format("must be plain, gptq or awq, but is '{}'", given.text()));
    return static_cast<WeightLayout>(found - layout_names.begin());
  }
};

const Registration registration({"pack_weights",
                                 "Packs `w[k, n] = (codes[k, n] - zeros[k / group, n]) * scales[k / group, n]`."},
                                pack_by_name, {"codes", "scales", "zeros", written("out")}, configurations,
                                Option("group", &PackOptions::group), Option("layout", &PackOptions::layout),
                                Option("g_idx", &PackOptions::g_idx));

}  // namespace kiln::ops

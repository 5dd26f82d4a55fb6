// compress, decompress and prune.
#include <fmt/format.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/sparse.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "common/in_place.h"
#include "sparse/format.h"
#include "sparse/kernels.h"

namespace kiln::ops {
namespace {

// A warp takes 1 KiB of one row, or of eight short rows together. Each thread has two runs in flight.
Settings tiles_for(DType type, std::int64_t k) {
  constexpr int threads = 256;
  const int runs = k * bit_width(type) / 8 >= 768 ? 32 : 4;
  return {{"block_m", 2 * threads / runs}, {"runs", runs}, {"threads", threads}};
}

// As the kernels take it.
TensorView status_word(const Checks& check, const TensorView& given) {
  check.type("status", given, {i64});
  if (given.size() != 1) check.refuse("status", fmt::format("must have one element, but is {}", given.str()));
  return given.restrided({1}, {1}).reinterpreted(u64);
}

}  // namespace

void compress(const TensorView& a, const TensorView& values, const TensorView& meta, const CompressOptions& options) {
  constexpr Checks check("compress");
  check_compressed(check, "a", a, values, meta);
  const bool reports = options.check || options.status;
  Launcher::run("compress", options.call, values, [&](Launcher& launcher) {
    const Settings settings = Settings{{"in", a.dtype()}, {"meta", meta.dtype()}, {"status", reports}} +
                              launcher.choose(tiles_for(a.dtype(), a.extent(1)), {a, values, meta});
    if (!reports) return launcher.launch(compress_kernel, settings, {a, values, meta});

    const TensorView status = options.status ? status_word(check, *options.status) : launcher.temporary(u64, {1});
    // Whatever the second launch would refuse is refused before the first writes.
    if (options.status) launcher.check(compress_kernel, settings, {a, values, meta, status});
    launcher.launch(reset_status_kernel, {}, {status});
    launcher.launch(compress_kernel, settings, {a, values, meta, status});
    if (!options.check || !launcher.may_touch_memory()) return;
    std::int64_t place = 0;
    std::memcpy(&place, launcher.device().read(status, options.call.stream).data(), sizeof place);
    if (place >= 0) refuse_crowded(check, a.dtype(), place / a.extent(1), place % a.extent(1));
  });
}

Compressed compress(const TensorView& a, std::optional<DType> meta_type, const CompressOptions& options) {
  constexpr Checks check("compress");
  check_sparse_matrix(check, "a", a);
  const DType words = meta_type.value_or(default_meta_type(a.dtype()));
  if (words != i8 && words != i16 && words != i32) {
    check.refuse("meta_type", fmt::format("must be i8, i16 or i32, but is {}", dtype_name(words)));
  }
  const Device device = options.call.device ? *options.call.device : Device::of(a);
  const Compressed made{device.array(a.dtype(), {a.extent(0), a.extent(1) / 2}),
                        device.array(words, {a.extent(0), a.extent(1) / meta_factor(a.dtype(), words)})};
  compress(a, made.values, made.meta, options);
  return made;
}

void decompress(const TensorView& values, const TensorView& meta, const TensorView& out, const SparseOptions& options) {
  check_compressed(Checks("decompress"), "out", out, values, meta);
  Launcher::run("decompress", options.call, out, [&](Launcher& launcher) {
    const Settings tiles = launcher.choose(tiles_for(out.dtype(), out.extent(1)), {values, meta, out});
    launcher.launch(decompress_kernel, Settings{{"in", out.dtype()}, {"meta", meta.dtype()}} + tiles,
                    {values, meta, out});
  });
}

void prune(const TensorView& a, const TensorView& out, const SparseOptions& options) {
  constexpr Checks check("prune");
  check_sparse_matrix(check, "a", a);
  check.same_type("out", out, "a", a);
  check.shape("out", out, a.extents(), "(M, K)");
  const bool in_place = is_in_place(a, out);
  Launcher::run("prune", options.call, out, [&](Launcher& launcher) {
    const Settings settings = Settings{{"in", a.dtype()}, {"in_place", in_place}} +
                              launcher.choose(tiles_for(a.dtype(), a.extent(1)), {a, out});
    if (in_place) return launcher.launch(prune_kernel, settings, {out});
    launcher.launch(prune_kernel, settings, {a, out});
  });
}

namespace {

using Role = OperandSpec::Role;

// The operands of one sample, all as inputs.
struct Sample {
  OperandSpec dense, values, meta;
};

template <Description (*describe)(const Sample&)>
std::vector<Description> configurations(const Machine& /*machine*/) {
  std::vector<Description> entries;
  const auto add = [&](DType type, DType words, int k, int alignment) {
    const auto matrix = [&](const char* name, DType element, int columns) {
      return OperandSpec{name, element, {19, columns}, Role::input, 1, max(alignment, bit_width(element) / 8)};
    };
    entries.push_back(describe(Sample{matrix("a", type, k), matrix("values", type, k / 2),
                                      matrix("meta", words, k / meta_factor(type, words))}));
    entries.back().params = tiles_for(type, k).params();
  };
  add(f16, i16, 640, 16);
  add(i8, i32, 96, 1);
  return entries;
}

OperandSpec as(Role role, OperandSpec operand, const char* name = nullptr) {
  operand.role = role;
  if (name != nullptr) operand.name = name;
  return operand;
}

Description compress_sample(const Sample& s) {
  return {{s.dense, as(Role::output, s.values), as(Role::output, s.meta)}, {{"check", false}}};
}
Description decompress_sample(const Sample& s) {
  return {{as(Role::sparse_values, s.values), as(Role::sparse_meta, s.meta), as(Role::output, s.dense, "out")}};
}
Description prune_sample(const Sample& s) { return {{s.dense, as(Role::output, s.dense, "out")}}; }

using In = const TensorView&;
constexpr void (*compress_into)(In, In, In, const CompressOptions&) = compress;
const Registration compress_registration({"compress",
                                          "The kept values and the metadata of a 2:4 sparse matrix, or 1:2 for f32."},
                                         compress_into, {"a", written("values"), written("meta")},
                                         configurations<compress_sample>, Option("check", &CompressOptions::check),
                                         Option(written("status"), &CompressOptions::status));
const Registration decompress_registration({"decompress",
                                            "The dense matrix that `compress` made `values` and `meta` from."},
                                           decompress, {"values", "meta", written("out")},
                                           configurations<decompress_sample>);
const Registration prune_registration(
    {"prune", "Keeps the two largest magnitudes in each four of a row, or one in two for f32. `out` may be `a`."},
    prune, {"a", written("out")}, configurations<prune_sample>);

}  // namespace
}  // namespace kiln::ops

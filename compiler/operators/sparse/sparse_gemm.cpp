// Checks a call of sparse_gemm and chooses its tiles.
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/sparse.h>

#include <array>
#include <vector>

#include "common/cost_model.h"
#include "sparse/format.h"
#include "sparse/kernels.h"

namespace kiln::ops {
namespace {

constexpr Checks check("sparse_gemm");

bool is_fp8(DType type) { return type == e4m3 || type == e5m2; }

// The bits that A takes for each dense element, metadata included.
int sparse_bits(DType type) { return bit_width(type) / 2 + 4 / group_size(type); }

Settings tiles_for(const Machine& machine, DType type, DType out, std::int64_t m, std::int64_t n, std::int64_t k) {
  constexpr std::array<std::array<int, 2>, 7> shapes = {
      {{128, 256}, {128, 128}, {128, 64}, {64, 64}, {128, 32}, {64, 32}, {64, 16}}};
  // fp8 has a second accumulator, for its sums in true f32.
  const int widest = machine.has_wgmma && !is_fp8(type) ? 256 : 128;
  const double rate = multiply_rate(machine, type, /*tf32=*/true) * (machine.version >= 80 ? 2 : 1);
  const Product product{m, n, k, 1, sparse_bits(type), bit_width(type), bit_width(out), rate};
  std::vector<GemmChoice> candidates;
  for (const auto [rows, columns] : shapes) {
    if (columns > widest || (columns >= 2 * n && columns > shapes.back()[1])) continue;
    const bool two_groups = machine.has_wgmma ? rows >= 128 : rows * columns >= 128 * 128;
    // A row of B's tile is 128 bytes; twice that in Hopper's narrower tiles, and half where A is expanded.
    const int row_bytes = machine.has_wgmma && columns < 256 ? 256 : machine.version >= 80 ? 128 : 64;
    candidates.push_back({{rows, columns, row_bytes * 8 / bit_width(type), two_groups ? 256 : 128}});
  }
  GemmChoice choice = cheapest_with_splits(machine, product, candidates);
  const TileShape& best = choice.tile;
  // TMA takes as long for a short row of metadata as for a whole sector, which describes 64 groups.
  constexpr int sector_bytes = 32;
  const int meta_steps = machine.has_wgmma ? std::max(64 * group_size(type) / best.k, 1) : 1;
  const int stage_bytes = (best.m * product.a_bits + best.n * product.b_bits) * best.k / 8;
  const int staging = std::min(staging_bytes(machine, best.threads), best.m * best.n * bit_width(out) / 8);
  const int other_bytes = staging + (meta_steps > 1 ? best.m * sector_bytes : 0);
  choice.stages =
      machine.version < 80 ? 2 : stages_that_fit(machine, stage_bytes, other_bytes, machine.has_wgmma ? 8 : 3);
  return choice.tiling() + choice.placement() + Settings{{"meta_steps", meta_steps}};
}

std::vector<Description> configurations(const Machine& machine) {
  using Role = OperandSpec::Role;
  // The tiles are those for `columns` columns of a large product.
  const auto entry = [&](DType type, DType out, int columns, int b_unit_axis, int alignment) {
    constexpr int m = 70, n = 40, k = 384, large = 8192;
    const DType words = default_meta_type(type);
    const auto matrix = [&](const char* name, DType element, const Sizes& sample, Role role, int unit_axis = 1) {
      return OperandSpec{name, element, sample, role, unit_axis, max(alignment, bit_width(element) / 8)};
    };
    return Description{
        .operands = {matrix("values", type, {m, k / 2}, Role::sparse_values),
                     matrix("meta", words, {m, k / meta_factor(type, words)}, Role::sparse_meta),
                     matrix("b", type, {k, n}, Role::input, b_unit_axis), matrix("out", out, {m, n}, Role::output)},
        .params = tiles_for(machine, type, out, large, columns, large).params()};
  };
  return {entry(f16, f16, 8192, 0, 16), entry(i8, i32, 8192, 0, 16), entry(e4m3, bf16, 64, 0, 16),
          entry(bf16, f32, 16, 1, 2)};
}

}  // namespace

void sparse_gemm(const TensorView& values, const TensorView& meta, const TensorView& b, const TensorView& out,
                 const SparseOptions& options) {
  check_sparse_matrix(check, "values", values);
  check.rank("b", b, {2});
  const DType type = values.dtype();
  if (is_integer(type)) {
    check.type("b", b, {i8, u8});
    check.type("out", out, {i32});
  } else {
    is_fp8(type) ? check.type("b", b, {e4m3, e5m2}) : check.same_type("b", b, "values", values);
    check.type("out", out, {f32, f16, bf16});
  }
  const std::int64_t m = values.extent(0), n = b.extent(1), k = 2 * values.extent(1);
  check_compressed(check, "values", m, k, values, meta);
  check.shape("b", b, {k, n}, "(K, N)");
  check.shape("out", out, {m, n}, "(M, N)");

  Launcher::run("sparse_gemm", options.call, out, [&](Launcher& launcher) {
    const Settings tiles =
        launcher.choose(tiles_for(launcher.machine(), type, out.dtype(), m, n, k), {values, meta, b, out});
    const Settings types{{"in", type}, {"in_b", b.dtype()}, {"meta", meta.dtype()}, {"out", out.dtype()}};
    launcher.launch(sparse_gemm_kernel, types + tiles, {values, meta, b, out});
  });
}

const Registration registration({"sparse_gemm",
                                 "`out = A @ b`, where `values` and `meta` are a compressed A, and `b` is (K, N)."},
                                sparse_gemm, {"values", "meta", "b", written("out")}, configurations);

}  // namespace kiln::ops

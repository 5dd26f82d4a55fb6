// Sparse and scaled operands, and whole calls, from descriptions.
#include <fmt/format.h>
#include <kiln/language.h>
#include <kiln/ops/packed.h>
#include <kiln/ops/sparse.h>
#include <kiln/testkit.h>

#include <algorithm>
#include <array>
#include <limits>

namespace kiln::testkit {
namespace {

using ops::OperandSpec;
using Role = OperandSpec::Role;

std::int64_t count_of(const OperandSpec& spec) {
  return TensorView(static_cast<void*>(nullptr), spec.type, spec.sample).size();
}

[[noreturn]] void refuse(const OperandSpec& spec, const std::string& complaint) {
  throw Error({}, fmt::format("the operand '{}' {}", spec.name, complaint));
}

std::vector<double> random_meta(Pool& pool, const OperandSpec& meta, DType element) {
  // The first two are the only ones of `f32`.
  constexpr std::array<std::uint64_t, 6> nibbles = {0x4, 0xE, 0x8, 0x9, 0xC, 0xD};
  std::vector<double> words(count_of(meta));
  for (double& word : words) {
    std::uint64_t code = 0;
    for (int bit = 0; bit < bit_width(meta.type); bit += 4) {
      code |= nibbles[pool.random() % (element == f32 ? 2 : nibbles.size())] << bit;
    }
    word = decode_value(meta.type, code);
  }
  return words;
}

// How many elements share a scale: along K, and along M or N.
std::pair<std::int64_t, std::int64_t> block_of(const OperandSpec& spec, Side side, std::int64_t k) {
  const std::string& mode = spec.scaling->mode;
  if (mode == "row") return {max(k, 1), 1};
  if (mode == "block128") return {128, side == Side::a ? 1 : 128};
  if (mode == "mx32") return {32, 1};
  if (mode == "nv16") return {16, 1};
  refuse(spec, fmt::format("has the mode '{}', not row, block128, mx32 or nv16", mode));
}

// Numbers from 0 to `most`.
std::vector<double> drawn(Pool& pool, const OperandSpec& spec, std::int64_t most) {
  std::vector<double> values(count_of(spec));
  for (double& value : values) value = static_cast<double>(pool.random() % (most + 1));
  return values;
}

// The same in order, and ending with `most`.
std::vector<double> rising(Pool& pool, const OperandSpec& spec, std::int64_t most) {
  std::vector<double> values = drawn(pool, spec, most);
  std::ranges::sort(values);
  if (!values.empty()) values.back() = static_cast<double>(most);
  return values;
}

// Rising ends, of which the last is the whole of the axis that a grouped product splits.
std::vector<double> group_ends(Pool& pool, const ops::Description& description, const OperandSpec& ends) {
  std::vector<Sizes> sides;
  for (const OperandSpec& spec : description.operands) {
    if (spec.role == Role::input && spec.sample.size() >= 2) sides.push_back(spec.sample);
  }
  if (sides.size() < 2) refuse(ends, "holds the ends of groups, but there are no two inputs to split");
  const std::int64_t total = sides[0].size() == 3 ? sides[1][1] : sides[0][sides[1].size() == 3 ? 0 : 1];
  return rising(pool, ends, total);
}

const Sizes& sample_of(const ops::Description& description, const OperandSpec& asking, const std::string& name) {
  const auto found = std::ranges::find(description.operands, name, &OperandSpec::name);
  if (found == description.operands.end() || found->sample.size() < 2)
    refuse(asking, fmt::format("needs an operand '{}' of two axes or more", name));
  return found->sample;
}

// From 0 to all the queries.
std::vector<double> starts(Pool& pool, const OperandSpec& spec, std::int64_t queries) {
  std::vector<double> values = rising(pool, spec, queries);
  if (!values.empty()) values.front() = 0;
  return values;
}

// Of weights whose products are exact.
std::vector<double> packed_bytes(Pool& pool, const ops::Description& description, const OperandSpec& spec) {
  const auto text = std::ranges::find(description.keywords.given(), "format", &Param::name);
  if (text == description.keywords.given().end())
    refuse(spec, "holds packed weights, but there is no keyword 'format'");
  const auto format = ops::PackedFormat::parse(text->text);
  const Device host = Device::reference();
  const auto small = [&](DType type, const Sizes& extents) {
    return host.array_of(type, extents, drawn(pool, {.sample = extents}, 15));
  };
  const Sizes groups = {format.k / format.group, format.n};
  const Array codes = small(u4, {format.k, format.n}), zeros = small(u8, groups);
  const Array scales =
      host.array_of(format.scales, groups, Initializer::scales().values(format.scales, zeros.size(), pool.random()));
  return host.read_values(ops::pack_weights(codes.reinterpreted(format.codes), scales,
                                            format.has_zeros ? std::optional<TensorView>(zeros) : std::nullopt,
                                            {.group = format.group, .call = {.device = host}})
                              .bytes());
}

DType type_of(const ops::Description& description, Role role) {
  const auto found = std::ranges::find(description.operands, role, &OperandSpec::role);
  return found == description.operands.end() ? f32 : found->type;
}

TensorView operand(Pool& pool, const ops::Description& description, const OperandSpec& spec) {
  switch (spec.role) {
    case Role::output:
      return pool.holding(spec, Initializer::exact(spec.type).values(spec.type, count_of(spec), pool.random()));
    case Role::scales: return pool.take(spec, Initializer::scales());
    case Role::sparse_meta:
      return pool.holding(spec, random_meta(pool, spec, type_of(description, Role::sparse_values)));
    case Role::group_ends: return pool.holding(spec, group_ends(pool, description, spec));
    case Role::pages: return pool.holding(spec, drawn(pool, spec, max(sample_of(description, spec, "k")[0] - 1, 0)));
    case Role::lengths:
      return pool.holding(
          spec, drawn(pool, spec, sample_of(description, spec, "pages")[1] * sample_of(description, spec, "k")[1]));
    case Role::starts: return pool.holding(spec, starts(pool, spec, sample_of(description, spec, "q")[0]));
    case Role::packed_weights: return pool.holding(spec, packed_bytes(pool, description, spec));
    default: return pool.take(spec, Initializer::exact(spec.type, type_of(description, Role::output)));
  }
}

OperandSpec member_of(const OperandSpec& list) {
  if (list.sample.size() == 0 || list.unit_axis == 0) refuse(list, "is a list, so its first axis counts members");
  OperandSpec member = list;
  member.sample = Sizes(std::span(list.sample.begin() + 1, list.sample.end()));
  if (member.unit_axis > 0) --member.unit_axis;
  return member;
}

}  // namespace

SparseOperand sparse(Pool& pool, const OperandSpec& values, const OperandSpec& meta, DType out) {
  if (values.sample.size() != 2) refuse(values, "must have the shape (M, K / 2)");
  const TensorView kept = pool.take(values, Initializer::exact(values.type, out));
  const std::vector<double> words = random_meta(pool, meta, values.type);
  const Device host = Device::reference();
  const Array dense = host.array(values.type, {kept.extent(0), 2 * kept.extent(1)});
  ops::host::decompress(host.array(values.type, values.sample, pool.device().read(kept)),
                        host.array_of(meta.type, meta.sample, words), dense);
  return {kept, pool.holding(meta, words), dense.values()};
}

ScaledOperand scaled(Pool& pool, const OperandSpec& elements, Side side, DType out) {
  const int rank = elements.sample.size();
  if (!elements.scaling || rank < 2 || rank > 3) refuse(elements, "must have a scaling, and rank 2 or 3");
  const int k_axis = rank - (side == Side::a ? 1 : 2), line_axis = rank - (side == Side::a ? 2 : 1);
  const std::int64_t batch = rank == 3 ? elements.sample[0] : 1;
  const std::int64_t k = elements.sample[k_axis], lines = elements.sample[line_axis];
  const auto [block_k, block_lines] = block_of(elements, side, k);
  const std::int64_t rows = ceil_div(lines, block_lines);
  const std::int64_t blocks = elements.scaling->mode == "row" ? 1 : ceil_div(k, block_k);

  // The place in a row-major tensor of this side's shape, given its extents along M or N, and along K.
  const auto place = [&](std::int64_t member, std::int64_t row, std::int64_t height, std::int64_t at,
                         std::int64_t depth) {
    return member * height * depth + (side == Side::a ? row * depth + at : at * height + row);
  };
  const bool swizzled = elements.scaling->swizzled;
  const std::int64_t row_tiles = ceil_div(rows, 128), block_tiles = ceil_div(blocks, 4);
  const auto scale_place = [&](std::int64_t member, std::int64_t row, std::int64_t block) {
    if (!swizzled) return place(member, row, rows, block, blocks);
    const std::int64_t tile = (member * row_tiles + row / 128) * block_tiles + block / 4;
    return tile * 512 + row % 32 * 16 + row % 128 / 32 * 4 + block % 4;
  };

  OperandSpec spec{.name = "scales", .type = elements.scaling->type, .sample = elements.sample};
  spec.sample[line_axis] = rows;
  spec.sample[k_axis] = blocks;
  const std::vector<double> chosen = Initializer::scales().values(spec.type, count_of(spec), pool.random());
  if (swizzled) spec.sample = {batch * row_tiles * block_tiles * 512};
  spec.unit_axis = swizzled ? 0 : k_axis;
  spec.alignment = elements.alignment;
  std::vector<double> scales(count_of(spec), std::numeric_limits<double>::quiet_NaN());
  for (std::int64_t at = 0; at < std::ssize(chosen); ++at) {
    scales[scale_place(at / blocks / rows, at / blocks % rows, at % blocks)] = chosen[at];
  }

  ScaledOperand made{pool.take(elements, Initializer::exact(elements.type, out)), pool.holding(spec, scales), {}};
  made.dense = pool.device().read_values(made.elements);
  for (std::int64_t at = 0; at < std::ssize(made.dense); ++at) {
    const std::int64_t member = at / k / lines, line = at / k % lines, along = at % k;
    made.dense[place(member, line, lines, along, k)] *=
        scales[scale_place(member, line / block_lines, along / block_k)];
  }
  return made;
}

ops::Arguments arguments(Pool& pool, const ops::Description& description) {
  ops::Arguments made{.keywords = description.keywords};
  for (const OperandSpec& spec : description.operands) {
    if (!spec.is_list) {
      made.operands.emplace_back(spec.name, operand(pool, description, spec));
      continue;
    }
    const OperandSpec member = member_of(spec);
    std::vector<TensorView> members(max(spec.sample[0], 0));
    for (TensorView& view : members) view = operand(pool, description, member);
    made.operands.emplace_back(spec.name, members);
  }
  return made;
}

}  // namespace kiln::testkit

#include "runtime/aot/c_writer.h"

#include <array>
#include <cstring>
#include <iterator>

#include "runtime/cuda/gpu_kernel.h"

namespace kiln::runtime::aot {

std::string CWriter::c(const Expr& expr, const Signature& signature) {
  using Op = Expr::Op;
  constexpr std::array<const char*, 18> names = {"add",      "sub",     "mul",  "div",        "rem",   "floor_div",
                                                 "ceil_div", "min",     "max",  "shl",        "shr",   "bit_and",
                                                 "bit_or",   "bit_xor", "less", "less_equal", "equal", "not_equal"};
  const auto operand = [&](int index) { return c(expr.operands.at(index), signature); };
  switch (expr.op) {
    case Op::constant: return expr.value == INT64_MIN ? "INT64_MIN" : std::to_string(expr.value);
    case Op::dim: return fmt::format("call->dim[{}]", expr.value);
    case Op::scalar: return fmt::format("call->arg[{}][0]", expr.value);
    case Op::stride:
      return fmt::format("call->arg[{}][{}]", expr.value, 1 + rank_of(signature.arguments.at(expr.value)) + expr.axis);
    case Op::sm_count: return "call->sm_count";
    case Op::split: return fmt::format("call->split[{}]", expr.value);
    case Op::earlier: return fmt::format("step{}", expr.value);
    case Op::select: return fmt::format("kiln_select({}, {}, {})", operand(0), operand(1), operand(2));
    default:
      return fmt::format("kiln_apply(kiln_op_{}, {}, {})",
                         names.at(static_cast<int>(expr.op) - static_cast<int>(Op::add)), operand(0), operand(1));
  }
}

void CWriter::declarations(const std::string& name, const Signature& signature, const char* layout_fault) {
  constexpr std::array<const char*, 7> roles = {"input", "output", "inout", "scalar", "table", "scratch", "zeroed"};
  line("static const struct kiln_declared {}_declared[] = {{", name);
  for (const Argument& argument : signature.arguments) {
    line("    {{kiln_{}, {}, {},", roles.at(static_cast<int>(argument.kind)), rank_of(argument),
         bit_width(argument.type));
    line("     {{\"argument '{}' {}\",", argument.name,
         argument.kind == Argument::Kind::scalar ? "does not fit its type"
                                                 : "is null, is not aligned to its element, or has impossible strides");
    line("      \"argument '{}' overlaps itself, another argument or the workspace\",", argument.name);
    line("      \"argument '{}' {}\"}}}},", argument.name, layout_fault);
  }
  line("    {{kiln_scalar, 0, 0, {{0}}}}}};\n");
}

void CWriter::shapes(const std::string& name, const Signature& signature, const Schedule& schedule) {
  const auto c = [&](const Expr& expr) { return CWriter::c(expr, signature); };
  line("static int {}_shapes(struct kiln_call* call) {{", name);
  if (const Reduction& reduction = signature.reduction; signature.may_split()) {
    line("  const struct kiln_work work = {{{}, {}, {}, {}, {}}};", c(count_blocks(signature, schedule)),
         schedule.cluster_size(), c(reduction.trips), reduction.trip_cycles, reduction.part_bytes);
    line("  kiln_split(call, &work, {});", schedule.merge_in_cluster ? 1 : schedule.splits);
  }
  line("  call->splits = {};", schedule.splits > 1 ? "1" : signature.may_split() ? "call->split[kiln_parts] > 1" : "0");
  for (int index = 0; index < std::ssize(signature.arguments); ++index) {
    const Argument& argument = signature.arguments[index];
    for (int axis = 0; axis < rank_of(argument); ++axis)
      line("  call->arg[{}][{}] = {};", index, 1 + axis, c(argument.extents[axis]));
  }
  line("  call->empty_grid = 0;{}", signature.grid.empty() ? "" : "\n  int64_t extent = 0;");
  for (const Expr& extent : signature.grid) {
    line("  extent = {};\n  if (extent == KILN_UNDEFINED) return kiln_bad_size;", c(extent));
    line("  if (extent <= 0) call->empty_grid = 1;");
  }
  const std::vector<Expr>& steps = signature.narrow_test;
  for (std::size_t index = 0; index < steps.size(); ++index)
    line("  const int64_t step{} = {};", index, c(steps[index]));
  line("  call->wide = {};", steps.empty() ? "0" : fmt::format("step{} != 1", steps.size() - 1));
  line("  return 0;\n}}\n");
}

// As words, which compile faster than bytes and are aligned. At least one zero ends it.
std::string CWriter::image(std::string bytes) {
  if (bytes.empty()) return "NULL";
  bytes.resize(bytes.size() / 8 * 8 + 8);
  const auto [entry, is_new] = images_.try_emplace(bytes, fmt::format("kiln_image_{}", images_.size()));
  if (!is_new) return entry->second;
  text += fmt::format("static const uint64_t {}[] = {{", entry->second);
  for (std::size_t at = 0; at < bytes.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, 8);
    fmt::format_to(std::back_inserter(text), "{}{:#x},", at % 48 == 0 ? "\n" : "", word);
  }
  line("\n}};\n");
  return entry->second;
}

void CWriter::tensor_map(const std::string& name, const TensorMap& map, const Signature& signature) {
  const auto list = [&](const std::vector<Expr>& exprs) {
    std::string text;
    for (const Expr& expr : exprs) text += fmt::format("\n        (uint64_t)({}),", c(expr, signature));
    return text.empty() ? "0" : text;
  };
  line("  struct kiln_map {};\n  {{", name);
  line("    uint64_t extents[5] = {{{}}};\n    uint64_t strides[5] = {{{}}};", list(map.extents), list(map.strides));
  line("    uint32_t box[5] = {{{}}};", fmt::join(map.box, ", "));
  if (map.edge >= 0) line("    box[{0}] = kiln_edge_of(extents[{0}], box[{0}]);", map.edge);
  line("    KILN_TRY(kiln_encode(call, &{}, call->arg[{}][0], {}, {}, extents, strides, box, {}, {}));\n  }}", name,
       map.argument, cuda::map_type_code(map.element_bytes, map.added), map.box.size(),
       cuda::map_swizzle_code(map.swizzle_bytes), cuda::map_promotion_code(map.is_stored));
}

std::string CWriter::parameter(const std::string& name, const Parameter& parameter, const Program& program) {
  switch (parameter.kind) {
    case Parameter::Kind::int32:
    case Parameter::Kind::int64:
      line("  int64_t {} = {};", name, c(parameter.value, program.signature));
      line("  if ({} {}) return kiln_too_large;", name,
           parameter.kind == Parameter::Kind::int32 ? "!= (int32_t)" + name : "== KILN_UNDEFINED");
      return "&" + name;
    case Parameter::Kind::tensor_map:
      tensor_map(name, program.tensor_maps.at(parameter.index), program.signature);
      return "&" + name;
    case Parameter::Kind::last_words:
      line("  uint64_t {0} = 0;\n  KILN_TRY(kiln_find_last_words(call, &{0}));", name);
      return "&" + name;
    case Parameter::Kind::table: {
      const std::size_t bytes = table_bytes(program.signature.arguments.at(parameter.index));
      line("  uint64_t {}[{}] = {{0}};", name, (bytes + 15) / 16 * 2);
      line("  memcpy({}, (const void*)(intptr_t)call->arg[{}][0], {});", name, parameter.index, bytes);
      return name;
    }
    default: return fmt::format("call->arg[{}]", parameter.index);
  }
}

std::string CWriter::variant(const std::string& name, const Embedded& embedded) {
  const Program& program = embedded.program;
  const std::string cubin = image(embedded.cubin), ptx = image(embedded.ptx);
  line("static int {}_run(struct kiln_call* call) {{", name);
  std::vector<std::string> pointers;
  pointers.reserve(program.parameters.size());
  for (const Parameter& each : program.parameters)
    pointers.push_back(parameter(fmt::format("p{}", pointers.size()), each, program));
  if (!pointers.empty()) line("  void* parameters[] = {{{}}};", fmt::join(pointers, ", "));
  line("  return kiln_start(call, {}, {});\n}}\n", c(program.blocks, program.signature),
       pointers.empty() ? "NULL" : "parameters");

  std::string facts;
  for (const TensorFacts& each : program.variant.tensors)
    facts += fmt::format("{{{}, {}, {:d}, {:d}}}, ", each.unit_axis, each.alignment, each.whole_rows, each.long_axis);
  line("static const struct kiln_facts {}_facts[] = {{{}{{0, 0, 0, 0}}}};", name, facts);
  line("static struct kiln_loaded* {}_loaded;\n", name);
  const cuda::ArchName arch(program.arch);
  return fmt::format(
      "{{{1}, {2}, {3}, {4}, \"{5}\", {6}, {7}, {8}, {9:d}, {10:d}, {11:d}, {12:d},\n"
      "     {0}_facts, {0}_run, &{0}_loaded}}",
      name, arch.version, arch.suffix == 0 ? "0" : fmt::format("'{}'", arch.suffix), cubin, ptx, program.entry,
      program.threads, program.cluster, program.shared_bytes, program.persistent, program.dependent_launch,
      program.variant.wide, program.variant.split);
}

void CWriter::kernel(const std::string& name, const EmbeddedKernel& embedded) {
  const Signature& signature = embedded.variants.at(0).program.signature;
  declarations(name, signature, "has strides for which the library holds no variant");
  shapes(name, signature, embedded.schedule);
  std::vector<std::string> variants;
  variants.reserve(embedded.variants.size());
  for (const Embedded& each : embedded.variants)
    variants.push_back(variant(fmt::format("{}_{}", name, variants.size()), each));
  line("static const struct kiln_variant {}_variants[] = {{\n    {}}};", name, fmt::join(variants, ",\n    "));
  line("static const struct kiln_kernel {0} = {{{1}, {2}, {3}, {0}_declared, {0}_variants, {0}_shapes}};\n", name,
       signature.dims.size(), signature.arguments.size(), variants.size());
}

void CWriter::operands(const std::string& name, const Signature& signature) {
  declarations(name, signature, "is not aligned to 16 bytes");
  shapes(name, signature, {});
  line("static const struct kiln_kernel {0} = {{{1}, {2}, 0, {0}_declared, NULL, {0}_shapes}};\n", name,
       signature.dims.size(), signature.arguments.size());
}

}  // namespace kiln::runtime::aot

// Writes an ahead-of-time library's C file: the shared rules, a fixed launcher, and what is the kernel's own.
#include "runtime/aot/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <utility>

#include "runtime/aot/interface.h"
#include "runtime/aot/texts.h"
#include "runtime/cuda/gpu_kernel.h"

namespace kiln::runtime::aot {
namespace {

using Op = Expr::Op;

std::string c_expression(const Expr& expr, const Signature& signature) {
  constexpr std::array<const char*, 18> names = {"add",      "sub",     "mul",  "div",        "rem",   "floor_div",
                                                 "ceil_div", "min",     "max",  "shl",        "shr",   "bit_and",
                                                 "bit_or",   "bit_xor", "less", "less_equal", "equal", "not_equal"};
  const auto operand = [&](int index) { return c_expression(expr.operands.at(index), signature); };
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

class Writer {
 public:
  Writer(const std::string& name, const std::vector<Embedded>& variants, const Schedule& schedule)
      : name_(name), variants_(variants), schedule_(schedule), signature_(variants.at(0).program.signature) {}

  std::string write() {
    opening();
    declarations();
    shapes();
    for (std::size_t index = 0; index < variants_.size(); ++index) {
      image(fmt::format("kiln_cubin_{}", index), variants_[index].cubin);
      image(fmt::format("kiln_ptx_{}", index), variants_[index].ptx);
      run_function(index, variants_[index].program);
    }
    variant_table();
    entries();
    return std::move(text_);
  }

 private:
  template <class... Parts>
  void line(fmt::format_string<Parts...> form, Parts&&... parts) {
    fmt::format_to(std::back_inserter(text_), form, std::forward<Parts>(parts)...);
    text_ += '\n';
  }
  std::string c(const Expr& expr) const { return c_expression(expr, signature_); }
  int argument_count() const { return static_cast<int>(signature_.arguments.size()); }

  void opening() {
    std::string zeros;
    for (const char letter : cuda::zeros_ptx) zeros += letter == '\n' ? "\\n" : std::string(1, letter);
    line("/* Written by Kiln. {}.h documents it. */", name_);
    line("#include \"{}.h\"\n\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n", name_);
    line("#pragma GCC diagnostic ignored \"-Wunused-function\"\n");
    line("#define KILN_DIMS {}\n#define KILN_ARGUMENTS {}", signature_.dims.size(), argument_count());
    line("#define KILN_VARIANTS {}", variants_.size());
    line("#define KILN_HAS_LAST_WORDS {:d}", std::ranges::any_of(variants_, [](const Embedded& each) {
           return std::ranges::count(each.program.parameters, Parameter::Kind::last_words, &Parameter::kind) > 0;
         }));
    line("#define KILN_ZEROS_PTX \"{}\"\n", zeros);
    line("{}\n{}", rules_text, launcher_text);
  }

  void declarations() {
    constexpr std::array<const char*, 7> roles = {"input", "output", "inout", "scalar", "table", "scratch", "zeroed"};
    line("static const struct kiln_declared* kiln_declared_at(int index) {{");
    line("  static const struct kiln_declared all[] = {{");
    for (const Argument& argument : signature_.arguments) {
      line("      {{kiln_{}, {}, {},", roles.at(static_cast<int>(argument.kind)), rank_of(argument),
           bit_width(argument.type));
      line("       {{\"argument '{}' {}\",", argument.name,
           argument.kind == Argument::Kind::scalar
               ? "does not fit its type"
               : "is null, is not aligned to its element, or has impossible strides");
      line("        \"argument '{}' overlaps itself, another argument or the workspace\",", argument.name);
      line("        \"argument '{}' has strides for which the library holds no variant\"}}}},", argument.name);
    }
    if (argument_count() == 0) line("      {{kiln_scalar, 0, 0, {{0}}}},");
    line("  }};\n  return &all[index];\n}}\n");
  }

  void shapes() {
    line("static int kiln_find_shapes(struct kiln_call* call) {{\n  int64_t extent = 0;");
    if (const Reduction& reduction = signature_.reduction; signature_.may_split()) {
      line("  const struct kiln_work work = {{{}, {}, {}, {}, {}}};", c(count_blocks(signature_, schedule_)),
           schedule_.cluster_size(), c(reduction.trips), reduction.trip_cycles, reduction.part_bytes);
      line("  kiln_plan_split(&work, call->sm_count, {}, call->split);", schedule_.splits);
    }
    line("  call->splits = {};", schedule_.splits > 1     ? "1"
                                 : signature_.may_split() ? "call->split[kiln_parts] > 1"
                                                          : "0");
    for (int index = 0; index < argument_count(); ++index) {
      const Argument& argument = signature_.arguments[index];
      for (int axis = 0; axis < rank_of(argument); ++axis)
        line("  call->arg[{}][{}] = {};", index, 1 + axis, c(argument.extents[axis]));
    }
    line("  call->empty_grid = 0;");
    for (const Expr& extent : signature_.grid) {
      line("  extent = {};\n  if (extent == KILN_UNDEFINED) return kiln_bad_size;", c(extent));
      line("  if (extent <= 0) call->empty_grid = 1;");
    }
    const std::vector<Expr>& steps = signature_.narrow_test;
    for (std::size_t index = 0; index < steps.size(); ++index)
      line("  const int64_t step{} = {};", index, c(steps[index]));
    line("  call->wide = {};", steps.empty() ? "0" : fmt::format("step{} != 1", steps.size() - 1));
    line("  return 0;\n}}\n");
  }

  // As words, which compile faster than bytes and are aligned. At least one zero ends it.
  void image(const std::string& name, std::string bytes) {
    if (bytes.empty()) return;
    bytes.resize(bytes.size() / 8 * 8 + 8);
    text_ += fmt::format("static const uint64_t {}[] = {{", name);
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, 8);
      fmt::format_to(std::back_inserter(text_), "{}{:#x},", at % 48 == 0 ? "\n" : "", word);
    }
    line("\n}};\n");
  }

  void tensor_map(const std::string& name, const TensorMap& map) {
    const auto list = [&](const std::vector<Expr>& exprs) {
      std::string text;
      for (const Expr& expr : exprs) text += fmt::format("\n        (uint64_t)({}),", c(expr));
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

  // Writes what computes a parameter, and gives the expression for its address.
  std::string parameter(const std::string& name, const Parameter& parameter, const Program& program) {
    switch (parameter.kind) {
      case Parameter::Kind::int32:
      case Parameter::Kind::int64:
        line("  int64_t {} = {};", name, c(parameter.value));
        line("  if ({} {}) return kiln_too_large;", name,
             parameter.kind == Parameter::Kind::int32 ? "!= (int32_t)" + name : "== KILN_UNDEFINED");
        return "&" + name;
      case Parameter::Kind::tensor_map: tensor_map(name, program.tensor_maps.at(parameter.index)); return "&" + name;
      case Parameter::Kind::last_words:
        line("  uint64_t {0} = 0;\n  KILN_TRY(kiln_find_last_words(call, &{0}));", name);
        return "&" + name;
      case Parameter::Kind::table: {
        const std::size_t bytes = table_bytes(signature_.arguments.at(parameter.index));
        line("  uint64_t {}[{}] = {{0}};", name, (bytes + 15) / 16 * 2);
        line("  memcpy({}, (const void*)(intptr_t)call->arg[{}][0], {});", name, parameter.index, bytes);
        return name;
      }
      default: return fmt::format("call->arg[{}]", parameter.index);
    }
  }

  void run_function(std::size_t index, const Program& program) {
    line("static int kiln_run_{}(struct kiln_call* call) {{", index);
    std::vector<std::string> pointers;
    pointers.reserve(program.parameters.size());
    for (const Parameter& each : program.parameters)
      pointers.push_back(parameter(fmt::format("p{}", pointers.size()), each, program));
    if (!pointers.empty()) line("  void* parameters[] = {{{}}};", fmt::join(pointers, ", "));
    line("  return kiln_start(call, {}, {});\n}}\n", c(program.blocks), pointers.empty() ? "NULL" : "parameters");
  }

  void variant_table() {
    line("static const struct kiln_variant* kiln_variant_at(int index) {{");
    line("  static const struct kiln_variant all[] = {{");
    for (std::size_t index = 0; index < variants_.size(); ++index) {
      const auto& [program, cubin, ptx] = variants_[index];
      const cuda::ArchName arch(program.arch);
      std::string facts;
      for (const TensorFacts& each : program.variant.tensors) {
        facts +=
            fmt::format("{{{}, {}, {:d}, {:d}}}, ", each.unit_axis, each.alignment, each.whole_rows, each.long_axis);
      }
      line("      {{{}, {}, {}, {}, \"{}\", {}, {}, {}, {:d}, {:d}, {:d}, {:d},", arch.version,
           arch.suffix == 0 ? "0" : fmt::format("'{}'", arch.suffix),
           cubin.empty() ? "NULL" : fmt::format("kiln_cubin_{}", index),
           ptx.empty() ? "NULL" : fmt::format("kiln_ptx_{}", index), program.entry, program.threads, program.cluster,
           program.shared_bytes, program.persistent, program.dependent_launch, program.variant.wide,
           program.variant.split);
      line("       {{{}{{0, 0, 0, 0}}}}, kiln_run_{}}},", facts, index);
    }
    line("  }};\n  return &all[index];\n}}\n");
  }

  void take_scalar(int index, DType type) {
    if (type == f32 || type == f64)
      return line("  call.arg[{0}][0] = 0;\n  memcpy(call.arg[{0}], &arg{0}, sizeof arg{0});", index);
    if (bit_width(type) == 4)
      line("  if ((uint8_t)(arg{0} + {1}) > 15) return kiln_fault({0}, kiln_bad_value);", index, type == i4 ? 8 : 0);
    line("  call.arg[{0}][0] = (int64_t)(arg{0}{1});", index, type == boolean ? " != 0" : "");
  }

  void measure(bool all_scalars) {
    line("  struct kiln_call call;");
    for (std::size_t index = 0; index < signature_.dims.size(); ++index) {
      const std::string above = signature_.dims[index].type == i64 ? "" : fmt::format(" || dim{} > INT32_MAX", index);
      line("  if (dim{0} < 0{1}) return kiln_bad_size;\n  call.dim[{0}] = dim{0};", index, above);
    }
    for (int index = 0; index < argument_count(); ++index) {
      const Argument& argument = signature_.arguments[index];
      if (all_scalars ? argument.kind == Argument::Kind::scalar : shapes_workspace(argument))
        take_scalar(index, argument.type);
    }
    line("  KILN_TRY(kiln_measure(&call));");
  }

  void entries() {
    const Prototypes heads = prototypes(name_, signature_, false);
    line("{} {{", heads.launch);
    measure(true);
    for (int index = 0; index < argument_count(); ++index) {
      const Argument& argument = signature_.arguments[index];
      if (argument.kind == Argument::Kind::scalar || is_workspace(argument)) continue;
      line("  KILN_TRY(kiln_take_tensor(&call, {0}, arg{0}, {1}));", index,
           is_tensor(argument) ? fmt::format("strides{}", index) : "NULL");
    }
    line("  return kiln_run(&call, workspace, workspace_bytes, stream);\n}}\n");
    line("{} {{", heads.workspace_bytes);
    measure(false);
    line("  if (bytes != NULL) *bytes = (size_t)call.workspace_bytes;\n  return 0;\n}}\n");
    line("{} {{ return kiln_text_of(status); }}", heads.error_text);
  }

  const std::string& name_;
  const std::vector<Embedded>& variants_;
  const Schedule& schedule_;
  const Signature& signature_;
  std::string text_;
};

}  // namespace

std::string source_text(const std::string& name, const std::vector<Embedded>& variants, const Schedule& schedule) {
  return Writer(name, variants, schedule).write();
}

}  // namespace kiln::runtime::aot

// Writes an ahead-of-time library's C file: the launcher, the kernels, and the functions that it offers.
#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "runtime/aot/c_writer.h"
#include "runtime/aot/interface.h"
#include "runtime/aot/texts.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/support/digest.h"

namespace kiln::runtime::aot {
namespace {

constexpr const char* opening_text = R"(#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-function"
)";

std::string definitions() {
  const std::string zeros = std::regex_replace(std::string(cuda::zeros_ptx), std::regex("\n"), "\\n");
  return fmt::format("#include <stdio.h>\n#include <stdlib.h>\n\n#define KILN_ZEROS_PTX \"{}\"\n\n{}", zeros,
                     launcher_text);
}

// Tells this release's launcher from any that differs.
std::string launcher_version() { return sha256(shared_text + definitions()).substr(0, 8); }

class Writer : CWriter {
 public:
  explicit Writer(const Library& library) : library_(library) {}

  std::string write() {
    line("/* Written by Kiln. {0}.h documents it. */\n#include \"{0}.h\"\n", library_.name);
    if (library_.shares_launcher) {
      line("#include \"kiln_launcher.h\"\n\n#if KILN_LAUNCHER != 0x{}", launcher_version());
      line("#error \"kiln_launcher.h is from another release of Kiln; emit it again\"\n#endif\n");
    } else {
      line("{}\n#define KILN_API static\n\n{}\n{}", opening_text, shared_text, definitions());
    }
    for (std::size_t index = 0; index < library_.kernels.size(); ++index) {
      kernel(kernel_name(index), library_.kernels[index]);
      const Signature& signature = library_.kernels[index].variants.at(0).program.signature;
      most_dims_ = std::max(most_dims_, signature.dims.size());
      most_arguments_ = std::max(most_arguments_, signature.arguments.size());
    }
    for (std::size_t index = 0; index < library_.exports.size(); ++index) {
      prefix_ = fmt::format("kiln_export_{}", index);
      entries(library_.exports[index]);
    }
    return std::move(text);
  }

 private:
  static std::string kernel_name(std::size_t index) { return fmt::format("kiln_kernel_{}", index); }

  // An array of C cannot be empty, so each ends in one more zero.
  template <class Range>
  void array(const char* type, const std::string& name, const Range& items, const char* suffix = "") {
    text += fmt::format("static {} {}[] = {{", type, name);
    for (int count = 0; const auto& item : items)
      fmt::format_to(std::back_inserter(text), "{}{}{},", count++ % 12 == 0 ? "\n" : " ", item, suffix);
    line(" 0}};");
  }

  void tables(const Export& exported) {
    operands(prefix_, exported.signature);
    std::vector<std::string> all;
    for (const Table& table : exported.tables) {
      const std::string name = fmt::format("{}_{}", prefix_, all.size());
      std::vector<std::string> kernels;
      std::ranges::transform(table.kernels, std::back_inserter(kernels), [](int at) { return "&" + kernel_name(at); });
      array("const int64_t", name + "_periods", table.periods);
      array("const int64_t", name + "_rows", table.rows);
      array("const uint32_t", name + "_numbers", table.numbers);
      array("const uint64_t", name + "_factors", table.factors, "u");
      array("const struct kiln_kernel* const", name + "_kernels", kernels);
      all.push_back(fmt::format("{{{1}, {0}_periods, {0}_rows, {0}_numbers, {0}_factors, {0}_kernels}}", name,
                                table.rows.size() / (2 * exported.signature.dims.size() + 1)));
    }
    line("static const struct kiln_table {}_tables[] = {{{}}};\n", prefix_, fmt::join(all, ",\n    "));
  }

  void choices(const Export& exported) {
    std::vector<std::string> all;
    for (const Choice& choice : exported.choices) {
      const std::string name = fmt::format("{}_sizes_{}", prefix_, all.size());
      array("const int64_t", name, choice.sizes);
      all.push_back(fmt::format("{{&{}, {}}}", kernel_name(choice.kernel), name));
    }
    line("static const struct kiln_choice {}_choices[] = {{{}}};\n", prefix_, fmt::join(all, ",\n    "));
  }

  void take_scalar(int index, DType type) {
    if (type == f32 || type == f64)
      return line("  arg[{0}][0] = 0;\n  memcpy(arg[{0}], &arg{0}, sizeof arg{0});", index);
    if (bit_width(type) == 4) {
      line("  if ((uint8_t)(arg{0} + {1}) > 15) return kiln_first_fault + kiln_faults * {0} + kiln_bad_value;", index,
           type == i4 ? 8 : 0);
    }
    line("  arg[{0}][0] = (int64_t)(arg{0}{1});", index, type == boolean ? " != 0" : "");
  }

  void declare_call(const Export& exported) {
    const Signature& signature = exported.signature;
    if (!exported.is_operator()) {
      line("  int64_t dim[{}];\n  kiln_slots arg[{}];", most_dims_ + 1, most_arguments_ + 1);
      line("  struct kiln_call own, *call = &own;\n  memset(&own, 0, sizeof own);");
    } else {
      line("  int64_t dim[{}], inner_dim[{}], temporaries[{}];", signature.dims.size() + 1, most_dims_ + 1,
           std::ranges::max(exported.tables, {}, &Table::most_temporaries).most_temporaries + 1);
      line("  kiln_slots arg[{}], inner_arg[{}];", signature.arguments.size(), most_arguments_ + 1);
      line("  struct kiln_operation own;\n  struct kiln_call* call = &own.outer;\n  memset(&own, 0, sizeof own);");
      line("  own.inner.dim = inner_dim;\n  own.inner.arg = inner_arg;\n  own.temporaries = temporaries;");
      line("  own.tables = {}_tables;\n  own.table_count = {};", prefix_, exported.tables.size());
    }
    line("  call->kernel = &{};\n  call->dim = dim;\n  call->arg = arg;", first_kernel(exported));
  }

  void choose(const Export& exported) {
    std::string extents, scalars;
    for (int index = 0; const Argument& argument : exported.signature.arguments) {
      for (int axis = 0; !is_workspace(argument) && axis < rank_of(argument); ++axis)
        extents += fmt::format("arg[{}][{}], ", index, 1 + axis);
      if (shapes_workspace(argument)) scalars += fmt::format("arg[{}][0], ", index);
      ++index;
    }
    line("  const int64_t sizes[] = {{{}{}0}};", extents, scalars);
    line("  KILN_TRY(kiln_choose(call, {}_choices, {}, sizes, {}));", prefix_, exported.choices.size(),
         exported.choices[0].sizes.size());
  }

  void measure(const Export& exported, bool all_scalars) {
    const Signature& signature = exported.signature;
    declare_call(exported);
    for (std::size_t index = 0; index < signature.dims.size(); ++index) {
      const std::string above = signature.dims[index].type == i64 ? "" : fmt::format(" || dim{} > INT32_MAX", index);
      line("  if (dim{0} < 0{1}) return kiln_bad_size;\n  dim[{0}] = dim{0};", index, above);
    }
    for (int index = 0; const Argument& argument : signature.arguments) {
      if (all_scalars ? argument.kind == Argument::Kind::scalar : shapes_workspace(argument))
        take_scalar(index, argument.type);
      ++index;
    }
    line("  KILN_TRY({});", exported.is_operator() ? "kiln_measure_operation(&own)" : "kiln_measure(call)");
    if (exported.choices.size() > 1) choose(exported);
  }

  void take_tensors(const Export& exported) {
    for (std::size_t index = 0; index < exported.signature.arguments.size(); ++index) {
      const Argument& argument = exported.signature.arguments[index];
      if (argument.kind == Argument::Kind::scalar || is_workspace(argument)) continue;
      if (exported.is_operator()) {
        std::string strides;
        for (const Expr& stride : exported.strides[index]) strides += c(stride, exported.signature) + ", ";
        line("  const int64_t strides{}[] = {{{}0}};", index, strides);
      }
      line("  KILN_TRY(kiln_take_tensor(call, {0}, arg{0}, {1}));", index,
           is_tensor(argument) ? fmt::format("strides{}", index) : "NULL");
    }
  }

  std::string first_kernel(const Export& exported) const {
    return exported.is_operator() ? prefix_ : kernel_name(exported.choices.at(0).kernel);
  }

  void entries(const Export& exported) {
    if (exported.is_operator()) tables(exported);
    if (exported.choices.size() > 1) choices(exported);
    const Prototypes heads = prototypes(exported, false);
    line("{} {{", heads.launch);
    measure(exported, true);
    take_tensors(exported);
    line("  return kiln_run{}(&own, workspace, workspace_bytes, stream);\n}}\n",
         exported.is_operator() ? "_operation" : "");
    line("{} {{", heads.workspace_bytes);
    measure(exported, false);
    line("  if (bytes != NULL) *bytes = (size_t)call->workspace_bytes;\n  return 0;\n}}\n");
    line("{} {{ return kiln_text_of(&{}, status); }}\n", heads.error_text, first_kernel(exported));
  }

  const Library& library_;
  std::string prefix_;  // of the names of the export that is being written
  std::size_t most_dims_ = 0, most_arguments_ = 0;
};

}  // namespace

std::string source_text(const Library& library) { return Writer(library).write(); }

std::string launcher_header_text() {
  const std::string shared = shared_text, version = launcher_version();
  const std::regex function(R"(\nKILN_API [^(]*(kiln_\w+)\()");
  std::string names;
  for (auto at = std::sregex_iterator(shared.begin(), shared.end(), function); at != std::sregex_iterator(); ++at)
    names += fmt::format("#define {0} {0}_{1}\n", at->str(1), version);
  return fmt::format(R"(/* Written by Kiln: the launcher that its libraries share. Build kiln_launcher.c with them. */
#ifndef KILN_LAUNCHER
#define KILN_LAUNCHER 0x{}

{}
#ifndef KILN_LINKAGE
#define KILN_LINKAGE
#endif
#ifdef __cplusplus
#define KILN_API extern "C" __attribute__((visibility("hidden"))) KILN_LINKAGE
#else
#define KILN_API __attribute__((visibility("hidden"))) KILN_LINKAGE
#endif

{}
{}
#endif
)",
                     version, opening_text, names, shared);
}

std::string launcher_source_text() {
  return "/* Written by Kiln. The linker keeps one of several copies. */\n#define KILN_LINKAGE __attribute__((weak))\n"
         "#include \"kiln_launcher.h\"\n\n" +
         definitions();
}

}  // namespace kiln::runtime::aot

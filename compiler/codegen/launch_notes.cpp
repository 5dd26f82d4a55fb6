#include "compiler/codegen/launch_notes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/MapVector.h>

#include <algorithm>
#include <map>

#include "runtime/launch/rules.h"
#include "runtime/launch/tape.h"

namespace kiln::compiler {
namespace {

using runtime::Parameter;
using runtime::Program;
// The names that have each description, in the order of their first.
using Groups = llvm::MapVector<std::string, std::vector<std::string>, std::map<std::string, unsigned>>;

std::string grid_note(const Program& program) {
  return fmt::format("Launch {} blocks{} of {} threads{}, with {} bytes of dynamic shared memory{}.",
                     expr_text(program.blocks, program.signature), program.persistent ? ", or all that fit," : "",
                     program.threads, program.cluster > 1 ? fmt::format(" in clusters of {}", program.cluster) : "",
                     program.shared_bytes, program.dependent_launch ? " and best as a dependent launch" : "");
}

std::string demands_on(const runtime::Argument& argument, const runtime::TensorFacts& facts) {
  if (is_workspace(argument))
    return argument.kind == runtime::Argument::Kind::workspace ? "dense scratch" : "dense scratch that holds zeros";
  return fmt::format("{}{}aligned to {} bytes",
                     facts.unit_axis >= 0 ? fmt::format("stride 1 along axis {}, ", facts.unit_axis) : "",
                     facts.whole_rows ? "rows sized and " : "", facts.alignment);
}

std::string map_note(const runtime::TensorMap& map, const runtime::Signature& signature) {
  const auto texts = [&](const std::vector<runtime::Expr>& exprs) {
    std::vector<std::string> all;
    std::ranges::transform(exprs, std::back_inserter(all),
                           [&](const auto& expr) { return expr_text(expr, signature); });
    return fmt::format("({})", fmt::join(all, ", "));
  };
  return fmt::format("{} as {}, extents {}, strides {}, box ({}), swizzle {}", signature.arguments[map.argument].name,
                     map.added != u8 ? std::string(dtype_name(map.added)) : fmt::format("u{}", 8 * map.element_bytes),
                     texts(map.extents), texts(map.strides), fmt::join(map.box, ", "),
                     map.swizzle_bytes > 16 ? std::to_string(map.swizzle_bytes) : "none");
}

}  // namespace

std::vector<std::string> launch_notes(const Program& program, const std::vector<std::string>& names) {
  const runtime::Signature& signature = program.signature;
  Groups tensors, maps;
  for (std::size_t index = 0; index < signature.arguments.size(); ++index) {
    const runtime::Argument& argument = signature.arguments[index];
    const auto is_used = [&](const Parameter& one) {
      return one.kind == Parameter::Kind::pointer && std::cmp_equal(one.index, index);
    };
    if (!is_tensor(argument) || (is_workspace(argument) && std::ranges::none_of(program.parameters, is_used))) continue;
    tensors[demands_on(argument, program.variant.tensors[index])].push_back(argument.name + " " +
                                                                            type_text(argument, signature));
  }
  std::vector<std::string> notes = {
      fmt::format("{} for {}, printed by Kiln. {}", signature.name, program.arch, grid_note(program))};
  for (const auto& [demands, group] : tensors) notes.push_back(fmt::format("{}: {}.", fmt::join(group, ", "), demands));

  bool has_edges = false;
  for (std::size_t place = 0; place < names.size(); ++place) {
    const Parameter& parameter = program.parameters[place];
    if (parameter.kind == Parameter::Kind::last_words)
      notes.push_back(names[place] + ": null, or 4096 bytes of mapped host memory for the reason if the kernel stops.");
    if (parameter.value.op == runtime::Expr::Op::split && parameter.value.value == runtime::kiln_whole) {
      notes.emplace_back(
          "Of the author's blocks, the first whole_blocks run as written, in whole clusters. Each of the other "
          "split_blocks runs in `splits` parts, which are equal if long_part is 0.");
    }
    if (parameter.kind != Parameter::Kind::tensor_map) continue;
    const runtime::TensorMap& map = program.tensor_maps[parameter.index];
    maps[map_note(map, signature)].push_back(names[place] + (map.edge >= 0 ? fmt::format("[{}]", map.edge) : ""));
    has_edges |= map.edge >= 0;
  }
  if (!maps.empty()) {
    notes.push_back(fmt::format("Tensor maps have their innermost axis first, and strides in bytes.{}",
                                has_edges ? " With [i], side i is extent % side, or 1 for 0." : ""));
  }
  for (const auto& [description, group] : maps)
    notes.push_back(fmt::format("  {}: {}", fmt::join(group, ", "), description));
  return notes;
}

}  // namespace kiln::compiler

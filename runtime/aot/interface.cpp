// Writes an ahead-of-time library's header.
#include "runtime/aot/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "runtime/launch/tape.h"

namespace kiln::runtime::aot {
namespace {

using Kind = Argument::Kind;

// The keywords of C and C++, and the macros of their libraries that `looks_like_macro` lets pass.
constexpr std::string_view taken =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl complex concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum errno explicit export extern false float for friend goto if inline int linux long mutable"
    " namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast"
    " requires restrict return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof union unix unsigned using virtual void volatile while"
    " xor xor_eq I L_ctermid L_cuserid L_tmpnam P_tmpdir imaginary math_errhandling noreturn stderr stdin stdout"
    " typeof_unqual bytes stream workspace workspace_bytes ";

// A caller may have defined any such name before including the header.
bool looks_like_macro(std::string_view name) {
  const std::string_view start = name.substr(0, 3);
  const bool shouts = name.size() >= 3 && std::ranges::none_of(start, [](char letter) { return letter >= 'a'; });
  return !name.ends_with('_') && !name.ends_with("_strides") && (shouts || name.starts_with("cuda"));
}

// The C name of each dim, argument and array of strides.
struct Names {
  std::vector<std::string> dims, arguments, strides;

  Names(const Signature& signature, bool authors) {
    std::set<std::string> used;
    const auto add = [&](std::vector<std::string>& list, std::string name, const char* plain) {
      if (name.starts_with('_')) name = plain + name;
      if (looks_like_macro(name)) name += "_";
      while (taken.find(" " + name + " ") != std::string_view::npos || name.ends_with("_t") ||
             !used.insert(name).second)
        name += "_";
      list.push_back(authors ? name : plain + std::to_string(list.size()));
    };
    for (const Dim& dim : signature.dims) add(dims, dim.name, "dim");
    for (const Argument& argument : signature.arguments) add(arguments, argument.name, "arg");
    for (const Argument& argument : signature.arguments) add(strides, argument.name + "_strides", "strides");
  }
};

std::string scalar_type(DType type) {
  if (type == f64) return "double";
  if (type == f32) return "float";
  if (type == boolean) return "int";
  return fmt::format("{}int{}_t", is_signed_integer(type) ? "" : "u", bit_width(type) < 8 ? 8 : bit_width(type));
}

std::string declaration(const Argument& argument, const std::string& name, const std::string& strides) {
  switch (argument.kind) {
    case Kind::scalar: return fmt::format("{} {}", scalar_type(argument.type), name);
    case Kind::table: return "const void* " + name;
    default:
      return fmt::format("{}void* {}{}", is_written(argument) ? "" : "const ", name,
                         strides.empty() ? "" : ", const int64_t* " + strides);
  }
}

std::string description(const Argument& argument, const Signature& signature) {
  const std::string type = type_text(argument, signature);
  switch (argument.kind) {
    case Kind::input: return type + " on the GPU, read";
    case Kind::output: return type + " on the GPU, written";
    case Kind::inout: return type + " on the GPU, read and written";
    case Kind::table: return type + " on the host, row-major, copied during the call";
    default: return is_float(argument.type) && bit_width(argument.type) < 32 ? type + ", as its bits" : type;
  }
}

constexpr std::string_view header_form =
    R"(/* Compiled by Kiln. Build {sources} as C or C++, and link with the CUDA driver (-lcuda). */
#ifndef KILN_LIBRARY_{name}_H
#define KILN_LIBRARY_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

struct CUstream_st;

{exports}#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view export_form =
    R"(/* Queues the {what} on `stream` (a cudaStream_t or CUstream) in the current CUDA context, or in the first
 * GPU's primary context if there is none. Only a call that loads code may wait. CUDA graphs capture it, and threads may
 * call it at once.
 *
{arguments} *
{contents} * `workspace` is aligned to 256 bytes, or NULL to take any that is needed from the stream-ordered allocator.
 *
 * Returns 0 on success, a positive status for wrong arguments, or a CUresult of the driver negated. */
{launch};

/* Sets `*bytes` to the size of the workspace for these sizes on the current GPU. Returns a status. */
{workspace_bytes};

/* A sentence for any status, which names the argument at fault. It is never freed. */
{error_text};

)";

// It may hold the user's text, which must not end the comment or its line.
std::string comment_line(std::string sentence) {
  std::ranges::replace_if(
      sentence, [](char letter) { return letter < ' ' || letter > '~' || std::string_view("*?\\").find(letter) < 3; },
      '_');
  return " * " + sentence + "\n";
}

std::string export_text(const Export& exported) {
  const Signature& signature = exported.signature;
  const Names names(signature, true);
  std::string contents, arguments;
  for (const std::string& sentence : exported.contents) contents += comment_line(sentence);
  contents +=
      comment_line(exported.is_operator() ? "Strides count elements. Each tensor starts at a multiple of 16 bytes."
                                          : "Strides count elements, one for each axis; NULL means row-major.");
  for (std::size_t index = 0; index < signature.dims.size(); ++index) {
    arguments +=
        fmt::format(" *   {}: a size{}\n", names.dims[index], signature.dims[index].type == i64 ? "" : " below 2^31");
  }
  for (std::size_t index = 0; index < signature.arguments.size(); ++index) {
    const Argument& argument = signature.arguments[index];
    if (is_workspace(argument)) continue;
    std::vector<std::string> strides;
    for (int axis = 0; exported.is_operator() && axis < rank_of(argument); ++axis)
      strides.push_back(expr_text(exported.strides[index][axis], signature));
    arguments += fmt::format(" *   {}: {}{}\n", names.arguments[index], description(argument, signature),
                             strides.empty() ? "" : fmt::format(", with the strides ({})", fmt::join(strides, ", ")));
  }
  const Prototypes heads = prototypes(exported, true);
  return fmt::format(export_form, fmt::arg("what", (exported.is_operator() ? "operator " : "kernel ") + signature.name),
                     fmt::arg("contents", contents), fmt::arg("arguments", arguments), fmt::arg("launch", heads.launch),
                     fmt::arg("workspace_bytes", heads.workspace_bytes), fmt::arg("error_text", heads.error_text));
}

}  // namespace

bool shapes_workspace(const Argument& argument) { return argument.kind == Kind::scalar && !is_float(argument.type); }

Prototypes prototypes(const Export& exported, bool authors_names) {
  const std::string& name = exported.name;
  const Signature& signature = exported.signature;
  const Names names(signature, authors_names);
  std::string dims, scalars, arguments;
  for (const std::string& dim : names.dims) dims += fmt::format("int64_t {}, ", dim);
  for (std::size_t index = 0; index < signature.arguments.size(); ++index) {
    const Argument& argument = signature.arguments[index];
    if (is_workspace(argument)) continue;
    const std::string declared =
        declaration(argument, names.arguments[index], exported.is_operator() ? "" : names.strides[index]);
    arguments += fmt::format("\n    {},", declared);
    if (shapes_workspace(argument)) scalars += declared + ", ";
  }
  const std::string sizes = dims.empty() ? "" : "\n    " + dims.substr(0, dims.size() - 1);
  return {fmt::format("int {}_launch({}{}\n    void* workspace, size_t workspace_bytes, struct CUstream_st* stream)",
                      name, sizes, arguments),
          fmt::format("int {}_workspace_bytes({}{}size_t* bytes)", name, dims, scalars),
          fmt::format("const char* {}_error_text(int status)", name)};
}

std::string header_text(const Library& library) {
  std::string exports;
  for (const Export& exported : library.exports) exports += export_text(exported);
  return fmt::format(header_form, fmt::arg("name", library.name), fmt::arg("exports", exports),
                     fmt::arg("sources", library.name + (library.shares_launcher ? ".c and kiln_launcher.c" : ".c")));
}

}  // namespace kiln::runtime::aot

// Binds names to files and numbers, works out the dims, and makes the arrays.
#include "tools/kilnc/arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/launch/tape.h"
#include "runtime/support/suggest.h"
#include "tools/kilnc/arrays.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/numbers.h"
#include "tools/kilnc/request.h"
#include "tools/kilnc/shapes.h"

namespace kiln::kilnc {
namespace {

using runtime::Argument;
using runtime::Signature;
using Bindings = std::map<std::string, std::string>;
using enum Argument::Kind;

void check_names(const Signature& signature, const Bindings& bindings, Arguments::Outputs outputs) {
  std::vector<std::string> known, missing;
  for (const Argument& argument : signature.arguments) {
    if (is_workspace(argument)) continue;
    known.push_back(argument.name);
    if (!bindings.contains(argument.name) && (argument.kind != output || outputs == Arguments::Outputs::saved)) {
      missing.push_back(argument.name + (argument.kind == scalar ? "=NUMBER" : "=FILE.npy"));
    }
  }
  for (const runtime::Dim& dim : signature.dims) known.push_back(dim.name);
  for (const auto& [name, value] : bindings) {
    if (std::ranges::count(known, name)) continue;
    throw UsageError(
        fmt::format("{} has no argument or dim '{}'\n  help: {}", signature.name, name, suggest(name, known)));
  }
  if (!missing.empty()) throw UsageError(fmt::format("{} also needs {}", signature.name, fmt::join(missing, " ")));
}

void claim_files(const Signature& signature, const Bindings& bindings, Arguments::Outputs outputs) {
  for (const Argument& argument : signature.arguments) {
    if (argument.kind != input && argument.kind != inout && argument.kind != table) continue;
    protect(bindings.at(argument.name), "read as " + argument.name, argument.kind == inout ? argument.name : "");
  }
  for (const Argument& argument : signature.arguments) {
    if (is_written(argument) && outputs == Arguments::Outputs::saved) claim(bindings.at(argument.name), argument.name);
  }
}

Arg parse_scalar(const Argument& argument, const std::string& text) {
  if (argument.type == boolean && (text == "true" || text == "false")) return text == "true";
  if (!is_float(argument.type)) {
    if (const auto integer = parse_number<std::int64_t>(text)) return *integer;
    if (const auto integer = parse_number<std::uint64_t>(text)) return *integer;
  }
  if (const auto real = parse_number<double>(text)) return *real;
  throw UsageError(fmt::format("{} is a scalar of type {}, but '{}' is not a number", argument.name,
                               dtype_name(argument.type), text));
}

NpyArray load(const Argument& argument, const std::string& path) {
  NpyArray array = parse_npy(read_file(path), path);
  check_stored_type(array, path, argument.name, argument.type, argument.where);
  if (array.shape.size() != argument.extents.size()) {
    throw Error(argument.where, fmt::format("{} has rank {}, but {} has shape ({})", argument.name,
                                            argument.extents.size(), path, fmt::join(array.shape, ", ")));
  }
  return array;
}

std::map<int, std::int64_t> given_dims(const Signature& signature, const Bindings& bindings) {
  std::map<int, std::int64_t> dims;
  for (int index = 0; index < std::ssize(signature.dims); ++index) {
    const std::string& name = signature.dims[index].name;
    if (!bindings.contains(name) || std::ranges::count(signature.arguments, name, &Argument::name)) continue;
    dims[index] = parse_number<std::int64_t>(bindings.at(name)).value_or(-1);
    if (dims[index] < 0) throw UsageError(fmt::format("{} is a dim, but '{}' is not a size", name, bindings.at(name)));
  }
  return dims;
}

}  // namespace

Arguments::Arguments(const Signature& signature, const Bindings& bindings, const Device& device, Outputs outputs) {
  check_names(signature, bindings, outputs);
  claim_files(signature, bindings, outputs);

  Clues clues{.dims = given_dims(signature, bindings), .sm_count = device.sm_count()};
  std::map<int, std::string> contents;
  for (int index = 0; index < std::ssize(signature.arguments); ++index) {
    const Argument& argument = signature.arguments[index];
    if (argument.kind == scalar) {
      clues.scalars[index] = parse_scalar(argument, bindings.at(argument.name)).integer();
    } else if (argument.kind != output && !is_workspace(argument)) {
      NpyArray array = load(argument, bindings.at(argument.name));
      clues.file_shapes[index] = array.shape;
      contents[index] = std::move(array.data);
    }
  }
  const std::vector<Sizes> extents = find_extents(signature, clues);

  for (int index = 0; index < std::ssize(signature.arguments); ++index) {
    const Argument& argument = signature.arguments[index];
    const auto file = contents.extract(index);
    if (argument.kind == scalar) {
      list_.push_back(parse_scalar(argument, bindings.at(argument.name)));
    } else if (argument.kind == table) {
      const std::string& bytes = tables_.emplace_back(std::move(file.mapped()));
      list_.emplace_back(TensorView(bytes.data(), argument.type, extents[index], Memory::host));
    } else if (!is_workspace(argument)) {
      const Array& array = arrays_.emplace_back(device.array(argument.type, extents[index]));
      if (file) {
        device.write(array, std::as_bytes(std::span(file.mapped())));
      } else {
        poison(array);
      }
      if (is_written(argument) && outputs == Outputs::saved) results_.emplace_back(bindings.at(argument.name), array);
      list_.emplace_back(array);
      facts_.push_back(OperandFacts::of(argument.name, array));
    }
  }
}

void Arguments::save() const {
  Files files;
  for (const auto& [path, array] : results_) files.emplace_back(path, npy_of(array));
  write_files(files);
}

}  // namespace kiln::kilnc

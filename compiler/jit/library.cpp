// Chooses and compiles the variants of an ahead-of-time library.
#include "compiler/jit/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <optional>
#include <regex>
#include <sstream>
#include <tuple>
#include <utility>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/compilation.h"
#include "compiler/targets/target.h"
#include "runtime/aot/interface.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/launch/variants.h"
#include "runtime/support/parallel.h"

namespace kiln::jit {
namespace {

using runtime::TensorFacts;
using runtime::Variant;
using runtime::cuda::ArchName;

void require_identifier(const std::string& name) {
  const auto fits = [](unsigned char letter) { return letter < 128 && (std::isalnum(letter) != 0 || letter == '_'); };
  if (!name.empty() && std::ranges::all_of(name, fits) && (name[0] < '0' || name[0] > '9')) return;
  throw Error({}, fmt::format("'{}' cannot name a library", name), "use a C identifier");
}

// From the fastest to the one that takes anything.
std::vector<Variant> variant_ladder(const runtime::Signature& signature, const CompileOptions& options,
                                    const Schedule& schedule) {
  std::vector<Variant> ladder = {fixed_variant(signature, options)};
  const auto weaken = [&](auto change) {
    Variant next = ladder.back();
    for (std::size_t index = 0; index < next.tensors.size(); ++index) {
      if (is_tensor(signature.arguments[index])) change(next.tensors[index], signature.arguments[index]);
    }
    if (next != ladder.back()) ladder.push_back(std::move(next));
  };
  weaken([](TensorFacts& facts, const runtime::Argument& argument) {
    facts.whole_rows = facts.whole_rows && is_workspace(argument);
  });
  weaken([](TensorFacts& facts, const runtime::Argument& argument) {
    if (!is_workspace(argument)) facts.alignment = std::max(bit_width(argument.type) / 8, 1);
  });
  weaken([](TensorFacts& facts, const runtime::Argument& argument) {
    if (!is_workspace(argument) && bit_width(argument.type) > 4) facts.unit_axis = -1;
    facts.long_axis = true;
  });
  ladder.back().wide = ladder.back().wide || ladder.size() > 1;
  // Sizes that overflow i32 should not lose the fast variant.
  if (!signature.narrow_test.empty() && !ladder.front().wide)
    ladder.insert(ladder.begin() + 1, {ladder.front().tensors, true, ladder.front().split});
  // Only the fastest has a second form for the calls that are worth splitting.
  if (signature.may_split() && schedule.splits == 0)
    ladder.insert(ladder.begin(), {ladder.front().tensors, ladder.front().wide, true});
  return ladder;
}

using Target = LibraryBuilder::Target;

// The PTX of a target with a suffix runs nowhere that its cubin does not.
bool has_ptx(const Target& target) { return ArchName(target.arch).suffix == 0; }

// The newest first.
std::vector<Target> wanted_targets(std::vector<std::string> archs) {
  if (archs.empty()) throw Error({}, "a library needs at least one target", "name one, such as sm_80");
  for (const std::string& arch : archs) compiler::Target::named(arch);
  std::ranges::sort(archs, {}, [](const std::string& arch) {
    const ArchName name(arch);
    return std::tuple(-name.version, name.suffix == 0, name.suffix);
  });
  archs.erase(std::unique(archs.begin(), archs.end()), archs.end());
  std::vector<Target> targets;
  targets.reserve(archs.size() + 1);
  for (const std::string& arch : archs) targets.push_back({arch});
  if (std::ranges::none_of(targets, has_ptx))
    targets.push_back({fmt::format("sm_{}", ArchName(archs.back()).version), false});
  return targets;
}

std::string describe(const std::vector<Target>& targets) {
  std::vector<std::string> cubins, ptxs;
  for (const Target& target : targets) {
    if (target.cubin) cubins.push_back(target.arch);
    if (has_ptx(target)) ptxs.push_back(target.arch);
  }
  return fmt::format("It holds machine code for {}, and PTX of {} for later GPUs.", fmt::join(cubins, ", "),
                     fmt::join(ptxs, ", "));
}

// Whether one C function can stand for both. The compiler's own workspaces come last, and may differ.
bool have_one_interface(runtime::Signature one, runtime::Signature other) {
  for (runtime::Signature* each : {&one, &other}) {
    while (!each->arguments.empty() && is_workspace(each->arguments.back())) each->arguments.pop_back();
  }
  const auto alike = [](const runtime::Argument& a, const runtime::Argument& b) {
    return a.kind == b.kind && (is_workspace(a) || (a.type == b.type && a.extents == b.extents));
  };
  return std::ranges::equal(one.dims, other.dims, {}, &runtime::Dim::type, &runtime::Dim::type) &&
         std::ranges::equal(one.arguments, other.arguments, alike);
}

// The extents and then the integers in a record's `shape_key`. Nothing if its tensors are not those of `fast`.
std::optional<std::vector<std::int64_t>> sizes_in(const std::string& shape, const runtime::Signature& signature,
                                                  const Variant& fast) {
  std::vector<std::int64_t> extents, integers;
  std::istringstream words(shape);
  std::size_t index = 0;
  const auto skip_to_tensor = [&] {
    while (index < signature.arguments.size() && (signature.arguments[index].kind == runtime::Argument::Kind::scalar ||
                                                  is_workspace(signature.arguments[index])))
      ++index;
    return index < signature.arguments.size();
  };
  const std::regex tensor(R"((\w+)\[((?:\d{1,18}x?)*)(?::(\d|none))?\])"), integer(R"(-?\d{1,18})");
  for (std::string word; words >> word;) {
    std::smatch parts;
    if (word.size() > 200) return std::nullopt;
    if (std::regex_match(word, integer)) integers.push_back(std::stoll(word));
    if (!std::regex_match(word, parts, tensor)) continue;
    if (!skip_to_tensor()) return std::nullopt;
    const runtime::Argument& argument = signature.arguments[index];
    const int rank = rank_of(argument), unit = !parts[3].matched    ? rank - 1
                                               : parts[3] == "none" ? -1
                                                                    : std::stoi(parts[3]);
    const std::size_t before = extents.size();
    std::istringstream numbers(parts[2]);
    for (std::int64_t extent = 0; numbers >> extent; numbers.ignore()) extents.push_back(extent);
    if (parts.str(1) != dtype_name(argument.type) || std::cmp_not_equal(extents.size() - before, rank) ||
        (is_tensor(argument) && unit != fast.tensors[index].unit_axis))
      return std::nullopt;
    ++index;
  }
  if (skip_to_tensor()) return std::nullopt;
  // A float that was given as an integer is among them too, and then none counts.
  const auto count = std::ranges::count_if(signature.arguments, runtime::aot::shapes_workspace);
  if (std::ssize(integers) != count) integers.assign(count, INT64_MAX);
  extents.insert(extents.end(), integers.begin(), integers.end());
  return extents;
}

// Nothing if they give one parameter two values.
std::optional<Params> joined(const Params& given, const Params& recorded) {
  Params both = given;
  for (const Param& param : recorded.given()) {
    const auto other = std::ranges::find(given.given(), param.name, &Param::name);
    if (other != given.given().end() && other->text != param.text) return std::nullopt;
    both.set(param);
  }
  return both;
}

double volume(const runtime::aot::Choice& choice) {
  double logs = 0;
  for (const std::int64_t size : choice.sizes) logs += std::asinh(static_cast<double>(size));
  return logs;
}

}  // namespace

LibraryBuilder::LibraryBuilder(LibraryOptions options)
    : options_(std::move(options)), targets_(wanted_targets(options_.archs)) {
  if (!options_.name.empty()) require_identifier(options_.name);
}

std::vector<TuningRecord> LibraryBuilder::records_for(const std::string& name, TuningRecord::Owner owner,
                                                      const Target& target) const {
  std::vector<TuningRecord> found;
  for (const TuningRecord& record : options_.records) {
    if (record.kernel != name || record.arch != target.arch) continue;
    if (record.owner != owner && record.owner != TuningRecord::Owner::either) continue;
    if (!found.empty() && found[0].gpu != record.gpu) {
      throw Error({},
                  fmt::format("the records of {} for {} are from both '{}' and '{}'", name, target.arch, found[0].gpu,
                              record.gpu),
                  "name one with --tuned-on");
    }
    found.push_back(record);
  }
  return found;
}

int LibraryBuilder::add_kernel(const Kernel& kernel, const CompileOptions& options, const Schedule& schedule,
                               const std::vector<Target>& targets, const std::vector<Variant>& variants) {
  const int number = static_cast<int>(library_.kernels.size());
  library_.kernels.push_back({std::vector<runtime::aot::Embedded>(targets.size() * variants.size()), schedule});
  for (int place = 0; const Target& target : targets) {
    for (const Variant& variant : variants) jobs_.push_back({number, place++, kernel.mlir(), options, target, variant});
  }
  return number;
}

int LibraryBuilder::add_ladder(const Kernel& kernel, const std::vector<Target>& targets) {
  const CompileOptions& options = options_.compile;
  // All targets share one plan of the split. One for whole clusters has room for the parts of any.
  const auto has_clusters = [](const Target& target) { return compiler::Target::named(target.arch).has_clusters; };
  const Schedule schedule = schedule_for(std::ranges::max(targets, {}, has_clusters).arch, options);
  const runtime::Signature signature = runtime::scheduled(compiler::signature_of(kernel), options.schedule);
  return add_kernel(kernel, options, schedule, targets, variant_ladder(signature, options, schedule));
}

void LibraryBuilder::add(const std::function<Kernel(const Params&)>& make, const Params& params) {
  const Kernel plain = make(params);
  const runtime::Signature& signature = compiler::signature_of(plain);
  runtime::aot::Export exported = {
      plain.name(),
      signature,
      {"Any strides and alignment work, but a 4-bit tensor is packed along a fixed axis. Tensors whose rows start at",
       "multiples of 16 bytes get the fast variants. Each element of a written tensor needs its own place."}};
  std::vector<runtime::aot::Choice>& choices = exported.choices;
  if (options_.records.empty()) {
    choices.push_back({add_ladder(plain, targets_)});
    return add_export(std::move(exported));
  }

  exported.contents.emplace_back("A call takes the smallest of these that covers its sizes, or else the largest:");
  std::size_t size_count = 0;
  bool is_tuned = false;
  for (const Target& target : targets_) {
    const auto first = std::ssize(choices);
    std::map<std::string, int> kernels;  // by their IR
    for (const TuningRecord& record : records_for(plain.name(), TuningRecord::Owner::kernel, target)) {
      const std::optional<Params> both = joined(params, record.params);
      const auto sizes = sizes_in(record.shape, signature, fixed_variant(signature, options_.compile));
      if (!both || !sizes) continue;
      const Kernel tuned = make(*both);
      if (!have_one_interface(signature, compiler::signature_of(tuned))) continue;
      if (!kernels.contains(tuned.mlir())) kernels[tuned.mlir()] = add_ladder(tuned, {target});
      choices.push_back({kernels[tuned.mlir()], *sizes});
      std::string& line = exported.contents.emplace_back(fmt::format("  {} on {}:", record.shape, target.arch));
      for (const Param& param : record.params.given()) line += fmt::format(" {}={}", param.name, param.text);
      size_count = sizes->size();
      is_tuned = true;
    }
    std::ranges::sort(choices.begin() + first, choices.end(), {},
                      [](const auto& one) { return std::pair(volume(one), one.sizes); });
    if (kernels.empty()) choices.push_back({add_ladder(plain, {target})});
  }
  if (!is_tuned) {
    throw Error({}, fmt::format("no tuning record is for {} with these targets, types and parameters", plain.name()),
                "give the --arch, the types and the --operand that were tuned, and no -D for a parameter that was");
  }
  for (runtime::aot::Choice& choice : choices) choice.sizes.resize(size_count);
  add_export(std::move(exported));
}

void LibraryBuilder::add_export(runtime::aot::Export exported) {
  if (std::ranges::count(library_.exports, exported.name, &runtime::aot::Export::name) > 0)
    throw Error({}, fmt::format("a library cannot hold two kernels named '{}'", exported.name), "emit them apart");
  exported.contents.push_back(describe(targets_));
  library_.exports.push_back(std::move(exported));
}

Library LibraryBuilder::finish() {
  std::vector<runtime::aot::Export>& exports = library_.exports;
  if (options_.name.empty() && exports.size() != 1)
    throw Error({}, "a library of several kernels needs a name", "give --name");
  library_.name = options_.name.empty() ? exports[0].name : options_.name;
  library_.shares_launcher = options_.shares_launcher;
  if (exports.size() == 1) exports[0].name = library_.name;
  for (const runtime::aot::Export& exported : exports) require_identifier(exported.name);
  if (library_.name == "kiln_launcher")
    throw Error({}, "'kiln_launcher' cannot name a library", "the launcher's files have that name");

  runtime::for_each_in_parallel(jobs_.size(), options_.compile.after_pass ? 1 : 0, [&](std::size_t index) {
    const Job& job = jobs_[index];
    const auto compilation = compile_variant(job.mlir, job.target.arch, job.variant, job.options);
    const runtime::Binary& binary = compilation->binary();
    library_.kernels[job.kernel].variants[job.place] = {compilation->program(),
                                                        job.target.cubin ? Compiled(compilation).cubin() : "",
                                                        has_ptx(job.target) ? binary.ptx : ""};
  });
  return {library_.name, header_text(library_), source_text(library_)};
}

}  // namespace kiln::jit

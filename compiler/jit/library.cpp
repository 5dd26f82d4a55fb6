// Chooses and compiles the variants of an ahead-of-time library.
#include "compiler/jit/library.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/compilation.h"
#include "compiler/targets/target.h"
#include "runtime/aot/interface.h"
#include "runtime/aot/source.h"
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

struct Wanted {
  std::string arch;
  bool cubin = true;

  // The PTX of a target with a suffix runs nowhere that its cubin does not.
  bool ptx() const { return ArchName(arch).suffix == 0; }
};

// The newest first.
std::vector<Wanted> wanted_targets(std::vector<std::string> archs) {
  if (archs.empty()) throw Error({}, "a library needs at least one target", "name one, such as sm_80");
  for (const std::string& arch : archs) compiler::Target::named(arch);
  std::ranges::sort(archs, {}, [](const std::string& arch) {
    const ArchName name(arch);
    return std::tuple(-name.version, name.suffix == 0, name.suffix);
  });
  archs.erase(std::unique(archs.begin(), archs.end()), archs.end());
  std::vector<Wanted> targets;
  targets.reserve(archs.size() + 1);
  for (const std::string& arch : archs) targets.push_back({arch});
  if (std::ranges::none_of(targets, &Wanted::ptx))
    targets.push_back({fmt::format("sm_{}", ArchName(archs.back()).version), false});
  return targets;
}

std::vector<std::string> describe(const std::vector<Wanted>& targets) {
  std::vector<std::string> cubins, ptxs;
  for (const Wanted& target : targets) {
    if (target.cubin) cubins.push_back(target.arch);
    if (target.ptx()) ptxs.push_back(target.arch);
  }
  return {
      fmt::format("It holds machine code for {}, and PTX of {} for later GPUs.", fmt::join(cubins, ", "),
                  fmt::join(ptxs, ", ")),
      "Any strides and alignment work, but a 4-bit tensor is packed along a fixed axis. Tensors whose rows start at",
      "multiples of 16 bytes get the fast variants."};
}

}  // namespace

Library build_library(const Kernel& kernel, const LibraryOptions& options) {
  const std::string name = options.name.empty() ? kernel.name() : options.name;
  require_identifier(name);
  const runtime::Signature signature = runtime::scheduled(compiler::signature_of(kernel), options.compile.schedule);
  const std::vector<Wanted> targets = wanted_targets(options.archs);
  // All targets share one plan of the split. One for whole clusters has room for the parts of any.
  const auto has_clusters = [](const Wanted& target) { return compiler::Target::named(target.arch).has_clusters; };
  const Schedule schedule = schedule_for(std::ranges::max(targets, {}, has_clusters).arch, options.compile);
  const std::vector<Variant> ladder = variant_ladder(signature, options.compile, schedule);

  std::vector<runtime::aot::Embedded> variants(targets.size() * ladder.size());
  runtime::for_each_in_parallel(variants.size(), options.compile.after_pass ? 1 : 0, [&](std::size_t index) {
    const Wanted& target = targets[index / ladder.size()];
    const auto compilation =
        compile_variant(kernel.mlir(), target.arch, ladder[index % ladder.size()], options.compile);
    const runtime::Binary& binary = compilation->binary();
    variants[index] = {compilation->program(), target.cubin ? Compiled(compilation).cubin() : "",
                       target.ptx() ? binary.ptx : ""};
  });
  return {name, runtime::aot::header_text(name, signature, describe(targets)),
          runtime::aot::source_text(name, variants, schedule)};
}

}  // namespace kiln::jit

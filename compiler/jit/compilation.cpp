// Compiles through two caches. The passes' output and NVRTC's are separate entries, since the emulator needs only one.
#include "compiler/jit/compilation.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <utility>

#include "compiler/frontend/kernel_data.h"
#include "compiler/pipeline.h"
#include "compiler/targets/target.h"
#include "runtime/cache/disk_cache.h"
#include "runtime/cache/stored.h"
#include "runtime/launch/variants.h"
#include "runtime/support/digest.h"
#include "runtime/support/fork_gate.h"
#include "runtime/support/installation.h"

namespace kiln::jit {
namespace {

using runtime::DiskCache;

// The compilations used most lately. Threads that want the same one wait for the first of them.
class MemoryCache {
 public:
  struct Entry {
    std::string key;
    runtime::Mutex mutex;
    std::shared_ptr<const Compilation> compilation;
  };

  std::shared_ptr<Entry> entry(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
    } else {
      entries_.emplace_front(std::make_shared<Entry>())->key = key;
      if (entries_.size() > capacity) entries_.pop_back();
    }
    return entries_.front();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    entries_.clear();
  }

 private:
  static constexpr std::size_t capacity = 128;

  runtime::Mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;
};

MemoryCache& memory_cache() {
  static MemoryCache& cache = *new MemoryCache;
  return cache;
}

template <class Make>
auto find_on_disk_or(const std::string& key, Make make) {
  const DiskCache disk = DiskCache::from_environment();
  if (auto stored = runtime::from_bytes<decltype(make())>(disk.get(key))) return std::move(*stored);
  auto made = make();
  disk.put(key, runtime::to_bytes(made));
  return made;
}

}  // namespace

Compilation::Compilation(runtime::Program program, const CompileOptions& options)
    : program_(std::move(program)), line_info_(options.line_info), cache_(options.cache) {}

const runtime::Binary& Compilation::binary() const {
  const std::scoped_lock lock(mutex_);
  if (binary_) return *binary_;
  const auto make = [&] { return runtime::run_nvrtc(program_.source, program_.entry, {program_.arch, line_info_}); };
  if (!cache_) return binary_.emplace(make());
  const std::string key = runtime::digest_of({"binary", runtime::build_identity(), runtime::nvrtc_identity(),
                                              program_.source, program_.arch, fmt::to_string(line_info_)});
  return binary_.emplace(find_on_disk_or(key, make));
}

std::shared_ptr<const Compilation> compile_variant(std::string_view mlir, std::string_view arch,
                                                   const runtime::Variant& variant, const CompileOptions& options) {
  const runtime::ForkGuard guard;
  Schedule schedule = schedule_for(arch, options);
  if (!schedule.merge_in_cluster) schedule.splits = 0;
  const auto make = [&] {
    runtime::Program program = compiler::build_program(
        mlir, {std::string(arch), variant, options.precise, options.line_info, options.after_pass, schedule});
    program.variant = variant;  // calls are matched against this, whatever the passes made of it
    return program;
  };
  if (!options.cache || options.after_pass) return std::make_shared<const Compilation>(make(), options);

  const std::string key =
      runtime::digest_of({"program", runtime::build_identity(), mlir, arch, runtime::to_bytes(variant),
                          fmt::format("{} {} {}", options.precise, options.line_info, schedule.str())});
  const auto entry = memory_cache().entry(key);
  const std::scoped_lock lock(entry->mutex);
  if (!entry->compilation)
    entry->compilation = std::make_shared<const Compilation>(find_on_disk_or(key, make), options);
  return entry->compilation;
}

Schedule schedule_for(std::string_view arch, const CompileOptions& options) {
  Schedule schedule = options.schedule;
  schedule.check();
  if (options.precise && schedule.splits == 0) schedule.splits = 1;
  if (compiler::Target::named(arch).has_clusters) return schedule;
  schedule.cluster = {};
  schedule.merge_in_cluster = false;
  return schedule;
}

runtime::Variant fixed_variant(const runtime::Signature& signature, const CompileOptions& options) {
  runtime::Variant variant = runtime::variant_of(signature, options.operands, options.wide_indices);
  variant.split = options.schedule.splits > 1;
  return variant;
}

void clear_memory_cache() { memory_cache().clear(); }

}  // namespace kiln::jit

namespace kiln {

Compiled compile(const Kernel& kernel, std::string_view arch, const CompileOptions& options) {
  const compiler::Target target = compiler::Target::named(arch);
  const runtime::Variant variant = jit::fixed_variant(compiler::signature_of(kernel), options);
  return Compiled(jit::compile_variant(kernel.mlir(), target.arch, variant, options));
}

const std::string& Compiled::name() const { return compilation_->program().signature.name; }
const std::string& Compiled::arch() const { return compilation_->program().arch; }
const std::string& Compiled::entry() const { return compilation_->program().entry; }
const std::string& Compiled::source() const { return compilation_->program().source; }
const std::string& Compiled::ptx() const { return compilation_->binary().ptx; }
const std::string& Compiled::cubin() const {
  const runtime::Binary& binary = compilation_->binary();
  if (!binary.cubin.empty()) return binary.cubin;
  throw Error({},
              fmt::format("NVRTC {}.{} cannot make a cubin for {}", binary.nvrtc_version / 100,
                          binary.nvrtc_version % 100, compilation_->program().arch),
              "install an NVRTC that knows that target, or use the PTX");
}
const std::string& Compiled::log() const { return compilation_->binary().log; }

Resources Compiled::resources() const {
  const runtime::Program& program = compilation_->program();
  const runtime::Binary& binary = compilation_->binary();
  return {program.threads,          program.shared_bytes,    binary.registers,
          binary.spill_store_bytes, binary.spill_load_bytes, binary.stack_bytes};
}

}  // namespace kiln

#include "runtime/emulator/emulator.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/emulator/instructions.h"
#include "runtime/emulator/instrument.h"
#include "runtime/support/host_compiler.h"

namespace kiln::runtime {
namespace {

using namespace emulator;

struct GuestFile {
  std::string_view name, text;
};

constexpr std::array guest_files = std::to_array<GuestFile>({
#include "embedded/emulator_guest.inc"
});

std::shared_ptr<SharedObject> build_for_host(const Program& program, const Instrumented& kernel) {
  HostBuild build;
  build.text = fmt::format("#define KILN_VERSION {}\n", version_of(program.arch));
  for (const GuestFile& file : guest_files) build.text += fmt::format("#line 1 \"{}\"\n{}", file.name, file.text);
  build.text += fmt::format("#line 1 \"{}.cu\"\n{}", program.entry, kernel.text);
  // Without optimisation a kernel builds several times faster, and most of a run is spent in the library anyway.
  build.flags = {"-O0",
                 "-w",
                 "-pipe",
                 "-fwrapv",
                 "-fno-strict-aliasing",
                 "-ffp-contract=off",
                 "-fvisibility=hidden",
                 "-fno-exceptions",
                 "-fno-rtti",
                 "-fasynchronous-unwind-tables",
                 "-fno-stack-protector",
                 "-nostdlib",
                 "-Wl,--no-as-needed",
                 "-lm",
                 "-lc"};
  build.link_kiln = false;
  return build_shared_object(build);
}

void check_shape(const Program& program, const Instrumented& kernel) {
  const bool threads_fit = program.threads > 0 && program.threads <= 1024 && program.threads % warp_size == 0 &&
                           (kernel.max_threads == 0 || program.threads <= kernel.max_threads);
  const int largest_cluster = version_of(program.arch) >= 90 ? 8 : 1;
  if (!threads_fit || program.cluster != kernel.cluster || program.cluster < 1 || program.cluster > largest_cluster ||
      std::ssize(program.parameters) != kernel.parameters) {
    throw InternalError(
        fmt::format("the kernel '{}' cannot be launched with {} threads, {} parameters and clusters of {}",
                    program.entry, program.threads, program.parameters.size(), program.cluster));
  }
}

// What ptxas gives a kernel that changes its register count; 0 if it would drop the change.
int entry_registers(const Instrumented& kernel) {
  if (kernel.max_threads == 0 || kernel.min_blocks == 0) return 0;
  return std::min(65536 / (kernel.max_threads * kernel.min_blocks) / 8 * 8, 256);
}

}  // namespace

struct EmulatedKernel::Module {
  Program program;
  std::shared_ptr<SharedObject> object;
  void (*start)(void* const*) = nullptr;
  int entry_registers = 0;
};

EmulatedKernel::EmulatedKernel(const Program& program) {
  const Instrumented kernel = instrument(program.source, program.entry);
  check_shape(program, kernel);
  std::shared_ptr<SharedObject> object = build_for_host(program, kernel);
  *static_cast<const kiln_guest::Hooks**>(object->symbol("kiln_hooks")) = &hooks();
  auto* start = reinterpret_cast<void (*)(void* const*)>(object->symbol("kiln_start"));
  module_ = std::make_unique<const Module>(Module{program, std::move(object), start, entry_registers(kernel)});
}

EmulatedKernel::~EmulatedKernel() = default;

void EmulatedKernel::launch(std::span<void* const> parameters, std::int64_t blocks, const Call& call,
                            const EmulatorOptions& options) const {
  if (blocks <= 0) return;
  const Program& program = module_->program;
  Launch launch(program, parameters, blocks, call, options);
  launch.start = module_->start;
  launch.entry_registers = module_->entry_registers;
  thread_local Stacks stacks;
  stacks.reserve(static_cast<std::size_t>(program.threads) * program.cluster);
  std::vector<SharedMemory> shared(program.cluster);

  // No block may wait for another, so clusters run one after another: forwards, backwards or scattered.
  const std::int64_t clusters = blocks / program.cluster;
  std::int64_t next = 0, step = 1;
  if (options.completion == Completion::late) next = step = clusters - 1;
  if (options.completion == Completion::random) {
    next = static_cast<std::int64_t>(launch.random() % clusters);
    step = static_cast<std::int64_t>(launch.random() % clusters);
    while (std::gcd(step, clusters) != 1) ++step;
  }
  for (std::int64_t done = 0; done < clusters; ++done, next = (next + step) % clusters) {
    Cluster(launch, static_cast<int>(next * program.cluster), shared, stacks).run();
  }
}

}  // namespace kiln::runtime

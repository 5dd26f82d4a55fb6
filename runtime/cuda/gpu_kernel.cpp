// Loads and launches a variant through the driver.
#include "runtime/cuda/gpu_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <memory>
#include <optional>

#include "runtime/launch/rules.h"

namespace kiln::runtime::cuda {
namespace {

constexpr int max_dynamic_shared = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

// The maps that this thread encoded lately. A program's tensors recur, and copying a map is cheaper than encoding it.
class MapCache {
 public:
  const EncodedMap& get(const Context& context, const PlainTensorMap& plain) {
    const std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(plain.base) + plain.extents[0] * 31 +
                                plain.extents[1] * 8191 + std::uint64_t{plain.box[0]} * 131 + plain.box[1];
    Entry& entry = entries_[mixed * 0x9E3779B97F4A7C15 >> 56];
    if (entry.context != &context || entry.plain != plain) {
      entry.context = nullptr;
      encode(plain, entry.encoded);
      entry.plain = plain;
      entry.context = &context;
    }
    return entry.encoded;
  }

 private:
  struct Entry {
    EncodedMap encoded;
    PlainTensorMap plain;
    const Context* context;
  };

  static void encode(const PlainTensorMap& plain, EncodedMap& encoded) {
    constexpr std::array<std::uint32_t, 5> steps = {1, 1, 1, 1, 1};
    const Result result = driver().encode_tensor_map(
        &encoded, map_type_code(static_cast<int>(plain.element_bytes), plain.added), plain.rank, plain.base,
        plain.extents, plain.strides, plain.box, steps.data(), 0,
        map_swizzle_code(static_cast<int>(plain.swizzle_bytes)), map_promotion_code(plain.is_stored), 0);
    if (result == 0) return;
    fail(result,
         fmt::format(
             "encode a tensor map at {} of {}-byte elements, extents ({}), strides ({}), box ({}) and swizzle {}",
             plain.base, plain.element_bytes, fmt::join(plain.extents, plain.extents + plain.rank, ", "),
             fmt::join(plain.strides, plain.strides + plain.rank - 1, ", "),
             fmt::join(plain.box, plain.box + plain.rank, ", "), plain.swizzle_bytes));
  }

  std::array<Entry, 256> entries_{};
};

LaunchConfig config_of(const Program& program, std::int64_t blocks, Stream stream) {
  return {{static_cast<unsigned>(blocks), 1, 1},
          {static_cast<unsigned>(program.threads), 1, 1},
          static_cast<unsigned>(program.shared_bytes),
          stream,
          nullptr,
          0};
}

std::int64_t resident_blocks(const Program& program, Handle function, const Gpu& gpu) {
  int count = 0;
  if (program.cluster == 1) {
    check(driver().blocks_per_sm(&count, function, program.threads, program.shared_bytes), "compute the occupancy");
    return std::int64_t{count} * gpu.sm_count;
  }
  LaunchAttribute cluster = {.id = LaunchAttribute::cluster_dimension,
                             .value = {static_cast<unsigned>(program.cluster), 1, 1}};
  LaunchConfig config = config_of(program, std::int64_t{gpu.sm_count} * program.cluster, nullptr);
  config.attributes = &cluster;
  config.attribute_count = 1;
  check(driver().active_clusters(&count, function, &config), "compute the occupancy of clusters");
  return std::int64_t{count} * program.cluster;
}

kiln_image image_for(const std::string& arch, const Gpu& gpu) {
  const ArchName name(arch);
  return kiln_image_for(name.version, name.suffix, gpu.version);
}

}  // namespace

void DriverEncoder::encode(const PlainTensorMap& plain, EncodedMap& encoded) {
  thread_local const std::unique_ptr<MapCache> cache = std::make_unique<MapCache>();
  encoded = cache->get(context_, plain);
}

ArchName::ArchName(const std::string& arch) {
  suffix =
      *std::from_chars(arch.c_str() + std::min<std::size_t>(3, arch.size()), arch.c_str() + arch.size(), version).ptr;
}

int map_type_code(int element_bytes, DType added) {
  return added == f16 ? 6 : added == f32 ? 7 : added == bf16 ? 9 : element_bytes / 2;
}

int map_swizzle_code(int swizzle_bytes) { return std::countr_zero(static_cast<unsigned>(swizzle_bytes) / 16); }

void require_runnable(const std::string& arch, const Gpu& gpu) {
  if (image_for(arch, gpu) != kiln_no_image) return;
  throw Error({}, fmt::format("code for {} does not run on {}, which is sm_{}", arch, gpu.name, gpu.version),
              "choose the GPU's own target or an older one without a suffix, or use the emulator");
}

const GpuKernel::Loaded& GpuKernel::load(Context& context) {
  const auto same = [&](const Loaded& loaded) { return loaded.context == &context; };
  if (const Loaded* known = loaded_.find(same)) return *known;
  const std::scoped_lock lock(mutex_);
  if (const Loaded* known = loaded_.find(same)) return *known;

  const Program& program = plan_.program();
  const Gpu& gpu = context.gpu();
  require_runnable(program.arch, gpu);
  if (program.shared_bytes > gpu.shared_per_block) {
    throw Error(program.signature.where,
                fmt::format("{} for {} needs {} bytes of shared memory, but {} has {}", program.signature.name,
                            program.arch, program.shared_bytes, gpu.name, gpu.shared_per_block),
                "compile for the GPU's own target");
  }
  if (const int newest = driver_version(); !driver_runs(newest, binary_.nvrtc_version)) {
    const int major = binary_.nvrtc_version / 100;
    throw Error({},
                fmt::format("the driver is for CUDA {}.{}, so it cannot run the code of NVRTC {}", newest / 100,
                            newest % 100, major),
                fmt::format("update the driver (CUDA 13 needs 580), or install NVRTC {0}, such as PyPI's "
                            "nvidia-cuda-nvrtc-cu{0}; KILN_NVRTC names one",
                            newest / 100));
  }
  const RelaxedCapture relaxed;
  const bool native = !binary_.cubin.empty() && image_for(program.arch, gpu) == kiln_cubin_image;
  Handle function = nullptr;
  check(driver().module_function(&function, context.module(native ? binary_.cubin : binary_.ptx, program.entry),
                                 program.entry.c_str()),
        "find " + program.entry);
  check(driver().set_function_attribute(function, max_dynamic_shared, program.shared_bytes), "reserve shared memory");
  const std::int64_t resident = program.persistent ? resident_blocks(program, function, gpu) : 0;
  if (program.persistent && resident == 0) {
    throw Error(program.signature.where, fmt::format("no block of {} fits on {}", program.signature.name, gpu.name),
                "use fewer threads or smaller tiles");
  }
  return loaded_.add(&context, function, resident);
}

void GpuKernel::launch(Context& context, Frame& frame, const LaunchOptions& options) {
  const Driver& api = driver();
  const Program& program = plan_.program();
  const Loaded& loaded = load(context);
  const std::int64_t blocks = plan_.blocks(frame, loaded.resident_blocks);
  if (blocks <= 0) return;

  auto workspace = reinterpret_cast<Address>(options.workspace);
  std::optional<Scratch> scratch;
  if (frame.workspace_bytes > 0) {
    if (workspace == 0) workspace = scratch.emplace(context.scratch(), frame.workspace_bytes, options.stream).address();
    plan_.binder().place_workspaces(workspace, frame);
  }
  DriverEncoder encoder(context);
  Parameters parameters;
  const std::span<void*> pointers = plan_.marshal(frame, encoder, parameters);
  if (frame.zeroed_bytes > 0)
    check(api.set_bytes(workspace, 0, frame.zeroed_bytes, options.stream), "zero a workspace");

  // An early start is only defined after another kernel, so it is not asked for after a memset or an allocation.
  LaunchAttribute early = {.id = LaunchAttribute::dependent_launch, .value = {1}};
  LaunchConfig config = config_of(program, blocks, options.stream);
  if (program.dependent_launch && context.gpu().version >= 90 && frame.zeroed_bytes == 0 &&
      !(scratch && scratch->queued())) {
    config.attributes = &early;
    config.attribute_count = 1;
  }
  const Result result = api.launch(&config, loaded.function, pointers.empty() ? nullptr : pointers.data(), nullptr);
  if (result != 0) fail(result, "launch " + program.signature.name);
}

}  // namespace kiln::runtime::cuda

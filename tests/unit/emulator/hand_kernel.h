// Runs a hand-written kernel in the prelude's terms, on the emulator or on a GPU.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "compiler/prelude/prelude.h"
#include "runtime/cuda/gpu_kernel.h"
#include "runtime/emulator/emulator.h"

namespace kiln::test {

/// A tensor in the host's memory. Indices count elements from its start, padding included.
class Buffer {
 public:
  Buffer(std::string given_name, DType given_type, std::vector<std::int64_t> shape,
         std::vector<std::int64_t> steps = {})
      : name(std::move(given_name)), type(given_type), extents(std::move(shape)), strides(std::move(steps)) {
    if (strides.empty()) {
      strides.assign(extents.size(), 1);
      for (std::size_t i = extents.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * extents[i];
    }
    rows_.resize(size() * bit_width(type) / 128 + 1);
  }

  std::int64_t size() const { return extents[0] * strides[0]; }
  std::size_t bytes() const { return rows_.size() * sizeof(Row); }
  unsigned char* data() { return rows_[0].bytes.data(); }

  std::uint64_t code(std::int64_t i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data() + i * bit_width(type) / 8, (bit_width(type) + 7) / 8);
    return bit_width(type) == 4 ? bits >> 4 * (i % 2) & 15 : bits;
  }
  void set_code(std::int64_t i, std::uint64_t bits) {
    if (bit_width(type) == 4) bits = i % 2 == 0 ? (bits & 15) | code(i + 1) << 4 : code(i - 1) | bits << 4;
    std::memcpy(data() + i * bit_width(type) / 8, &bits, (bit_width(type) + 7) / 8);
  }
  double get(std::int64_t i) { return decode_value(type, code(i)); }
  void set(std::int64_t i, double value) { set_code(i, encode_value(type, value)); }
  std::vector<double> values() {
    std::vector<double> all;
    for (std::int64_t i = 0; i < size(); ++i) all.push_back(get(i));
    return all;
  }
  /// Small integers, which every type holds exactly.
  void randomize(std::mt19937& random) {
    for (std::int64_t i = 0; i < size(); ++i)
      set(i, static_cast<int>(random() % 7) - (is_unsigned_integer(type) ? 0 : 3));
  }

  std::string name;
  DType type;
  std::vector<std::int64_t> extents, strides;
  runtime::Argument::Kind kind = runtime::Argument::Kind::inout;

 private:
  struct alignas(16) Row {
    std::array<unsigned char, 16> bytes;
  };

  std::vector<Row> rows_;
};

using Buffers = std::vector<Buffer*>;

/// A tensor map with constant extents and strides, innermost first.
inline runtime::TensorMap map_of(int argument, int element_bytes, const std::vector<std::int64_t>& extents,
                                 const std::vector<std::int64_t>& strides, std::vector<int> box, int swizzle = 16) {
  runtime::TensorMap map{argument, element_bytes, {}, {}, std::move(box), swizzle};
  for (const std::int64_t extent : extents) map.extents.push_back(runtime::Expr::constant(extent));
  for (const std::int64_t stride : strides) map.strides.push_back(runtime::Expr::constant(stride));
  return map;
}

/// Its parameters are the buffers, by name, and `map0`, `map1`... It may use `t`, the thread's index. Line n of
/// `body`, not counting a first empty one, is line n of the author's "test.cpp".
struct HandKernel {
  std::string arch = "sm_80";
  int threads = 32, shared_bytes = 0, blocks = 1, cluster = 1;
  std::vector<compiler::MatrixCall> calls;
  std::vector<runtime::TensorMap> maps;
  bool precise = false, dependent_launch = false;
  std::string helpers, body;

  runtime::Program program(const Buffers& buffers) const {
    using namespace runtime;
    Program made{.arch = arch,
                 .entry = "hand_kernel",
                 .precise = precise,
                 .tensor_maps = maps,
                 .blocks = Expr::constant(blocks),
                 .threads = threads,
                 .cluster = cluster,
                 .shared_bytes = shared_bytes,
                 .dependent_launch = dependent_launch};
    made.signature = {.name = made.entry, .grid = {made.blocks}, .threads = threads};
    std::vector<std::string> parameters;
    for (const Buffer* buffer : buffers) {
      const bool table = buffer->kind == Argument::Kind::table;
      const std::string_view type = buffer->type == boolean ? "bool" : dtype_name(buffer->type);
      parameters.push_back(
          table ? fmt::format("const __grid_constant__ Table<{}, {}> {}", type, buffer->size(), buffer->name)
                : fmt::format("{}* __restrict__ {}", type, buffer->name));
      made.parameters.push_back(
          {table ? Parameter::Kind::table : Parameter::Kind::pointer, static_cast<int>(made.variant.tensors.size())});
      made.variant.tensors.emplace_back();
      Argument& argument = made.signature.arguments.emplace_back(Argument{buffer->name, buffer->kind, buffer->type});
      for (const std::int64_t extent : buffer->extents) argument.extents.push_back(Expr::constant(extent));
    }
    for (int i = 0; i < std::ssize(maps); ++i) {
      parameters.push_back(fmt::format("KILN_MAP map{}", i));
      made.parameters.push_back({Parameter::Kind::tensor_map, i});
    }
    const std::string head = fmt::format(
        "{}\nextern \"C\" __global__ void {}__launch_bounds__({}, 1) hand_kernel({}) {{\n"
        "  const i32 t = thread_index();\n",
        helpers, cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1) ", cluster) : "", threads,
        fmt::join(parameters, ", "));
    const std::string rest = body.substr(body.starts_with('\n') ? 1 : 0) + "\n}\n";
    made.source = compiler::prelude_for(head + rest, calls, cuda::ArchName(arch).version, precise) + head;
    made.lines.resize(std::ranges::count(made.source, '\n'));
    for (int line = 1; line <= std::ranges::count(rest, '\n'); ++line) made.lines.push_back({"test.cpp", line});
    made.source += rest;
    return made;
  }
};

/// A kernel that is built once for the emulator, and launched on the buffers as they then are.
class Emulation {
 public:
  Emulation(runtime::Program program, Buffers buffers, const Schedule& schedule = {})
      : buffers_(std::move(buffers)), schedule_(schedule), program_(std::move(program)), built_(program_) {}
  Emulation(const HandKernel& kernel, const Buffers& buffers) : Emulation(kernel.program(buffers), buffers) {}

  void run(const runtime::EmulatorOptions& options = {}) {
    std::vector<Arg> arguments;
    for (Buffer* b : buffers_)
      arguments.emplace_back(TensorView(b->data(), b->type, b->extents, b->strides, Memory::host));
    const runtime::Binder binder(program_.signature, schedule_);
    const runtime::Plan plan(binder, program_);
    runtime::Frame frame;
    binder.bind(arguments, {.sm_count = sm_count}, frame);
    plan.evaluate(frame);
    std::vector<runtime::EncodedMap> workspace(frame.workspace_bytes / sizeof(runtime::EncodedMap));
    binder.place_workspaces(reinterpret_cast<std::uintptr_t>(workspace.data()), frame);
    runtime::Parameters parameters;
    Encoder encoder;
    built_.launch(plan.marshal(frame, encoder, parameters), plan.blocks(frame, std::max(sm_count, program_.cluster)),
                  binder.call_of(frame), options);
  }

  /// What the emulator reports, or nothing.
  std::string finding(const runtime::EmulatorOptions& options) {
    try {
      run(options);
    } catch (const Error& error) {
      return error.what();
    }
    return {};
  }

  static constexpr int sm_count = 2;

 private:
  struct Encoder final : runtime::MapEncoder {
    std::uint64_t zeros() override { return reinterpret_cast<std::uintptr_t>(&nothing); }
    void encode(const runtime::PlainTensorMap& plain, runtime::EncodedMap& encoded) override {
      std::memcpy(encoded.bytes.data(), &plain, sizeof(plain));
    }

    std::array<runtime::EncodedMap, 2> nothing{};
  };

  Buffers buffers_;
  Schedule schedule_;
  runtime::Program program_;
  runtime::EmulatedKernel built_;
};

inline const std::vector<runtime::EmulatorOptions>& all_completions() {
  using runtime::Completion;
  static const std::vector<runtime::EmulatorOptions> options = {
      {Completion::early}, {Completion::late}, {Completion::random, 1}, {Completion::random, 2}};
  return options;
}

inline void run_on_gpu(const runtime::Program& program, const Buffers& buffers) {
  using namespace runtime;
  const cuda::ContextScope scope(-1);
  const cuda::Driver& api = cuda::driver();
  std::vector<Arg> arguments;
  std::vector<cuda::Address> addresses;
  for (Buffer* b : buffers) {
    cuda::Address& address = addresses.emplace_back();
    cuda::check(api.allocate(&address, b->bytes()), "allocate");
    cuda::check(api.copy_to_gpu(address, b->data(), b->bytes(), nullptr), "copy");
    arguments.emplace_back(b->kind == Argument::Kind::table
                               ? TensorView(b->data(), b->type, b->extents, Memory::host)
                               : TensorView(reinterpret_cast<void*>(address), b->type, b->extents, b->strides));
  }
  const Binder binder(program.signature);
  const Plan plan(binder, program);
  const Binary binary = run_nvrtc(program.source, program.entry, {program.arch});
  Frame frame;
  binder.bind(arguments, {Memory::gpu, scope.context().gpu().index, scope.context().gpu().sm_count}, frame);
  plan.evaluate(frame);
  cuda::GpuKernel(plan, binary).launch(scope.context(), frame, {});
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    cuda::check(api.copy_to_host(buffers[i]->data(), addresses[i], buffers[i]->bytes(), nullptr), "copy");
    cuda::check(api.synchronize_stream(nullptr), "run the kernel");
    api.free(addresses[i]);
  }
}

/// Tests of what instructions compute. Each runs on the emulator, where NVRTC must also accept its kernel, and on a
/// Hopper GPU, which runs every target's code and so checks both the prelude and the emulator.
class OnEachDevice : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!GetParam()) return;
    try {
      if (runtime::cuda::find_gpu(-1).version != 90) GTEST_SKIP() << "the GPU is not sm_90";
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static void run(const HandKernel& kernel, const Buffers& buffers, bool assemble = true) {
    const runtime::Program program = kernel.program(buffers);
    if (GetParam()) return run_on_gpu(program, buffers);
    if (assemble) runtime::run_nvrtc(program.source, program.entry, {program.arch});
    Emulation(kernel, buffers).run();
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define KILN_ON_EACH_DEVICE(suite)          \
  using suite = ::kiln::test::OnEachDevice; \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Bool(), [](const auto& on) { return on.param ? "Gpu" : "Emulator"; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace kiln::test

// Records what reaches the mock driver.
#pragma once

#include <dlfcn.h>

#include <cstring>
#include <fstream>

#include "runtime/cuda/nvrtc.h"
#include "runtime/launch/plan.h"
#include "tests/mock_cuda/mock_cuda.h"
#include "tests/support/host.h"

namespace kiln::testing_host {

struct Recorded {
  std::string image;
  int gpu = 0;
  unsigned blocks = 0, threads = 0, shared_bytes = 0;
  CUstream stream = nullptr;
  bool dependent = false;
  std::vector<std::string> parameters;

  bool is_cubin() const { return image.starts_with("\177ELF"); }
  template <class Type>
  Type parameter(int index) const {
    Type value;
    std::memcpy(&value, parameters.at(index).data(), sizeof value);
    return value;
  }
  bool operator==(const Recorded&) const = default;
};

inline std::size_t parameter_bytes(const runtime::Parameter& parameter, const runtime::Signature& signature) {
  using Kind = runtime::Parameter::Kind;
  switch (parameter.kind) {
    case Kind::int32: return 4;
    case Kind::scalar: return (bit_width(signature.arguments[parameter.index].type) + 7) / 8;
    case Kind::table: return (runtime::table_bytes(signature.arguments[parameter.index]) + 15) / 16 * 16;
    case Kind::tensor_map: return 128;
    default: return 8;
  }
}

/// Builds an ahead-of-time library as strict C or C++, and gives its handle from `dlopen`.
inline void* load_library(const std::string& name, const std::string& header, const std::string& source, bool as_c) {
  const runtime::TemporaryFolder folder;
  const std::string stem = folder.path() / name;
  std::ofstream(stem + ".h") << header;
  std::ofstream(stem + ".c") << source;
  const runtime::ProcessResult built = runtime::run_process(
      {"cc", "-x", as_c ? "c" : "c++", as_c ? "-std=c99" : "-std=c++11", "-Wall", "-Wextra", "-Wconversion",
       "-pedantic", "-Werror", "-shared", "-fPIC", "-o", stem + ".so", stem + ".c"});
  void* handle = built.succeeded ? ::dlopen((stem + ".so").c_str(), RTLD_NOW) : throw std::logic_error(built.output);
  return handle != nullptr ? handle : throw std::logic_error(::dlerror());
}

class MockDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!runtime::has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
    cuInit(0);
    cuCtxCreate(&context_, nullptr, 0, 0);
    cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING);
  }
  void TearDown() override {
    if (IsSkipped()) return;
    mock::state().on_launch = nullptr;
    mock::state().milliseconds = nullptr;
    mock::state().launch_result = CUDA_SUCCESS;
    EXPECT_EQ(mock::state().stream_allocations, 0);
    cuStreamDestroy(stream_);
    cuCtxDestroy(context_);
  }

  /// The launches that `action` makes, whose parameters are those of `programs` in turn.
  template <class Action>
  static std::vector<Recorded> record_all(const std::vector<const runtime::Program*>& programs, const Action& action) {
    std::vector<Recorded> seen;
    mock::state().on_launch = [&](const mock::Launch& launch) {
      const runtime::Program& program = *programs.at(seen.size());
      seen.push_back({launch.image, launch.gpu, launch.blocks, launch.threads, launch.shared_bytes, launch.stream,
                      launch.dependent});
      void* const* value = launch.parameters;
      for (const runtime::Parameter& parameter : program.parameters) {
        seen.back().parameters.emplace_back(static_cast<const char*>(*value++),
                                            parameter_bytes(parameter, program.signature));
      }
    };
    action();
    mock::state().on_launch = nullptr;
    return seen;
  }
  /// Of an action that makes one.
  template <class Action>
  static Recorded record(const runtime::Program& program, const Action& action) {
    return record_all({&program}, action).at(0);
  }

  /// Runs `action` in a new context on a GPU.
  template <class Action>
  static void on_other_context(int gpu, const Action& action) {
    CUcontext other = nullptr;
    cuCtxCreate(&other, nullptr, 0, gpu);
    action();
    cuCtxDestroy(other);
  }

  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

/// A launch description with one parameter of each kind, written by hand so that tests know what to expect of it:
/// probe(X: f16 (M, N), small: i8, gain: f32, list: i16 (3)), with 4 M bytes of workspace and 8 of zeroed workspace.
inline runtime::Program probe(const std::string& arch, bool workspaces) {
  using runtime::Expr;
  using Role = runtime::Argument::Kind;
  using Kind = runtime::Parameter::Kind;
  const Expr m = {Expr::Op::dim, 0}, n = {Expr::Op::dim, 1}, stride = {Expr::Op::stride, 0, 0};
  runtime::Program program = {.arch = arch, .entry = "probe", .source = "extern \"C\" __global__ void probe() {}"};
  program.signature = {"probe",
                       {{"M"}, {"N"}},
                       {{"X", Role::inout, f16, {m, n}},
                        {"small", Role::scalar, i8},
                        {"gain", Role::scalar, f32},
                        {"list", Role::table, i16, {Expr::constant(3)}}},
                       {m}};
  program.parameters = {
      {Kind::tensor_map, 0},    {Kind::pointer, 0}, {Kind::int32, 0, Expr::binary(Expr::Op::mul, m, n)},
      {Kind::int64, 0, stride}, {Kind::scalar, 1},  {Kind::scalar, 2},
      {Kind::table, 3}};
  if (workspaces) {
    program.signature.arguments.push_back({"plain", Role::workspace, i32, {m}});
    program.signature.arguments.push_back({"zeroed", Role::zeroed_workspace, i32, {Expr::constant(2)}});
    program.parameters.insert(program.parameters.end(), {{Kind::pointer, 4}, {Kind::pointer, 5}});
  }
  program.variant.tensors.resize(program.signature.arguments.size(), {0, 16});
  program.variant.tensors[0] = {1, 16, true, true};
  program.variant.wide = true;
  program.tensor_maps = {{0, 2, {n, m}, {Expr::binary(Expr::Op::mul, stride, Expr::constant(2))}, {32, 8}, 64}};
  program.blocks = m;
  program.threads = 96;
  program.shared_bytes = 60000;
  program.dependent_launch = true;
  return program;
}

}  // namespace kiln::testing_host

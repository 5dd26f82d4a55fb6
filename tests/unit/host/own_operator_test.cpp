// An operator that is written outside the library, on its public headers.
#include <kiln/ops.h>
#include <kiln/ops/define/registration.h>

#include "tests/support/host.h"

namespace kiln::ops {
namespace {

using namespace testing_host;

struct ShiftOptions {
  double factor = 2;
  std::optional<TensorView> unused;
  CallOptions call;
};

Kernel shift_kernel(const Params& p) {
  const int chunk = p.get("chunk", 1);
  return kernel("shift", [&] {
    const Value n = dim("N");
    const Tensor x = input("x", f32, {n}), out = output("out", f32, {n});
    const Value amount = scalar("amount", f32), factor = scalar("factor", f32);
    auto [block] = grid({ceil_div(n, chunk)}, 32);
    for (const Value i : parallel(chunk)) out(block * chunk + i) = x(block * chunk + i) * factor + amount;
  });
}

void shift(const TensorView& x, const TensorView& out, double amount, const ShiftOptions& options) {
  Launcher::run("shift", options.call, out, [&](Launcher& launcher) {
    launcher.launch(shift_kernel, launcher.choose({{"chunk", 64}}, {x}), {x, out, amount, options.factor});
  });
}

const Registration registration({"shift", "`out = x * factor + amount`."}, shift, {"x", written("out"), "amount"},
                                nullptr, Option("factor", &ShiftOptions::factor),
                                Option("unused", &ShiftOptions::unused));

TEST(OwnOperator, HasTheSchemaOfItsFunction) {
  using enum Parameter::Kind;
  EXPECT_EQ(schema_of("shift"), (std::vector<Parameter>{{"x", tensor},
                                                        {"out", tensor, false, true},
                                                        {"amount", real},
                                                        {"factor", real, true, false, true, 2},
                                                        {"unused", tensor, true, false, true}}));
  EXPECT_EQ(schema_of("grouped_gemm").at(2), (Parameter{"offs", tensor, true}));
}

TEST(OwnOperator, IsCalledByName) {
  const Device device = Device::emulator();
  const Array x = device.array_of(f32, {3}, std::vector<double>{1, 2, 3}), out = device.array(f32, {3});
  const std::vector<Operand> operands = {{"x", x}, {"out", out}};
  call("shift", {operands, {{"amount", 1}}});
  EXPECT_THAT(out.values(), ::testing::ElementsAre(3, 5, 7));
  call("shift", {operands, {{"amount", 0}, {"factor", -1}}}, {.params = Params{{"chunk", 2}}});
  EXPECT_THAT(out.values(), ::testing::ElementsAre(-1, -2, -3));
  call_in_order("shift", std::vector<Argument>{x, out, 0.5, {}, {}});
  EXPECT_THAT(out.values(), ::testing::ElementsAre(2.5, 4.5, 6.5));
  EXPECT_THAT(error_of([&] { call_in_order("shift", {}); }), HasSubstr("has 5 parameters, but was given 0"));
  EXPECT_THAT(error_of([&] { call("shift", {operands}); }), HasSubstr("'amount' of shift is missing"));
  EXPECT_THAT(error_of([&] { call("shift", {operands, {{"x", 1}}}); }), HasSubstr("'x' of shift is given twice"));
  EXPECT_THAT(error_of([&] { call("shift", {operands, {{"y", 1}}}); }), HasSubstr("no keyword named 'y'"));
}

}  // namespace
}  // namespace kiln::ops

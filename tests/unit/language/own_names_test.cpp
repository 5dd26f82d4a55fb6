// Programs may use the names of the language's forms for things of their own.
#include <algorithm>
#include <cmath>

#include "tests/unit/language/support.h"

using namespace kiln;
using namespace kiln::test;

namespace {

const auto sigmoid = [](Value x) { return x + 100; };
Value fast_tanh(Value x) { return x + 200; }

Kernel top_k(const Params& /*unused*/) {
  return small_kernel([](Tensor X, Tensor Y) { Y(0) = X(1); });
}
KILN_EXPORT(top_k);

TEST(OwnNames, WinOverTheForms) {
  const Numbers y = run_small([](Tensor X, Tensor Y) {
    const Var three = var(i32, X(3));
    Y(0) = sigmoid(X(1));
    Y(1) = fast_tanh(X(2));
    Y(2) = fast_tanh(three);
  });
  EXPECT_EQ(Numbers(y.begin(), y.begin() + 3), (Numbers{101, 202, 203}));
  EXPECT_EQ(detail::last_export->build({}).mlir(), top_k({}).mlir());
}

TEST(OwnNames, PlainNumbersStayPlain) {
  using std::clamp;
  using std::isnan;
  const double power = pow(2, 0.5F * 6) + std::pow(2, 2);
  const int bounded = clamp(7, 0, 5);
  const bool is_odd = isnan(power);
  EXPECT_EQ(power, 12);
  EXPECT_EQ(bounded, 5);
  EXPECT_FALSE(is_odd);
}

}  // namespace

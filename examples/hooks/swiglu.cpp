// SwiGLU inside the library's product. The weights hold all the gates, and then their partners.
#include <kiln/ops.h>

using namespace kiln;

Value swiglu(Value gate, Value up) { return gate * sigmoid(gate) * up; }
KILN_EXPORT_HOOK(swiglu);

// x is (M, K), gate_up is (2 N, K) and y is (M, N).
void feed_forward(const TensorView& x, const TensorView& gate_up, const TensorView& y) {
  ops::gemm(x, gate_up.transposed(), y, {.epilogue = swiglu});
}

// tanh (0), and two ways to its instruction through inline_cuda.
#include <kiln/language.h>

using namespace kiln;

Kernel squash(const Params& p) {
  const int form = p.get("form", 0);
  return kernel("squash", [&] {
    Tensor X = input("X", f32, {128}), Y = output("Y", f32, {128});
    grid({1}, 128);
    for (Value i : parallel(128)) {
      Value x = X(i);
      Y(i) = form == 0 ? tanh(x)
             : form == 1
                 ? inline_cuda(f32, "__tanhf({0})", x)
                 : inline_cuda(f32, R"([](float x) {{ asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }}({0}))", x);
    }
  });
}
KILN_EXPORT(squash);

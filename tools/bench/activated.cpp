// C = max(A B', 0), written plainly. With few tiles and a long K, its speed depends on the compiler's split.
#include <kiln/kiln.h>

using namespace kiln;

Kernel activated(const Params& p) {
  const int stages = p.get("stages", 6), threads = p.get("threads", 256);
  return kernel("activated", [&] {
    Value M = dim("M"), N = dim("N"), K = dim("K");
    Tensor A = input("A", bf16, {M, K}), B = input("B", bf16, {N, K}), C = output("C", bf16, {M, N});
    auto [bx, by] = grid({ceil_div(N, 128), ceil_div(M, 128)}, threads);

    Tile a = alloc_shared(bf16, {128, 64}), b = alloc_shared(bf16, {128, 64}), c = fragment(f32, {128, 128});
    clear(c);
    for (Value k : pipelined(ceil_div(K, 64), stages)) {
      copy(A.at(by * 128, k * 64), a);
      copy(B.at(bx * 128, k * 64), b);
      gemm(a, b, c, {.transpose_b = true});
    }
    for (const auto& [i, j] : parallel(128, 128)) C(by * 128 + i, bx * 128 + j) = max(c(i, j), 0);
  });
}
KILN_EXPORT(activated);

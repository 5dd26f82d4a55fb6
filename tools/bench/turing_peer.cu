// CUTLASS's Turing GEMMs as C functions: the peer that uses the same instructions as Kiln's sm_75 code.
//   nvcc -O3 -std=c++17 -arch=sm_90 -shared -Xcompiler -fPIC -I CUTLASS/include turing_peer.cu -o turing_peer.so
// The headers are in the Python package nvidia-cutlass, under cutlass_library/source/include.
#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using gemm::GemmShape;

// C = A Bᵀ, all stored by rows.
template <class In, class Out, class Sum, class Block, class Warp, class Instruction>
int run(int m, int n, int k, const void* a, const void* b, void* c, cudaStream_t stream) {
  using Store = epilogue::thread::LinearCombination<Out, 16 / sizeof(Out), Sum, Sum>;
  using Gemm = gemm::device::Gemm<In, layout::RowMajor, In, layout::ColumnMajor, Out, layout::RowMajor, Sum,
                                  arch::OpClassTensorOp, arch::Sm75, Block, Warp, Instruction, Store,
                                  gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, 2>;
  Out* out = static_cast<Out*>(c);
  return static_cast<int>(Gemm()(
      {{m, n, k}, {static_cast<const In*>(a), k}, {static_cast<const In*>(b), k}, {out, n}, {out, n}, {Sum(1), Sum(0)}},
      nullptr, stream));
}

#define PEER(name, In, Out, Sum, columns, depth, ...)                                                           \
  extern "C" int name(int m, int n, int k, const void* a, const void* b, void* c, cudaStream_t stream) {        \
    return run<In, Out, Sum, GemmShape<128, columns, depth>, GemmShape<64, 64, depth>, GemmShape<__VA_ARGS__>>( \
        m, n, k, a, b, c, stream);                                                                              \
  }
PEER(f16_128, half_t, half_t, float, 128, 32, 16, 8, 8)
PEER(f16_256, half_t, half_t, float, 256, 32, 16, 8, 8)
PEER(i8_128, int8_t, int, int, 128, 64, 8, 8, 16)
PEER(i8_256, int8_t, int, int, 256, 64, 8, 8, 16)

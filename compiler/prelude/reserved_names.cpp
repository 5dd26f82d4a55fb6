// The names that a printed kernel must not declare.
#include <unordered_set>

#include "compiler/prelude/pieces.h"
#include "compiler/prelude/prelude.h"

namespace kiln::compiler {
namespace {

constexpr std::string_view language_names = R"(
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
  concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do
  double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
  new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
  return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
  typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq main std
  threadIdx blockIdx blockDim gridDim warpSize dim3 size_t ptrdiff_t clock clock64 clock_t printf malloc free memcpy
  memset assert offsetof errno stdin stdout stderr linux unix abs labs llabs min max umin umax llmin llmax ullmin ullmax
  isnan isinf isfinite signbit exit abort time rand div index
  atomicAdd atomicSub atomicExch atomicMin atomicMax atomicInc atomicDec atomicCAS atomicAnd atomicOr atomicXor
  NULL NAN INFINITY EOF BUFSIZ HUGE_VAL MAXFLOAT RAND_MAX CHAR_BIT INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN
  M_E M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_LN2 M_LN10 M_LOG2E M_LOG10E M_SQRT2 M_SQRT1_2 BIG_ENDIAN LITTLE_ENDIAN
  i8 u8 i16 u16 i32 u32 i64 u64 f32 f64 Vec is_same is_float bits_of Packed combine_halves emulate_mma emulate_wgmma
)";

// Each also has a form that ends in f.
constexpr std::string_view math_names = R"(
  acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc erfcinv erfcx erfinv exp exp10 exp2
  expm1 fabs fdim fdivide floor fma fmax fmin fmod frexp gamma hypot ilogb j0 j1 jn ldexp lgamma llrint llround log log10
  log1p log2 logb lrint lround modf nan nearbyint nextafter norm normcdf normcdfinv pow rcbrt remainder remquo rhypot
  rint rnorm round rsqrt scalbln scalbn sin sincos sincospi sinh sinpi sqrt tan tanh tgamma trunc y0 y1 yn
)";

// Each is followed by a digit from 1 to 4.
constexpr std::string_view vector_names = "char uchar short ushort int uint long ulong longlong ulonglong float double";

using Names = std::unordered_set<std::string_view>;

Names names_in(std::string_view text) {
  Names names;
  for_each_identifier(text, [&](std::string_view name) { names.insert(name); });
  return names;
}

}  // namespace

bool is_reserved_name(std::string_view name) {
  static const Names language = names_in(language_names), math = names_in(math_names), vectors = names_in(vector_names);
  if (name.empty() || name.starts_with('_') || name.find("__") != std::string_view::npos) return true;
  for (const std::string_view prefix :
       {"KILN_", "kiln_", "CUDA", "cuda", "mma_m", "mma_sp_m", "wgmma_m", "wgmma_sp_m"}) {
    if (name.starts_with(prefix)) return true;
  }
  const std::string_view stem = name.substr(0, name.size() - 1);
  return language.contains(name) || math.contains(name) || prelude_pieces().names.contains(name) ||
         (name.back() == 'f' && math.contains(stem)) ||
         (name.back() >= '1' && name.back() <= '4' && vectors.contains(stem));
}

}  // namespace kiln::compiler

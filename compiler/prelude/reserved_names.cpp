// The names that a printed kernel must not declare.
#include <algorithm>
#include <array>
#include <regex>
#include <unordered_set>

#include "compiler/prelude/pieces.h"
#include "compiler/prelude/prelude.h"

namespace kiln::compiler {
namespace {

// C++'s, then the prelude's that no piece provides, then PTX's. ptxas crashes on A7.
constexpr std::string_view language_names = R"(
  alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
  concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do
  double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
  new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
  return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
  typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq main std
  i8 u8 i16 u16 i32 u32 i64 u64 f32 f64 Vec is_same is_float bits_of Packed combine_halves emulate_mma emulate_wgmma
  A7 WARP_SZ function_name inlined_at
)";

// What NVRTC has built in, and what the headers that nvcc always includes declare or define, with glibc's. Each may
// also end in _r, _l or _unlocked.
constexpr std::string_view library_names = R"(
  AIO_PRIO_DELTA_MAX BC_BASE_MAX BC_DIM_MAX BC_SCALE_MAX BC_STRING_MAX BIG_ENDIAN BOOL_MAX BOOL_WIDTH BUFSIZ BYTE_ORDER
  CHARCLASS_NAME_MAX CHAR_BIT CHAR_MAX CHAR_MIN CHAR_WIDTH COLL_WEIGHTS_MAX CUuuid DELAYTIMER_MAX EOF EXIT_FAILURE
  EXIT_SUCCESS EXPR_NEST_MAX FD_CLR FD_ISSET FD_SET FD_SETSIZE FD_ZERO FILE FILENAME_MAX FOPEN_MAX HOST_NAME_MAX
  HUGE_VAL HUGE_VALF HUGE_VALL HUGE_VAL_F32 HUGE_VAL_F32X HUGE_VAL_F64 HUGE_VAL_F64X INFINITY INT_MAX INT_MIN INT_WIDTH
  IOV_MAX LINE_MAX LITTLE_ENDIAN LLONG_MAX LLONG_MIN LLONG_WIDTH LOGIN_NAME_MAX LONG_BIT LONG_LONG_MAX LONG_LONG_MIN
  LONG_MAX LONG_MIN LONG_WIDTH L_ctermid L_cuserid L_tmpnam MAJOR_VERSION MATH_ERREXCEPT MATH_ERRNO MAXFLOAT MAX_CANON
  MAX_INPUT MB_CUR_MAX MB_LEN_MAX MINOR_VERSION MQ_PRIO_MAX NAME_MAX NAN NFDBITS NGROUPS_MAX NULL NV_ANY_TARGET
  NV_DISPATCH_TARGET NV_NO_TARGET NZERO PATCH_LEVEL PATH_MAX PDP_ENDIAN PIPE_BUF P_tmpdir RAND_MAX RENAME_EXCHANGE
  RENAME_NOREPLACE RENAME_WHITEOUT RE_DUP_MAX RTSIG_MAX SCHAR_MAX SCHAR_MIN SCHAR_WIDTH SEEK_CUR SEEK_DATA SEEK_END
  SEEK_HOLE SEEK_SET SEM_VALUE_MAX SHRT_MAX SHRT_MIN SHRT_WIDTH SNAN SNANF SNANF32 SNANF32X SNANF64 SNANF64X SNANL
  SSIZE_MAX TIMER_ABSTIME TIME_UTC TMP_MAX TTY_NAME_MAX UCHAR_MAX UCHAR_WIDTH UINT_MAX UINT_WIDTH ULLONG_MAX
  ULLONG_WIDTH ULONG_LONG_MAX ULONG_MAX ULONG_WIDTH USHRT_MAX USHRT_WIDTH WCONTINUED WEXITED WEXITSTATUS WIFCONTINUED
  WIFEXITED WIFSIGNALED WIFSTOPPED WNOHANG WNOWAIT WORD_BIT WSTOPPED WSTOPSIG WTERMSIG WUNTRACED a64l abort abs
  aligned_alloc alloca arc4random arc4random_buf arc4random_uniform asctime asprintf assert assert_perror atexit atof
  atoi atol atoll atomicAdd atomicAnd atomicCAS atomicDec atomicExch atomicInc atomicMax atomicMin atomicOr atomicSub
  atomicXor bcmp bcopy be16toh be32toh be64toh blkcnt64_t blkcnt_t blksize_t blockDim blockIdx bsearch bzero caddr_t
  calloc canonicalize_file_name clearenv clearerr clock clock64 clock_adjtime clock_getcpuclockid clock_getres
  clock_gettime clock_nanosleep clock_settime clock_t clockid_t comparison_fn_t cookie_close_function_t
  cookie_io_functions_t cookie_read_function_t cookie_seek_function_t cookie_write_function_t ctermid ctime cuserid
  daddl daddr_t daylight ddivl dev_t dfmal difftime dim3 div div_t dmull double_t dprintf drand48 dsqrtl dsubl dysize
  ecvt erand48 errno exit explicit_bzero fclose fcloseall fcvt fd_mask fd_set fdopen feof ferror fflush ffs ffsl ffsll
  fgetc fgetpos fgetpos64 fgets fileno float_t flockfile fmemopen fopen fopen64 fopencookie fpos64_t fpos_t fprintf
  fputc fputs fread free freopen freopen64 fsblkcnt64_t fsblkcnt_t fscanf fseek fseeko fseeko64 fsetpos fsetpos64
  fsfilcnt64_t fsfilcnt_t fsid_t ftell ftello ftello64 ftrylockfile funlockfile fwrite gcvt getc getchar getdate
  getdate_err getdelim getenv getline getloadavg getpt getsubopt getw gid_t gmtime grantpt gridDim htobe16 htobe32
  htobe64 htole16 htole32 htole64 id_t index initstate ino64_t ino_t int16_t int32_t int64_t int8_t isalnum isalpha
  isascii isblank iscntrl isctype isdigit isfinite isgraph islower isprint ispunct isspace issubnormal isupper isxdigit
  jrand48 key_t l64a labs lcong48 ldiv ldiv_t le16toh le32toh le64toh libraryPropertyType linux llabs lldiv lldiv_t
  llmax llmin locale_t localtime loff_t lrand48 malloc math_errhandling max max_align_t mblen mbstowcs mbtowc memccpy
  memcmp memcpy memfrob memmem memmove mempcpy memset min mkdtemp mkostemp mkostemp64 mkostemps mkostemps64 mkstemp
  mkstemp64 mkstemps mkstemps64 mktemp mktime mode_t mrand48 nanosleep nlink_t nrand48 nullptr_t obstack_printf
  obstack_vprintf off64_t off_t offsetof on_exit open_memstream pclose perror pid_t popen posix_memalign posix_openpt
  printf pselect ptrdiff_t ptsname putc putchar putenv puts putw qecvt qfcvt qgcvt qsort quad_t quick_exit rand random
  realloc reallocarray realpath register_t remove rename renameat renameat2 rewind rpmatch scanf secure_getenv seed48
  select setbuf setbuffer setenv setlinebuf setstate setvbuf sigabbrev_np sigdescr_np signbit signgam sigset_t size_t
  snprintf sprintf srand srand48 srandom sscanf ssize_t stderr stdin stdout stpcpy stpncpy strcasecmp strcat strcmp
  strcoll strcpy strcspn strdup strdupa strerror strerrordesc_np strerrorname_np strfromd strfromf strfromf32
  strfromf32x strfromf64 strfromf64x strfroml strfry strftime strlen strncasecmp strncat strncmp strncpy strndup
  strndupa strnlen strptime strsep strsignal strspn strtod strtof strtof32 strtof32x strtof64 strtof64x strtok strtol
  strtold strtoll strtoq strtoul strtoull strtouq strverscmp strxfrm suseconds_t system tempnam threadIdx time time_t
  timegm timelocal timer_create timer_delete timer_getoverrun timer_gettime timer_settime timer_t timespec_get
  timespec_getres timezone tmpfile tmpfile64 tmpnam toascii tolower toupper tzname tzset u_char u_int u_int16_t
  u_int32_t u_int64_t u_int8_t u_long u_quad_t u_short uid_t uint ullmax ullmin ulong umax umin ungetc unix unlockpt
  unsetenv useconds_t ushort va_arg va_copy va_end va_list va_start valloc vasprintf vdprintf vfprintf vfscanf vprintf
  vscanf vsnprintf vsprintf vsscanf warpSize wcstombs wctomb
)";

// Likewise, and each has a form for every type of float.
constexpr std::string_view math_names = R"(
  M_1_PI M_2_PI M_2_SQRTPI M_E M_LN10 M_LN2 M_LOG10E M_LOG2E M_PI M_PI_2 M_PI_4 M_SQRT1_2 M_SQRT2 acos acosh asin asinh
  atan atan2 atanh canonicalize cbrt ceil copysign cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 drem erf erfc erfcinv
  erfcx erfinv exp exp10 exp2 expm1 fabs fadd fdim fdiv fdivide ffma finite floor fma fmax fmaximum fmaximum_mag
  fmaximum_mag_num fmaximum_num fmaxmag fmin fminimum fminimum_mag fminimum_mag_num fminimum_num fminmag fmod fmul frexp
  fromfp fromfpx fsqrt fsub gamma getpayload hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llogb llrint llround log
  log10 log1p log2 logb lrint lround modf nan nearbyint nextafter nextdown nexttoward nextup norm norm3d norm4d normcdf
  normcdfinv pow rcbrt remainder remquo rhypot rint rnorm rnorm3d rnorm4d round roundeven rsqrt scalb scalbln scalbn
  setpayload setpayloadsig significand sin sincos sincospi sinh sinpi sqrt tan tanh tgamma totalorder totalordermag
  trunc ufromfp ufromfpx y0 y1 yn
)";

// Whole families. No name that ends in an underscore belongs to one.
constexpr const char* families =
    "(KILN_|kiln_|cuda[A-Z]|CUDA_?[A-Z]+_|CUDART|CU_UUID|(wg)?mma_(sp_)?m[0-9]|NV_(IS|IF|HAS|PROVIDES|TARGET)_|ADJ_|"
    "MOD_|STA_|CLOCK_|FP_[A-Z]|NL_|XATTR_|PTHREAD_|pthread_).*|CLOCKS_PER_SEC|"
    "(make_)?u?(char|short|int|long|longlong|float|double)[1-4](_16a|_32a)?|"
    "f(32|64)x?(add|sub|mul|div|fma|sqrt)f(32|64)x?";

using Names = std::unordered_set<std::string_view>;

Names names_in(std::string_view text) {
  Names names;
  for_each_identifier(text, [&](std::string_view name) { names.insert(name); });
  return names;
}

}  // namespace

bool is_reserved_name(std::string_view name) {
  static const Names language = names_in(language_names), library = names_in(library_names),
                     math = names_in(math_names);
  static const std::regex family(families, std::regex::nosubs);
  if (name.empty() || name.starts_with('_') || name.find("__") != std::string_view::npos) return true;
  if (name.ends_with('_')) return false;
  if (language.contains(name) || library.contains(name) || prelude_pieces().names.contains(name)) return true;

  std::string_view stem = name;
  for (const std::string_view ending : {"_r", "_l", "_unlocked"}) {
    if (name.ends_with(ending)) stem.remove_suffix(ending.size());
  }
  const auto is_math = [&](std::string_view ending) {
    return stem.ends_with(ending) && math.contains(stem.substr(0, stem.size() - ending.size()));
  };
  return library.contains(stem) ||
         std::ranges::any_of(std::array{"", "f", "l", "f32", "f32x", "f64", "f64x"}, is_math) ||
         std::regex_match(name.begin(), name.end(), family);
}

}  // namespace kiln::compiler

#include "compiler/prelude/matrix_calls.h"

#include <fmt/format.h>

#include <cstddef>
#include <string_view>
#include <vector>

namespace kiln::compiler {
namespace {

// Collects the operands of an asm statement, and numbers them.
class Operands {
 public:
  std::string add(std::string_view constraint, std::string_view value) {
    (constraint.starts_with('+') ? outputs_ : inputs_).push_back(fmt::format("\"{}\"({})", constraint, value));
    return fmt::format("%{}", outputs_.size() + inputs_.size() - 1);
  }

  // The list of `count` registers of `vector`, from word `start` (empty, or ending in a plus sign).
  std::string add_words(std::string_view constraint, std::string_view vector, std::string_view start, int count,
                        bool as_bits = false) {
    std::string list;
    for (int i = 0; i < count; ++i) {
      const std::string word = fmt::format("{}[{}{}]", vector, start, i);
      list += i == 0 ? "{" : i % 16 == 0 ? ",\"\n      \" " : ", ";
      list += add(constraint, as_bits ? "__float_as_uint(" + word + ")" : word);
    }
    return list + "}";
  }

  std::string text() const { return wrapped(outputs_) + wrapped(inputs_); }

 private:
  static std::string wrapped(const std::vector<std::string>& items) {
    constexpr std::size_t width = 108;
    std::string text = "\n      :";
    std::size_t column = 0;
    for (const std::string& item : items) {
      if (&item != items.data()) text += ",";
      if (column + item.size() > width) {
        text += "\n       ";
        column = 0;
      }
      text += " " + item;
      column += item.size() + 2;
    }
    return text;
  }

  std::vector<std::string> outputs_, inputs_;
};

int words_of(int elements, DType type) { return type == f64 ? elements : elements * bit_width(type) / 32; }
std::string_view input_constraint(DType type) { return type == f64 ? "d" : "r"; }
std::string_view sum_constraint(DType type) { return type == f64 ? "+d" : type == f32 ? "+f" : "+r"; }

std::string mma_function(const MatrixCall& call) {
  const int a_count = call.m * call.k / (call.sparse ? 64 : 32), b_count = call.k * call.n / 32;
  const int d_count = call.m * call.n / 32;
  Operands operands;
  const std::string d = operands.add_words(sum_constraint(call.d), "c.words", "", words_of(d_count, call.d));
  const std::string a =
      operands.add_words(input_constraint(call.a), "a.words", "", words_of(a_count, call.a), call.a == f32);
  const std::string b =
      operands.add_words(input_constraint(call.b), "b.words", "", words_of(b_count, call.b), call.b == f32);
  std::string lists = fmt::format("{0}, {1}, {2}, {0}", d, a, b);
  if (call.sparse) {
    lists += ", " + operands.add("r", "meta");
    lists += ", " + operands.add("n", "selector");
  }
  return fmt::format(R"({head}KILN_INLINE {d} {name}(Vec<{a}, {a_count}> a, Vec<{b}, {b_count}> b, {d} c{meta}) {{
#ifdef KILN_EMULATOR
  emulate_mma("{spelling}", a, b, c{sparse});
#else
  asm volatile(
      "{spelling} "
      "{lists};"{operands});
#endif
  return c;
}}
)",
                     fmt::arg("head", call.sparse ? "template <int selector>\n" : ""),
                     fmt::arg("d", fmt::format("Vec<{}, {}>", dtype_name(call.d), d_count)),
                     fmt::arg("name", function_name(call)), fmt::arg("a", dtype_name(call.a)),
                     fmt::arg("a_count", a_count), fmt::arg("b", dtype_name(call.b)), fmt::arg("b_count", b_count),
                     fmt::arg("meta", call.sparse ? ", i32 meta" : ""), fmt::arg("spelling", call.spelling),
                     fmt::arg("sparse", call.sparse ? ", meta, selector" : ""), fmt::arg("lists", lists),
                     fmt::arg("operands", operands.text()));
}

std::string wgmma_function(const MatrixCall& call) {
  Operands operands;
  const std::string d = operands.add_words(sum_constraint(call.d), "r", "", words_of(call.n / 2, call.d));
  std::string rest = call.a_in_registers ? operands.add_words("r", "a.words", "a_at / a.per_word + ", 4, call.a == f32)
                                         : operands.add("l", "a");
  rest += ", " + operands.add("l", "b");
  if (call.sparse) {
    rest += ", " + operands.add("r", "meta");
    rest += ", " + operands.add("n", "selector");
  }
  const std::string accumulate = operands.add("r", "i32(accumulate)");
  rest += is_float(call.a) ? ", p, 1, 1" : ", p";
  if (bit_width(call.a) == 16) {
    if (!call.a_in_registers) rest += ", " + operands.add("n", "a_mn_major");
    rest += ", " + operands.add("n", "b_mn_major");
  }
  const std::string a = call.a_in_registers ? "const Vec<A, RA>& a, int a_at" : "i64 a";
  return fmt::format(R"(template <int a_mn_major, int b_mn_major, int selector, int R{more}>
KILN_INLINE void {name}(Vec<{type}, R>& d, int at, {a}, i64 b, bool accumulate{meta}) {{
#ifdef KILN_EMULATOR
  emulate_wgmma("{spelling}",
                a_mn_major, b_mn_major, selector, d, at, {a_names}, b, accumulate{sparse});
#else
  auto* r = d.words + at / d.per_word;
  asm volatile(
      "{{.reg .pred p; setp.ne.b32 p, {accumulate}, 0; {spelling} "
      "{d}, "
      "{rest};}}"{operands});
#endif
}}
)",
                     fmt::arg("more", call.a_in_registers ? ", typename A, int RA" : ""),
                     fmt::arg("name", function_name(call)), fmt::arg("type", dtype_name(call.d)), fmt::arg("a", a),
                     fmt::arg("meta", call.sparse ? ", i32 meta" : ""), fmt::arg("spelling", call.spelling),
                     fmt::arg("a_names", call.a_in_registers ? "a, a_at" : "a"),
                     fmt::arg("sparse", call.sparse ? ", meta" : ""), fmt::arg("accumulate", accumulate),
                     fmt::arg("d", d), fmt::arg("rest", rest), fmt::arg("operands", operands.text()));
}

std::string_view operand_name(DType type) { return type == f32 ? "tf32" : dtype_name(type); }

}  // namespace

std::string function_name(const MatrixCall& call) {
  std::string name = fmt::format("{}{}_m{}n{}k{}_{}", call.warpgroup ? "wgmma" : "mma", call.sparse ? "_sp" : "",
                                 call.m, call.n, call.k, operand_name(call.a));
  if (call.b != call.a) name += fmt::format("_{}", operand_name(call.b));
  return name;
}

std::string matrix_function(const MatrixCall& call) {
  return call.warpgroup ? wgmma_function(call) : mma_function(call);
}

}  // namespace kiln::compiler

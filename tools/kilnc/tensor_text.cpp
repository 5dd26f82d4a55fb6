#include "tools/kilnc/tensor_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <sstream>
#include <utility>

#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

using runtime::Expr;
using Exprs = std::vector<Expr>;

Expr term_of(const std::string& word, ops::FixedCall& call) {
  if (word[0] <= '9') return Expr::constant(std::stoll(word));
  const std::string name = word.substr(0, word.find('+'));
  const Expr size = {Expr::Op::dim,
                     std::ranges::find(call.sizes, name, &ops::FixedCall::Size::name) - call.sizes.begin()};
  if (size.value == std::ssize(call.sizes)) call.sizes.push_back({name});
  return name == word ? size : Expr::binary(Expr::Op::add, size, term_of(word.substr(name.size() + 1), call));
}

// Nothing for text that is not terms with an x between them.
std::optional<Exprs> terms_of(const std::string& text, ops::FixedCall& call) {
  const std::string term = R"((\d{1,12}|[A-Z][A-Z0-9_]*(\+\d{1,12})?))";
  if (text.size() > 200 || !std::regex_match(text, std::regex(term + "(x" + term + ")*"))) return std::nullopt;
  Exprs terms;
  std::istringstream words(text);
  for (std::string word; std::getline(words, word, 'x');) terms.push_back(term_of(word, call));
  return terms;
}

Expr folded(Expr::Op op, const Expr& a, const Expr& b) {
  if (op == Expr::Op::mul && a == Expr::constant(1)) return b;
  if (a.op != Expr::Op::constant || b.op != Expr::Op::constant) return Expr::binary(op, a, b);
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a.value, b.value, &product)) throw UsageError("a tensor is too large to address");
  return Expr::constant(op == Expr::Op::mul ? product : (a.value + b.value - 1) / b.value);
}

// Rows of 4-bit elements start at whole bytes.
Exprs row_major(const Exprs& extents, DType type) {
  const Expr two = Expr::constant(2);
  Exprs strides(extents.size(), Expr::constant(1));
  for (std::size_t axis = extents.size() - 1; axis > 0; --axis) {
    Expr& stride = strides[axis - 1] = folded(Expr::Op::mul, strides[axis], extents[axis]);
    if (bit_width(type) == 4 && axis + 1 == extents.size())
      stride = folded(Expr::Op::mul, folded(Expr::Op::ceil_div, stride, two), two);
  }
  return strides;
}

}  // namespace

TensorText::TensorText(const std::string& name, std::string text, ops::FixedCall& call)
    : transposed(text.ends_with(".T")) {
  const auto require = [&](bool holds) {
    if (holds) return;
    throw UsageError(
        fmt::format("{} is a tensor\n  help: give FILE.npy, or a type and shape such as bf16:16x4096, with any "
                    "strides after an @",
                    name));
  };
  const auto next = [&] { return text.substr(0, text.find_first_of(":@")); };
  const auto skip = [&] { text.erase(0, next().size() + 1); };
  if (transposed) text.resize(text.size() - 2);
  const auto other = std::ranges::find(call.tensors, next(), &ops::FixedCall::Tensor::name);
  const bool shares = other != call.tensors.end();
  if ((type = parse_dtype(next())) || shares) skip();
  const std::optional<Exprs> extents = type || shares ? terms_of(next(), call) : std::nullopt;
  const bool has_strides = extents && text.find('@') == next().size();
  if (extents) skip();

  if (text.ends_with(".npy")) {
    require(!shares && !has_strides);
    file = text;
    for (const Expr& extent : extents.value_or(Exprs())) {
      require(extent.op == Expr::Op::constant);
      (shape ? *shape : shape.emplace()).push_back(extent.value);
    }
    return;
  }
  require((shares || extents) && (has_strides || text.empty()));
  tensor = shares ? *other : ops::FixedCall::Tensor{.type = *type, .memory = static_cast<int>(call.tensors.size())};
  tensor.name = name;
  if (extents) tensor.extents = *extents;
  if (!shares) tensor.strides = row_major(tensor.extents, tensor.type);
  if (has_strides) tensor.strides = terms_of(text, call).value_or(Exprs());
  const std::size_t rank = tensor.extents.size();
  require(tensor.strides.size() == rank && (!transposed || rank > 1));
  if (!transposed) return;
  std::swap(tensor.extents[rank - 2], tensor.extents[rank - 1]);
  std::swap(tensor.strides[rank - 2], tensor.strides[rank - 1]);
}

}  // namespace kiln::kilnc

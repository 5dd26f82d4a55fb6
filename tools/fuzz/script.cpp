#include "tools/fuzz/script.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tools/fuzz/placement.h"

namespace kiln::fuzz {
namespace {

using fmt::format;

std::string list(const Terms& terms) {
  std::string text;
  for (const Term& term : terms) text += (text.empty() ? "" : ", ") + term.text;
  return text;
}

std::vector<Value> values(const Terms& terms) {
  std::vector<Value> all;
  for (const Term& term : terms) all.push_back(term.value);
  return all;
}

// For C++ integers and for Values.
template <class T>
T compute(std::string_view symbol, const T& a, const T& b) {
  const std::map<std::string_view, std::function<T()>> operations{{"+", [&] { return a + b; }},
                                                                  {"-", [&] { return a - b; }},
                                                                  {"*", [&] { return a * b; }},
                                                                  {"/", [&] { return a / b; }},
                                                                  {"%", [&] { return a % b; }},
                                                                  {"&", [&] { return a & b; }},
                                                                  {"|", [&] { return a | b; }},
                                                                  {"^", [&] { return a ^ b; }},
                                                                  {"<<", [&] { return a << b; }},
                                                                  {">>", [&] { return a >> b; }},
                                                                  {"<", [&] { return a < b; }},
                                                                  {">=", [&] { return a >= b; }},
                                                                  {"==", [&] { return a == b; }},
                                                                  {"!=", [&] { return a != b; }},
                                                                  {"min", [&] { return min(a, b); }},
                                                                  {"max", [&] { return max(a, b); }},
                                                                  {"floor_div", [&] { return floor_div(a, b); }},
                                                                  {"floor_mod", [&] { return floor_mod(a, b); }},
                                                                  {"ceil_div", [&] { return ceil_div(a, b); }}};
  return operations.at(symbol)();
}

std::string options_text(const GemmOptions& options) {
  std::vector<std::string> set;
  for (const auto& [name, value] : {std::pair("transpose_a", options.transpose_a),
                                    {"transpose_b", options.transpose_b},
                                    {"transpose_meta", options.transpose_meta},
                                    {"tf32", options.tf32},
                                    {"fast_accum", options.fast_accum}}) {
    if (value) set.push_back(format(".{} = true", name));
  }
  return set.empty() ? "" : format(", {{{}}}", fmt::join(set, ", "));
}

std::string options_text(const ReduceOptions& options) {
  return options.accumulate || options.abs
             ? format(", {{.accumulate = {}, .abs = {}}}", options.accumulate, options.abs)
             : "";
}

std::string layout_text(const FragmentLayout& layout) {
  std::vector<std::string> numbers;
  for (const auto* digits : {&layout.reg, &layout.lane, &layout.warp}) {
    std::vector<std::string> texts;
    for (const auto& [extent, axis, stride] : *digits) texts.push_back(format("{{{}, {}, {}}}", extent, axis, stride));
    numbers.push_back(format("{{{}}}", fmt::join(texts, ", ")));
  }
  return format("FragmentLayout{{{}}}", fmt::join(numbers, ", "));
}

}  // namespace

Term apply(std::string_view symbol, const Term& a, const Term& b) {
  if (a.literal && b.literal) return compute(symbol, *a.literal, *b.literal);
  if ((symbol == "+" && b.literal == 0) || (symbol == "*" && b.literal == 1)) return a;
  if (symbol == "+" && a.literal == 0) return b;
  const Value value = compute(symbol, a.value, b.value);
  if (symbol.size() > 2) return {value, format("{}({}, {})", symbol, a.text, b.text)};
  auto enclosed = [](const Term& term) { return term.compound ? format("({})", term.text) : term.text; };
  return {value, format("{} {} {}", enclosed(a), symbol, enclosed(b)), true};
}

Term as(DType type, const Term& term) {
  if (!term.literal && term.value.dtype() == type) return term;
  return {cast(type, term.value), format("cast({}, {})", dtype_name(type), term.text)};
}

Term as_bits(DType type, const Term& term) {
  return {bitcast(type, term.value), format("bitcast({}, {})", dtype_name(type), term.text)};
}

Term real(double number) { return {number, format("{:#}", number)}; }

Term call(std::string_view function, const Term& term) {
  const std::map<std::string_view, Value (*)(const Operand&)> functions{
      {"exp", exp},     {"exp2", exp2},
      {"log", log},     {"log2", log2},
      {"sqrt", sqrt},   {"rsqrt", rsqrt},
      {"tanh", tanh},   {"erf", erf},
      {"sin", sin},     {"cos", cos},
      {"floor", floor}, {"ceil", ceil},
      {"round", round}, {"rint", rint},
      {"abs", abs},     {"fast_tanh", fast_tanh},
      {"isnan", isnan}, {"sigmoid", [](const Operand& x) { return sigmoid(x.value()); }}};
  return {functions.at(function)(term.value), format("{}({})", function, term.text)};
}

Term fused(const Term& a, const Term& b, const Term& c) {
  return {fma(a.value, b.value, c.value), format("fma({})", list({a, b, c}))};
}

Term clamped(const Term& term, const Term& low, const Term& high) {
  return {clamp(term.value, low.value, high.value), format("clamp({})", list({term, low, high}))};
}

Term power(const Term& base, const Term& exponent) {
  return {pow(base.value, exponent.value), format("pow({})", list({base, exponent}))};
}

Term random_word(const Term& seed, const Term& counter, int word) {
  const std::string arguments = list({seed, counter});
  if (word == 4) return {random_uniform(seed.value, counter.value), format("random_uniform({})", arguments)};
  return {random_bits(seed.value, counter.value).at(word), format("random_bits({})[{}]", arguments, word)};
}

Term magnitude(const Term& term) {
  return term.literal ? Term(std::abs(*term.literal)) : Term(abs(term.value), format("abs({})", term.text));
}

Term choose(const Term& condition, const Term& then, const Term& otherwise) {
  return {select(condition.value, then.value, otherwise.value),
          format("select({})", list({condition, then, otherwise}))};
}

template <class Memory>
Term Place<Memory>::operator()(const Terms& indices) const {
  return {memory(values(indices)), format("{}({})", text, list(indices))};
}

template <class Memory>
Place<Memory> Place<Memory>::slice(const std::vector<Part>& parts) const {
  std::vector<Slice> slices;
  std::vector<std::string> texts;
  Shape rest;
  for (std::size_t axis = 0; axis < parts.size(); ++axis) {
    const Part& part = parts[axis];
    slices.push_back(part.empty()       ? Slice(all)
                     : part.size() == 1 ? Slice(part[0].value)
                                        : span(part[0].value, part[1].value));
    texts.push_back(part.empty() ? "all" : part.size() == 1 ? part[0].text : format("span({})", list(part)));
    if (part.size() != 1) rest.push_back(part.empty() ? shape[axis] : part[1].literal.value_or(shape[axis]));
  }
  if (rest.empty() && std::is_same_v<Memory, Tile>) rest.push_back(1);
  return {
      memory.slice(slices), format("{}.slice({})", text, fmt::join(texts, ", ")), root, type, rest, shared, is_large};
}

template struct Place<Tile>;
template struct Place<Tensor>;

Buffer reshaped(const Buffer& tile, const Shape& shape) {
  return {tile.memory.reshape(shape),
          format("{}.reshape({{{}}})", tile.text, fmt::join(shape, ", ")),
          tile.root,
          tile.type,
          shape,
          tile.shared,
          tile.is_large};
}

Buffer as_bits(DType type, const Buffer& tile) {
  const Tile view = tile.memory.bitcast(type);
  return {view, format("{}.bitcast({})", tile.text, dtype_name(type)), tile.root, type, view.shape(), tile.shared};
}

Script::Script(std::vector<Argument>& arguments) : arguments_(arguments) {
  for (const Argument& argument : arguments) {
    if (argument.kind == Argument::Kind::scalar) {
      scalars_.try_emplace(argument.extents[0], declared_scalar(argument.name, i32));
    } else {
      tensors_.push_back({declared_tensor(argument), argument.name, argument.name, argument.type, argument.extents});
    }
  }
}

Term Script::declared_scalar(const std::string& title, DType type) {
  write(format("Value {0} = scalar(\"{0}\", {1});", title, dtype_name(type)));
  return {scalar(title, type), title};
}

Tensor Script::declared_tensor(const Argument& argument) {
  const std::string& title = argument.name;
  const std::string_view type = dtype_name(argument.type);
  const Term address = argument.by_address ? declared_scalar(title + "_at", i64) : 0;
  Terms extents;
  for (const int extent : argument.extents) {
    extents.push_back(!argument.has_dims || argument.is_workspace() ? Term(extent)
                      : argument.by_address ? declared_scalar(format("{}_{}", title, extents.size()), i32)
                                            : declared_size(extent));
  }
  if (argument.by_address) {
    const Placement placement(argument);
    const Terms strides(placement.strides.begin(), placement.strides.end());
    write(format("Tensor {} = tensor_at({}, {}, {{{}}}, {{{}}});", title, address.text, type, list(extents),
                 list(strides)));
    return tensor_at(address.value, argument.type, values(extents), values(strides));
  }
  const bool reads = argument.kind == Argument::Kind::input, zeroed = argument.kind == Argument::Kind::zeroed_workspace;
  write(format("Tensor {0} = {1}(\"{0}\", {2}, {{{3}}}{4});", title,
               argument.is_workspace() ? "workspace"
               : reads                 ? "input"
                                       : "inout",
               type, list(extents), zeroed ? ", {.zeroed = true}" : ""));
  if (argument.is_workspace()) return workspace(title, argument.type, values(extents), {zeroed});
  return (reads ? input : inout)(title, argument.type, values(extents));
}

std::string Script::source() const {
  return "#include <kiln/language.h>\n\nusing namespace kiln;\n\nKernel fuzzed() {\n  return kernel(\"fuzzed\", [] "
         "{\n" +
         text_ + "  });\n}\nKILN_EXPORT(fuzzed);\n";
}

std::string Script::name(std::string_view stem) { return format("{}{}", stem, counts_[std::string(stem)]++); }

void Script::write(const std::string& line) { text_ += std::string(4 + 2 * depth_, ' ') + line + "\n"; }

void Script::indented(const Body& body) {
  ++depth_;
  body();
  --depth_;
}

Term Script::declared_size(int value) {
  if (!sizes_.contains(value)) {
    const std::string title = format("n{}", value);
    write(format("Value {0} = dim(\"{0}\");", title));
    sizes_.try_emplace(value, dim(title), title);
  }
  return sizes_.at(value);
}

Term Script::size(int value) { return sizes_.at(value); }

Global Script::tensor(Argument argument) {
  argument.name = name(argument.kind == Argument::Kind::input ? "X" : "Y");
  if (tensors_used_ < tensors_.size()) return tensors_[tensors_used_++];
  arguments_.push_back(argument);
  throw Restart();
}

Term Script::run_time(int value) {
  if (scalars_.contains(value)) return scalars_.at(value);
  arguments_.push_back(
      {format("{}{}", value < 0 ? "minus" : "s", std::abs(std::int64_t{value})), Argument::Kind::scalar, i32, {value}});
  throw Restart();
}

Terms Script::start_grid(const Term& x, const Term& y, int threads) {
  if (y.literal == 1) {
    write(format("auto [bx] = grid({{{}}}, {});", x.text, threads));
    return {{grid({x.value}, threads)[0], "bx"}, 0};
  }
  write(format("auto [bx, by] = grid({{{}}}, {});", list({x, y}), threads));
  const auto indices = grid({x.value, y.value}, threads);
  return {{indices[0], "bx"}, {indices[1], "by"}};
}

Term Script::let(const Term& term) {
  if (term.literal ||
      std::ranges::all_of(term.text, [](char letter) { return std::isalnum(letter) != 0 && letter != 'v'; }))
    return term;
  const std::string title = name("x");
  write(format("Value {} = {};", title, term.text));
  return {term.value, title};
}

template <class Memory>
Place<Memory> Script::let(Place<Memory> view) {
  const std::string title = name("part");
  write(format("{} {} = {};", std::is_same_v<Memory, Tile> ? "Tile" : "Tensor", title, view.text));
  view.text = title;
  return view;
}
template Buffer Script::let(Buffer);
template Global Script::let(Global);

Variable Script::variable(DType type, const Term& initial) {
  const std::string title = name("v");
  write(format("Var {} = var({}, {});", title, dtype_name(type), initial.text));
  return {std::make_shared<Var>(var(type, initial.value)), title};
}

void Script::assign(const Variable& variable, const Term& term) {
  write(format("{} = {};", variable.text, term.text));
  *variable.variable = term.value;
}

Buffer Script::tile(bool shared, DType type, const Shape& shape) {
  const std::string title = name(shared ? "h" : "r");
  write(format("Tile {} = {}({}, {{{}}});", title, shared ? "alloc_shared" : "fragment", dtype_name(type),
               fmt::join(shape, ", ")));
  return {
      shared ? alloc_shared(type, shape, {title}) : fragment(type, shape, {title}), title, title, type, shape, shared};
}

Buffer Script::tile(DType type, const Shape& shape, const FragmentLayout& layout) {
  const std::string title = name("r");
  write(format("Tile {} = fragment({}, {{{}}}, {{.layout = {}}});", title, dtype_name(type), fmt::join(shape, ", "),
               layout_text(layout)));
  return {fragment(type, shape, {title, layout}), title, title, type, shape};
}

Buffer Script::tile(DType type, const Shape& shape, const SharedLayout& layout) {
  const std::string title = name("h");
  write(format("Tile {} = alloc_shared({}, {{{}}}, {{.layout = SharedLayout{{{}, {}, {}}}}});", title, dtype_name(type),
               fmt::join(shape, ", "), layout.unit_axis, layout.line_bytes, layout.swizzled));
  return {alloc_shared(type, shape, {title, layout}), title, title, type, shape, true};
}

template <class Memory>
void Script::store(const Place<Memory>& place, const Terms& indices, const Term& term) {
  write(format("{}({}) = {};", place.text, list(indices), term.text));
  place.memory(values(indices)) = term.value;
}
template void Script::store(const Buffer&, const Terms&, const Term&);
template void Script::store(const Global&, const Terms&, const Term&);

template <class Memory>
void Script::update(std::string_view kind, const Place<Memory>& place, const Terms& indices, const Term& term) {
  write(format("atomic_{}({}({}), {});", kind, place.text, list(indices), term.text));
  const Element element = place.memory(values(indices));
  kind == "add"   ? atomic_add(element, term.value)
  : kind == "max" ? atomic_max(element, term.value)
                  : atomic_min(element, term.value);
}
template void Script::update(std::string_view, const Buffer&, const Terms&, const Term&);
template void Script::update(std::string_view, const Global&, const Terms&, const Term&);

Term Script::swap(const Global& place, const Terms& indices, const Term& expected, const Term& desired) {
  return let({atomic_cas(place.memory(values(indices)), expected.value, desired.value),
              format("atomic_cas({}({}), {})", place.text, list(indices), list({expected, desired}))});
}

void Script::fill(const Buffer& tile, const Term& term) {
  write(term.literal == 0 ? format("clear({});", tile.text) : format("fill({}, {});", tile.text, term.text));
  kiln::fill(tile.memory, term.value);
}

void Script::copy(const Buffer& from, const Buffer& to) {
  write(format("copy({}, {});", from.text, to.text));
  kiln::copy(from.memory, to.memory);
}

void Script::copy_in(const Global& from, const Terms& start, const Buffer& to) {
  write(format("copy({}.at({}), {});", from.text, list(start), to.text));
  kiln::copy(from.memory.at(values(start)), to.memory);
}

void Script::copy_out(const Buffer& from, const Global& to, const Terms& start) {
  write(format("copy({}, {}.at({}));", from.text, to.text, list(start)));
  kiln::copy(from.memory, to.memory.at(values(start)));
}

void Script::add_out(const Buffer& from, const Global& to, const Terms& start) {
  write(format("atomic_add({}.at({}), {});", to.text, list(start), from.text));
  atomic_add(to.memory.at(values(start)), from.memory);
}

void Script::gemm(const Buffer& a, const std::optional<Buffer>& meta, const Buffer& b, const Buffer& c,
                  const GemmOptions& options) {
  write(format("gemm{}({}, {}{}, {}{});", meta ? "_sp" : "", a.text, meta ? meta->text + ", " : "", b.text, c.text,
               options_text(options)));
  meta ? gemm_sp(a.memory, meta->memory, b.memory, c.memory, options)
       : kiln::gemm(a.memory, b.memory, c.memory, options);
}

void Script::along(std::string_view form, const Buffer& from, const Buffer& to, int axis,
                   const ReduceOptions& options) {
  write(format("{}({}, {}, {}{});", form, from.text, to.text, axis, options_text(options)));
  if (form == "reduce_sum") reduce_sum(from.memory, to.memory, axis, options);
  if (form == "reduce_max") reduce_max(from.memory, to.memory, axis, options);
  if (form == "reduce_min") reduce_min(from.memory, to.memory, axis, options);
  if (form == "cumsum") cumsum(from.memory, to.memory, axis);
}

void Script::combine(std::string_view symbol, int identity, const Buffer& from, const Buffer& to, int axis,
                     const ReduceOptions& options) {
  std::string body;
  auto function = [&](const Value& a, const Value& b) {
    const Term result = apply(symbol, {a, "a"}, {b, "b"});
    body = result.text;
    return result.value;
  };
  reduce(from.memory, to.memory, axis, identity, function, options);
  write(format("reduce({}, {}, {}, {}, [](Value a, Value b) {{ return {}; }}{});", from.text, to.text, axis, identity,
               body, options_text(options)));
}

void Script::sort(const Buffer& from, const Buffer& to, const std::optional<Buffer>& places, int axis,
                  bool descending) {
  const bool whole = from.shape == to.shape;
  write(format("{}({}, {}{}, {}, {{.{} = {}}});", whole ? "sort" : "top_k", from.text, to.text,
               places ? ", " + places->text : "", axis, whole ? "descending" : "least", whole == descending));
  if (whole && places) kiln::sort(from.memory, to.memory, places->memory, axis, {descending});
  if (whole && !places) kiln::sort(from.memory, to.memory, axis, {descending});
  if (!whole && places) top_k(from.memory, to.memory, places->memory, axis, {!descending});
  if (!whole && !places) top_k(from.memory, to.memory, axis, {!descending});
}

void Script::argmax(const Buffer& from, const Buffer& to, const Buffer& places, int axis) {
  write(format("reduce_argmax({}, {}, {}, {});", from.text, to.text, places.text, axis));
  reduce_argmax(from.memory, to.memory, places.memory, axis);
}

void Script::loop(const Loop<1>& range, const std::string& text, const std::function<void(const Term&)>& body) {
  const std::string title = name("k");
  write(format("for (Value {} : {}) {{", title, text));
  for (Value index : range) indented([&] { body({index, title}); });
  write("}");
}

void Script::serial(const Term& begin, const Term& end, const Term& step,
                    const std::function<void(const Term&)>& body) {
  const Terms bounds = step.literal != 1    ? Terms{begin, end, step}
                       : begin.literal != 0 ? Terms{begin, end}
                                            : Terms{end};
  loop(kiln::serial(begin.value, end.value, step.value), format("serial({})", list(bounds)), body);
}

void Script::pipelined(const Term& trips, int stages, const std::function<void(const Term&)>& body) {
  loop(kiln::pipelined(trips.value, stages), format("pipelined({}, {})", trips.text, stages), body);
}

void Script::parallel(const Terms& extents, const std::function<void(const Terms&)>& body,
                      const std::optional<FragmentLayout>& layout) {
  const std::vector<std::string> titles{"i", "j", "p", "q"};
  const std::string names = format("{}", fmt::join(titles.begin(), titles.begin() + std::ssize(extents), ", "));
  write(format("for ({} : parallel({}){}) {{", extents.size() == 1 ? "Value i" : "auto [" + names + "]", list(extents),
               layout ? format(".with_layout({})", layout_text(*layout)) : ""));
  auto run = [&](const auto& range) {
    for (const auto& indices : layout ? range.with_layout(*layout) : range) {
      Terms terms;
      if constexpr (std::is_convertible_v<decltype(indices), Value>) {
        terms.emplace_back(indices, titles[0]);
      } else {
        for (const Value& index : indices) terms.emplace_back(index, titles[terms.size()]);
      }
      indented([&] { body(terms); });
    }
  };
  const std::vector<Value> n = values(extents);
  if (n.size() == 1) run(kiln::parallel(n[0]));
  if (n.size() == 2) run(kiln::parallel(n[0], n[1]));
  if (n.size() == 3) run(kiln::parallel(n[0], n[1], n[2]));
  if (n.size() == 4) run(kiln::parallel(n[0], n[1], n[2], n[3]));
  write("}");
}

void Script::branch(const Term& condition, const Body& then, const Body& otherwise) {
  write(format("if_({}, [&] {{", condition.text));
  if (otherwise) {
    if_(
        condition.value, [&] { indented(then); },
        [&] {
          write("}, [&] {");
          indented(otherwise);
        });
  } else {
    if_(condition.value, [&] { indented(then); });
  }
  write("});");
}

void Script::break_if(const Term& condition) {
  write(format("break_if({});", condition.text));
  kiln::break_if(condition.value);
}

void Script::count_down(const Variable& variable, const Body& body) {
  write(format("while_([&] {{ return {} > 0; }}, [&] {{", variable.text));
  while_([&] { return *variable.variable > 0; },
         [&] {
           indented([&] {
             assign(variable, variable.read() - 1);
             body();
           });
         });
  write("});");
}

}  // namespace kiln::fuzz

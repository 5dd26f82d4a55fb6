#include "runtime/emulator/instrument.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "runtime/support/tokens.h"

namespace kiln::runtime::emulator {
namespace {

// Unrolling would only slow the build, and the emulator counts lines itself.
std::string without_hints(std::string_view source) {
  std::string text;
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    const std::string_view code = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
    if (!code.starts_with("#line") && !code.starts_with("#pragma")) text += line;
    text += '\n';
    source.remove_prefix(std::min(line.size() + 1, source.size()));
  }
  return text;
}

// Copies the source token by token, and adds to it on the way.
class Rewriter {
 public:
  explicit Rewriter(std::string_view source) : rest_(source) { look_ahead(); }

  Instrumented rewrite(std::string_view entry) {
    while (take() != "__global__") {
    }
    read_attributes(entry);
    // Under a name of Kiln's own, it cannot clash with what stands in for CUDA.
    result_.text.replace(result_.text.size() - entry.size(), entry.size(), "kiln_kernel");
    rewrite_parameters();
    take();
    result_.text += " KILN_ENTER";
    rest_of_block();
    while (!next_.empty()) take();
    std::string indices;
    for (int i = 0; i < result_.parameters; ++i) indices += fmt::format("{}{}", i > 0 ? ", " : "", i);
    result_.text += fmt::format(
        "\nextern \"C\" __attribute__((visibility(\"default\"))) void kiln_start(void* const* kiln_values) {{\n"
        "  kiln_guest::call<{}>(kiln_kernel, kiln_values);\n}}\n",
        indices);
    return std::move(result_);
  }

 private:
  void look_ahead() {
    const char* start = rest_.data();
    next_ = take_token(rest_);
    gap_ = {start, static_cast<std::size_t>(next_.data() - start)};
    line_ += static_cast<int>(std::ranges::count(gap_, '\n'));
  }

  std::string_view take() {
    if (next_.empty()) throw InternalError("the emulator cannot find the whole kernel in the printed source");
    const std::string_view token = next_;
    result_.text.append(gap_).append(token);
    look_ahead();
    return token;
  }

  int take_number() {
    const std::string_view token = take();
    int value = 0;
    std::from_chars(token.data(), token.data() + token.size(), value);
    return value;
  }

  void read_attributes(std::string_view entry) {
    for (std::string_view token = take(); token != entry; token = take()) {
      if (token == "__cluster_dims__") {
        take();
        result_.cluster = take_number();
      } else if (token == "__launch_bounds__") {
        take();
        result_.max_threads = take_number();
        if (take() == ",") result_.min_blocks = take_number();
      }
    }
  }

  void rewrite_parameters() {
    take();
    int angles = 0;
    bool constant = false;
    if (next_ != ")") result_.parameters = 1;
    while (next_ != ")") {
      const std::string_view token = take();
      angles += static_cast<int>(token == "<") - static_cast<int>(token == ">");
      constant = constant || token == "__grid_constant__" || token == "KILN_MAP";
      if (angles > 0) continue;
      if (token == ",") ++result_.parameters;
      if (constant && (next_ == "," || next_ == ")")) {
        result_.text.insert(result_.text.size() - token.size(), "& ");
        constant = false;
      }
    }
    take();
  }

  // Takes one token, or a whole bracketed group.
  void take_group() {
    int depth = 0;
    do {
      const char c = take()[0];
      depth += static_cast<int>(c == '(' || c == '[' || c == '{') - static_cast<int>(c == ')' || c == ']' || c == '}');
    } while (depth > 0);
  }

  void mark(std::string_view macro, int line) { result_.text += fmt::format(" {}({})", macro, line); }

  void rest_of_block() {
    while (next_ != "}") statement();
    take();
  }

  void braced_statement() {
    result_.text += " {";
    statement();
    result_.text += " }";
  }

  void loop_body(int line) {
    result_.text += " {";
    mark("KILN_TRIP", line);
    statement();
    mark("KILN_AT", line);
    result_.text += " }";
  }

  void statement() {
    const int line = line_;
    if (next_ == "{") {
      take();
      rest_of_block();
      return;
    }
    mark("KILN_AT", line);
    if (next_ == "KILN_UNROLL" || next_ == "KILN_NO_UNROLL") take();
    if (next_ == "if") {
      while (next_ != "(") take();
      take_group();
      braced_statement();
      if (next_ != "else") return;
      take();
      braced_statement();
    } else if (next_ == "for" || next_ == "while") {
      take();
      take_group();
      loop_body(line);
    } else {
      if (next_ == "do") {
        take();
        loop_body(line);
      }
      const bool declares_lambda = next_ == "auto";
      while (next_ != ";" && next_ != "}") declares_lambda&& next_ == "{" ? statement() : take_group();
      if (next_ == ";") take();
    }
  }

  std::string_view rest_, gap_, next_;  // `gap_` is the space before the token `next_`, and `rest_` follows it
  int line_ = 1;                        // of `next_`
  Instrumented result_;
};

}  // namespace

Instrumented instrument(std::string_view source, std::string_view entry) {
  const std::string text = without_hints(source);
  return Rewriter(text).rewrite(entry);
}

}  // namespace kiln::runtime::emulator

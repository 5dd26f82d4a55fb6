#include "compiler/codegen/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "compiler/codegen/expressions.h"
#include "compiler/codegen/inlining.h"
#include "compiler/codegen/launch_notes.h"
#include "compiler/codegen/lines.h"
#include "compiler/codegen/names.h"
#include "compiler/codegen/value_names.h"
#include "compiler/support/module.h"
#include "compiler/targets/target.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

class Printer {
 public:
  std::string print_kernel(simt::KernelOp kernel) {
    inlined_ = find_inlined(kernel);
    std::string entry = names_.take(kernel.getTitle());
    const std::string cluster =
        kernel.getCluster() > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", kernel.getCluster()) : "";
    const std::string blocks = kernel.getBlocksPerSm() > 0 ? fmt::format(", {}", kernel.getBlocksPerSm()) : "";
    add(kernel, fmt::format("extern \"C\" __global__ void{} __launch_bounds__({}{}) {}(", cluster, kernel.getThreads(),
                            blocks, entry));
    for (const BlockArgument parameter : kernel.getBody()->getArguments()) {
      const std::string text =
          simt::spelling(parameter.getType()) + " " + parameters.emplace_back(declare(parameter, "argument"));
      std::string& last = lines_.back().text;
      const bool is_first = parameter.getArgNumber() == 0;
      if (!is_first) last += ",";
      last.size() + text.size() + 4 > page_width ? add(kernel, "    " + text)
                                                 : void(last += is_first ? text : " " + text);
    }
    lines_.back().text += ") {";
    print_block(*kernel.getBody());
    add(kernel, "}");
    return entry;
  }

  const std::vector<Line>& lines() const { return lines_; }
  std::vector<std::string> parameters;  // their names

 private:
  void add(Operation* op, const std::string& text) {
    lines_.push_back({text.empty() ? text : std::string(2 * depth_, ' ') + text, line_of(op->getLoc())});
  }

  // `rest` has the name, and any initial value.
  void add_declaration(Operation* op, const std::string& type, const std::string& rest) {
    add(op, type + " " + rest + ";");
    if (type.find_first_of("*&") == std::string::npos) lines_.back().type_end = 2 * depth_ + type.size() + 1;
  }

  std::string declare(Value value, StringRef fallback) {
    const StringRef name = given_name(value);
    return (expressions_[value] = {names_.take(name.empty() ? fallback : name)}).text;
  }

  const std::string& text(Value value) { return expressions_[value].text; }

  void print_block(Block& block, function_ref<void(Operation*)> finish = nullptr) {
    const size_t mark = names_.mark();
    ++depth_;
    for (Operation& op : block) {
      if (op.hasTrait<OpTrait::IsTerminator>()) {
        if (finish) finish(&op);
      } else if (!print_statement(&op)) {
        print_value(&op, inlined_.contains(&op));
      }
    }
    --depth_;
    names_.release(mark);
  }

  void print_value(Operation* op, bool inlined) {
    constexpr size_t longest = 80;
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) { return expressions_[operand]; });
    const std::optional<Expression> expression = expression_for(op, operands);
    if (!expression) {
      op->emitOpError("has no form in CUDA C++");
    } else if (isa<arith::ConstantOp>(op) || (inlined && expression->text.size() <= longest)) {
      expressions_[op->getResult(0)] = *expression;
    } else if (op->use_empty()) {
      add(op, expression->text + ";");
    } else {
      const std::string type = simt::spelling(op->getResult(0).getType());
      add_declaration(op, type.ends_with('*') ? type + " const" : "const " + type,
                      declare(op->getResult(0), value_names_.of(op->getResult(0))) + " = " + expression->text);
    }
  }

  bool print_statement(Operation* op) {
    return llvm::TypeSwitch<Operation*, bool>(op)
        .Case<scf::ForOp, scf::IfOp, scf::WhileOp, simt::VariableOp, simt::SetOp, simt::RoutineOp, simt::CommentOp>(
            [&](auto typed) {
              print(typed);
              return true;
            })
        .Default(false);
  }

  void print(simt::CommentOp comment) {
    // A blank line ends a paragraph of some length.
    constexpr size_t least = 6;
    const auto is_own = [&](const Line& line) {
      return line.text.find_first_not_of(' ') >= 2 * size_t(depth_) && !StringRef(line.text).ltrim().starts_with("//");
    };
    if (lines_.size() > least && llvm::all_of(ArrayRef(lines_).take_back(least), is_own)) add(comment, "");
    add(comment, as_comment(comment.getText()));
  }

  void print(simt::VariableOp variable) {
    // Setting a narrow element reads the rest of its word.
    auto vector = dyn_cast<VectorType>(variable.getType().getContent());
    const std::string initial = variable.getInitial()                            ? " = " + text(variable.getInitial())
                                : vector && vector.getElementTypeBitWidth() < 32 ? " = {}"
                                                                                 : "";
    add_declaration(variable, simt::spelling(variable.getType()), declare(variable, "value") + initial);
  }

  void print(simt::SetOp set) {
    const std::string variable = text(set.getVariable()), value = text(set.getValue());
    if (!set.getIndex()) return add(set, fmt::format("{} = {};", variable, value));
    add(set, fmt::format("{}.{}({}, {});", variable, isa<VectorType>(set.getValue().getType()) ? "set_part" : "set",
                         text(set.getIndex()), value));
  }

  void print(simt::RoutineOp routine) {
    const std::string name = declare(routine, "routine");
    const size_t mark = names_.mark();
    const auto parameters = llvm::map_to_vector(routine.getBody()->getArguments(), [&](Value parameter) {
      return simt::spelling(parameter.getType()) + " " + declare(parameter, "argument");
    });
    add(routine, fmt::format("auto {} = [&]({}) __attribute__((always_inline)) {{", name, fmt::join(parameters, ", ")));
    print_block(*routine.getBody());
    add(routine, "};");
    names_.release(mark);
  }

  void declare_variables(Operation* op, ValueRange variables, ValueRange initial) {
    for (auto [index, variable] : llvm::enumerate(variables)) {
      const std::string start = initial.empty() ? "" : " = " + text(initial[index]);
      add_declaration(op, simt::spelling(variable.getType()), declare(variable, "carried") + start);
    }
  }

  void alias(ValueRange values, ValueRange variables) {
    for (auto [value, variable] : llvm::zip(values, variables))
      expressions_[value] = Expression(expressions_[variable]);
  }

  // All at once: a variable that is also a source is saved first.
  void assign(Operation* op, ValueRange variables, ValueRange values) {
    SmallVector<std::string> sources;
    for (auto [variable, value] : llvm::zip(variables, values)) {
      sources.push_back(text(value));
      if (value == variable || !llvm::is_contained(variables, value)) continue;
      sources.back() = names_.take("saved");
      add(op, fmt::format("const {} {} = {};", simt::spelling(value.getType()), sources.back(), text(value)));
    }
    for (auto [variable, source] : llvm::zip(variables, sources)) {
      if (text(variable) != source) add(op, fmt::format("{} = {};", text(variable), source));
    }
  }

  void print(scf::ForOp loop) {
    declare_variables(loop, loop.getRegionIterArgs(), loop.getInitArgs());
    alias(loop.getResults(), loop.getRegionIterArgs());
    const auto unroll = loop->getAttrOfType<IntegerAttr>(simt::unroll_attribute);
    if (unroll && unroll.getInt() > 1) add(loop, fmt::format("#pragma unroll {}", unroll.getInt()));
    const char* hint = !unroll || unroll.getInt() > 1 ? "" : unroll.getInt() == 0 ? "KILN_UNROLL " : "KILN_NO_UNROLL ";
    const size_t mark = names_.mark();
    const std::string index = declare(loop.getInductionVar(), "i"), step = text(loop.getStep());
    const std::string type = simt::spelling(loop.getInductionVar().getType()), end = text(loop.getUpperBound());
    const std::string next = loop->hasAttr(simt::saturating_attribute)
                                 ? fmt::format("{0} = advance<{1}>({0}, {2}, {3})", index, type, step, end)
                             : step == "1" || step == "1LL" ? "++" + index
                                                            : index + " += " + step;
    add(loop, hint + fmt::format("for ({0} {1} = {2}; {1} < {3}; {4}) {{", type, index, text(loop.getLowerBound()), end,
                                 next));
    const size_t opening = lines_.size();
    print_block(*loop.getBody(),
                [&](Operation* yield) { assign(yield, loop.getRegionIterArgs(), yield->getOperands()); });
    if (!join_lone_statement(opening)) add(loop, "}");
    names_.release(mark);
  }

  // Drops the brace of a body of one statement, which starts at line `opening`. It joins its head if it fits there.
  bool join_lone_statement(size_t opening) {
    const StringRef only = StringRef(lines_.back().text).ltrim();
    Line& head = lines_[opening - 1];
    if (lines_.size() != opening + 1 || !only.ends_with(";") || only.starts_with("//")) return false;
    head.text.resize(head.text.size() - 2);
    if (head.text.size() + only.size() >= page_width) return true;
    head = {head.text + " " + only.str(), lines_.back().where};
    lines_.pop_back();
    return true;
  }

  // Whether the lines from `opening` on are one `if` and nothing else.
  bool is_one_branch(size_t opening, Block& block) const {
    auto inner = dyn_cast_if_present<scf::IfOp>(block.getTerminator()->getPrevNode());
    const auto head = inner ? heads_.find(inner) : heads_.end();
    return head != heads_.end() && head->second.line == opening && block.getTerminator()->getNumOperands() == 0;
  }

  // Takes that `if` out of the body that holds it. `lead` replaces its text up to the condition.
  void lift_branch(size_t opening, const std::string& lead) {
    for (Line& line : MutableArrayRef(lines_).drop_front(opening)) {
      line.text.erase(0, 2);
      if (line.type_end > 0) line.type_end -= 2;
    }
    lines_[opening].text.replace(0, lines_[opening].text.find('(') + 1, lead);
    lines_.erase(lines_.begin() + static_cast<std::ptrdiff_t>(opening) - 1);
  }

  void print(scf::IfOp branch) {
    declare_variables(branch, branch.getResults(), {});
    auto finish = [&](Operation* yield) { assign(yield, branch.getResults(), yield->getOperands()); };
    auto is_idle = [&](Block* block) {
      return !block || (branch.getNumResults() == 0 &&
                        llvm::all_of(block->without_terminator(), llvm::IsaPred<arith::ConstantOp>));
    };
    const bool inverted = is_idle(branch.thenBlock()) && !is_idle(branch.elseBlock());
    const bool has_else = !inverted && !is_idle(branch.elseBlock());
    const Expression given = expressions_[branch.getCondition()];
    const Expression condition = inverted ? negation_of(given) : given;
    const bool chains = !has_else && !ends_an_else(branch) && condition.binding <= Expression::Binding::conjunction;
    const std::string indent(2 * depth_, ' ');
    add(branch, "if (" + condition.text + ") {");
    size_t opening = lines_.size();
    Block& first = inverted ? *branch.elseBlock() : *branch.thenBlock();
    print_block(first, finish);
    heads_[branch] = {opening - 1, chains};
    if (has_else) {
      add(branch, "} else {");
      opening = lines_.size();
      print_block(*branch.elseBlock(), finish);
      if (is_one_branch(opening, *branch.elseBlock())) return lift_branch(opening, indent + "} else if (");
    } else if (chains && is_one_branch(opening, first) && heads_[first.getTerminator()->getPrevNode()].chains) {
      return lift_branch(opening, indent + "if (" + condition.text + " && ");
    } else if (!ends_an_else(branch) && join_lone_statement(opening)) {
      return;
    }
    add(branch, "}");
  }

  // Such a branch may become an `else if`, which needs its braces.
  static bool ends_an_else(scf::IfOp branch) {
    auto outer = dyn_cast<scf::IfOp>(branch->getParentOp());
    const auto is_value = [](Operation& op) { return op.getNumResults() == 1 && op.getNumRegions() == 0; };
    return outer && outer.elseBlock() == branch->getBlock() && isa<scf::YieldOp>(branch->getNextNode()) &&
           std::all_of(branch->getBlock()->begin(), branch->getIterator(), is_value);
  }

  void print(scf::WhileOp loop) {
    declare_variables(loop, loop.getBeforeArguments(), loop.getInits());
    declare_variables(loop, loop.getResults(), {});
    alias(loop.getAfterArguments(), loop.getResults());
    add(loop, "while (true) {");
    // The body follows the test in one scope.
    print_block(*loop.getBeforeBody(), [&](Operation* test) {
      assign(test, loop.getResults(), test->getOperands().drop_front());
      add(test, fmt::format("if ({}) break;", negation_of(expressions_[test->getOperand(0)]).text));
      --depth_;
      print_block(*loop.getAfterBody(),
                  [&](Operation* yield) { assign(yield, loop.getBeforeArguments(), yield->getOperands()); });
      ++depth_;
    });
    add(loop, "}");
  }

  // Of a printed branch: its first line, and whether another condition can stand before its own.
  struct Head {
    size_t line;
    bool chains;
  };

  DenseSet<Operation*> inlined_;
  DenseMap<Operation*, Head> heads_;
  Names names_;
  ValueNames value_names_;
  DenseMap<Value, Expression> expressions_;
  std::vector<Line> lines_;
  int depth_ = 0;
};

}  // namespace

void print_cuda(simt::KernelOp kernel, std::span<const MatrixCall> calls, bool line_info, runtime::Program& program) {
  Printer printer;
  program.entry = printer.print_kernel(kernel);
  std::string text, code;
  std::vector<SourceLine> lines;
  for (const Line& line : fit_to_page(printer.lines())) {
    const bool is_code = !line.text.empty() && !StringRef(line.text).ltrim().starts_with("//");
    if (is_code) code += line.text + "\n";
    if (line_info && is_code && line.where.line > 0) {
      text += fmt::format("#line {} {}\n", line.where.line, as_file_name(line.where.file));
      lines.push_back(line.where);
    }
    text += line.text + "\n";
    lines.push_back(line.where);
  }
  std::vector<Line> notes;
  for (const std::string& note : launch_notes(program, printer.parameters)) notes.push_back({as_comment(note)});
  for (const Line& note : fit_to_page(notes)) program.source += note.text + "\n";
  program.source += runtime::prelude_opening +
                    prelude_for(code, calls, Target::named(program.arch).version, program.precise) +
                    runtime::prelude_closing;
  program.lines.assign(llvm::count(program.source, '\n'), {});
  llvm::append_range(program.lines, lines);
  program.source += text;
}

}  // namespace kiln::compiler

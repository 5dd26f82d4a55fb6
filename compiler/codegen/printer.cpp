#include "compiler/codegen/printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "compiler/codegen/expressions.h"
#include "compiler/codegen/names.h"
#include "compiler/support/module.h"
#include "compiler/targets/target.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

struct Line {
  std::string text;
  SourceLine where;
};

bool only_reads(Operation* op) {
  auto call = dyn_cast<simt::CallOp>(op);
  return isa<simt::GetOp>(op) || (call && call.getReadOnly());
}

// The ops of a block that are printed inside their one user's expression.
// A read moves only if no write lies in between.
DenseSet<Operation*> find_inlined(Block& block) {
  DenseSet<Operation*> inlined;
  DenseMap<Operation*, Operation*> statement;
  Operation* next_write = nullptr;
  for (Operation& op : llvm::reverse(block)) {
    statement[&op] = &op;
    const bool reads = only_reads(&op);
    if (op.getNumRegions() > 0 || (!reads && !isMemoryEffectFree(&op))) {
      if (!isa<simt::VariableOp, simt::CommentOp>(op)) next_write = &op;
      continue;
    }
    if (!op.hasOneUse() || op.user_begin()->getBlock() != &block || isa<NameLoc>(op.getLoc())) continue;
    Operation* user = *op.user_begin();
    Operation* home = statement[user];
    // These print an operand twice, or again in each trip, or between the assignments that it must come before.
    auto call = dyn_cast<simt::CallOp>(user);
    const bool repeats = isa<scf::ForOp, scf::WhileOp, scf::ConditionOp>(user) || (call && call.getPattern()) ||
                         (isa<scf::YieldOp>(user) && user->getNumOperands() > 1);
    if (repeats || (reads && next_write && next_write->isBeforeInBlock(home))) continue;
    statement[&op] = home;
    inlined.insert(&op);
  }
  return inlined;
}

class Printer {
 public:
  std::string print_kernel(simt::KernelOp kernel) {
    std::string entry = names_.take(kernel.getTitle());
    const std::string cluster =
        kernel.getCluster() > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", kernel.getCluster()) : "";
    const std::string blocks = kernel.getBlocksPerSm() > 0 ? fmt::format(", {}", kernel.getBlocksPerSm()) : "";
    add(kernel, fmt::format("extern \"C\" __global__ void{} __launch_bounds__({}{}) {}(", cluster, kernel.getThreads(),
                            blocks, entry));
    for (const BlockArgument parameter : kernel.getBody()->getArguments()) {
      if (parameter.getArgNumber() > 0) lines_.back().text += ",";
      add(kernel, fmt::format("    {} {}", simt::spelling(parameter.getType()), declare(parameter, "argument")));
    }
    lines_.back().text += ") {";
    print_block(*kernel.getBody());
    add(kernel, "}");
    return entry;
  }

  const std::vector<Line>& lines() const { return lines_; }

 private:
  void add(Operation* op, const std::string& text) {
    lines_.push_back({text.empty() ? text : std::string(2 * depth_, ' ') + text, line_of(op->getLoc())});
  }

  std::string declare(Value value, StringRef fallback) {
    auto name = dyn_cast<NameLoc>(value.getLoc());
    return (expressions_[value] = {names_.take(name ? name.getName().getValue() : fallback)}).text;
  }

  const std::string& text(Value value) { return expressions_[value].text; }

  void print_block(Block& block, function_ref<void(Operation*)> finish = nullptr) {
    const size_t mark = names_.mark();
    ++depth_;
    const DenseSet<Operation*> inlined = find_inlined(block);
    for (Operation& op : block) {
      if (op.hasTrait<OpTrait::IsTerminator>()) {
        if (finish) finish(&op);
      } else if (!print_statement(&op)) {
        print_value(&op, inlined.contains(&op));
      }
    }
    --depth_;
    names_.release(mark);
  }

  void print_value(Operation* op, bool inlined) {
    constexpr size_t longest = 70;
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
      add(op, fmt::format("{} {} = {};", type.ends_with('*') ? type + " const" : "const " + type,
                          declare(op->getResult(0), "v"), expression->text));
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
    if (!lines_.back().text.ends_with('{')) add(comment, "");
    add(comment, as_comment(comment.getText()));
  }

  void print(simt::VariableOp variable) {
    // Setting a narrow element reads the rest of its word.
    auto vector = dyn_cast<VectorType>(variable.getType().getContent());
    const std::string initial = variable.getInitial()                            ? " = " + text(variable.getInitial())
                                : vector && vector.getElementTypeBitWidth() < 32 ? " = {}"
                                                                                 : "";
    add(variable, fmt::format("{} {}{};", simt::spelling(variable.getType()), declare(variable, "v"), initial));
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
      add(op, fmt::format("{} {}{};", simt::spelling(variable.getType()), declare(variable, "carried"), start));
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
    if (auto unroll = loop->getAttrOfType<IntegerAttr>(simt::unroll_attribute)) {
      add(loop, unroll.getInt() == 0 ? "#pragma unroll" : fmt::format("#pragma unroll {}", unroll.getInt()));
    }
    const size_t mark = names_.mark();
    const std::string index = declare(loop.getInductionVar(), "i"), step = text(loop.getStep());
    const std::string type = simt::spelling(loop.getInductionVar().getType()), end = text(loop.getUpperBound());
    const std::string next = loop->hasAttr(simt::saturating_attribute)
                                 ? fmt::format("{0} = advance<{1}>({0}, {2}, {3})", index, type, step, end)
                             : step == "1" || step == "1LL" ? "++" + index
                                                            : index + " += " + step;
    add(loop,
        fmt::format("for ({0} {1} = {2}; {1} < {3}; {4}) {{", type, index, text(loop.getLowerBound()), end, next));
    print_block(*loop.getBody(),
                [&](Operation* yield) { assign(yield, loop.getRegionIterArgs(), yield->getOperands()); });
    add(loop, "}");
    names_.release(mark);
  }

  void print(scf::IfOp branch) {
    declare_variables(branch, branch.getResults(), {});
    auto finish = [&](Operation* yield) { assign(yield, branch.getResults(), yield->getOperands()); };
    auto is_idle = [&](Block* block) {
      return !block || (branch.getNumResults() == 0 &&
                        llvm::all_of(block->without_terminator(), llvm::IsaPred<arith::ConstantOp>));
    };
    const bool inverted = is_idle(branch.thenBlock()) && !is_idle(branch.elseBlock());
    add(branch, fmt::format(fmt::runtime(inverted ? "if (!({})) {{" : "if ({}) {{"), text(branch.getCondition())));
    const size_t opening = lines_.size();
    print_block(inverted ? *branch.elseBlock() : *branch.thenBlock(), finish);
    if (!inverted && !is_idle(branch.elseBlock())) {
      add(branch, "} else {");
      print_block(*branch.elseBlock(), finish);
    } else if (const StringRef only = StringRef(lines_.back().text).ltrim();
               lines_.size() == opening + 1 && !only.starts_with("//")) {
      Line& line = lines_[opening - 1];
      line = {line.text.substr(0, line.text.size() - 1) + only.str(), lines_.back().where};
      return lines_.pop_back();
    }
    add(branch, "}");
  }

  void print(scf::WhileOp loop) {
    declare_variables(loop, loop.getBeforeArguments(), loop.getInits());
    declare_variables(loop, loop.getResults(), {});
    alias(loop.getAfterArguments(), loop.getResults());
    add(loop, "while (true) {");
    // The body follows the test in one scope.
    print_block(*loop.getBeforeBody(), [&](Operation* test) {
      assign(test, loop.getResults(), test->getOperands().drop_front());
      add(test, fmt::format("if (!({})) break;", text(test->getOperand(0))));
      --depth_;
      print_block(*loop.getAfterBody(),
                  [&](Operation* yield) { assign(yield, loop.getBeforeArguments(), yield->getOperands()); });
      ++depth_;
    });
    add(loop, "}");
  }

  Names names_;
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
  for (const Line& line : printer.lines()) {
    const bool is_code = !line.text.empty() && !StringRef(line.text).ltrim().starts_with("//");
    if (is_code) code += line.text + "\n";
    if (line_info && is_code && line.where.line > 0) {
      text += fmt::format("#line {} {}\n", line.where.line, as_file_name(line.where.file));
      lines.push_back(line.where);
    }
    text += line.text + "\n";
    lines.push_back(line.where);
  }
  program.source = as_comment(fmt::format("{} for {}, printed by Kiln.", kernel.getTitle().str(), program.arch)) +
                   "\n\n" + prelude_for(code, calls, Target::named(program.arch).version, program.precise) + "\n";
  program.lines.assign(llvm::count(program.source, '\n'), {});
  llvm::append_range(program.lines, lines);
  program.source += text;
}

}  // namespace kiln::compiler

// The meaning of declarations, loops, branches and debugging, and the walk over the grid.
#include "compiler/reference/reference.h"

#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <cstdio>

#include "compiler/analysis/leaving.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/machine.h"
#include "compiler/support/attributes.h"
#include "compiler/support/module.h"
#include "runtime/support/fork_gate.h"

namespace kiln::reference {

using namespace mlir;

namespace {

struct Steps {
  void operator()() const {
    for (const Step& step : list) step();
  }

  std::vector<Step> list;
};

// Assigns all at once, as a loop may swap what it carries.
Step assignment(Machine& machine, ValueRange to, ValueRange from) {
  std::vector<std::pair<Code*, const Code*>> moves;
  for (const auto [target, source] : llvm::zip(to, from))
    moves.emplace_back(&machine.scalar(target), &machine.scalar(source));
  return [moves, saved = std::vector<Code>(moves.size())]() mutable {
    for (std::size_t each = 0; each < moves.size(); ++each) saved[each] = *moves[each].second;
    for (std::size_t each = 0; each < moves.size(); ++each) *moves[each].first = saved[each];
  };
}

Step print_step(Machine& machine, tile::PrintOp op) {
  return [format = op.getFormat(), values = machine.integers(op.getValues())] {
    std::string text;
    const Signed* next = values.list.begin();
    for (StringRef rest = format; !rest.empty();) {
      if (rest.consume_front("%lld")) {
        text += fmt::to_string(**next++);
      } else if (rest.consume_front("%llu")) {
        text += fmt::to_string(*(next++)->code);
      } else if (const int digits = rest.consume_front("%g")      ? 6
                                    : rest.consume_front("%.9g")  ? 9
                                    : rest.consume_front("%.17g") ? 17
                                                                  : 0) {
        text += fmt::format("{:.{}g}", number_of(f64, *(next++)->code), digits);
      } else {
        text += rest.front();
        rest = rest.drop_front(rest.front() == '%' ? 2 : 1);
      }
    }
    std::fwrite(text.data(), 1, text.size(), stdout);
  };
}

class Translator {
 public:
  explicit Translator(Machine& machine) : machine_(machine) {}

  // `yielded` receives the operands of the block's terminator.
  Steps block(llvm::iterator_range<Block::iterator> ops, ValueRange yielded = {}) {
    Steps steps;
    for (Operation& op : ops) {
      if (op.hasTrait<OpTrait::IsTerminator>()) {
        steps.list.push_back(assignment(machine_, yielded, op.getOperands().take_back(yielded.size())));
      } else if (!set_once(&op)) {
        steps.list.push_back(step(&op));
      }
    }
    return steps;
  }

 private:
  // Sets the result of an op that is the same all through the call.
  bool set_once(Operation* operation) {
    const runtime::Call& call = machine_.call;
    auto set = [&](std::uint64_t bits) {
      machine_.scalar(operation->getResult(0)) =
          truncated(bits, value_bits(tile::dtype_of(operation->getResult(0).getType())));
      return true;
    };
    return TypeSwitch<Operation*, bool>(operation)
        .Case([&](arith::ConstantOp op) { return set(tile::bits_of_constant(op.getValue())); })
        .Case([&](tile::SmCountOp) { return set(call.sm_count); })
        .Case([&](tile::DimOp) { return set(call.dims.at(dims_++)); })
        .Case([&](tile::ScalarOp) { return set(call.arguments.at(arguments_++).bits); })
        .Case([&](tile::TensorOp op) {
          const runtime::BoundArgument& argument = call.arguments.at(arguments_++);
          TensorState& tensor = machine_.tensor(op);
          tensor = {tile::dtype_of(op.getType()), 2 * reinterpret_cast<std::uint64_t>(argument.data)};
          for (int axis = 0; axis < op.getType().getRank(); ++axis) {
            tensor.axes.push_back({argument.extents.at(axis), argument.strides.at(axis), 0, argument.extents.at(axis)});
          }
          return true;
        })
        .Default(false);
  }

  Step serial(scf::ForOp op) {
    const Value flag = compiler::going_flag(op);
    return [begin = machine_.integer(op.getLowerBound()), end = machine_.integer(op.getUpperBound()),
            step = machine_.integer(op.getStep()), &index = machine_.scalar(op.getInductionVar()),
            enter = assignment(machine_, op.getRegionIterArgs(), op.getInitArgs()),
            body = block(*op.getBody(), op.getRegionIterArgs()), going = flag ? &machine_.scalar(flag) : nullptr,
            leave = assignment(machine_, op.getResults(), op.getRegionIterArgs())] {
      enter();
      for (std::int64_t now = *begin; now < *end && (!going || *going != 0);) {
        index = truncated(now, begin.width);
        body();
        if (__builtin_add_overflow(now, *step, &now)) break;
      }
      leave();
    };
  }

  Step repeat(scf::WhileOp op) {
    return [&condition = machine_.scalar(op.getConditionOp().getCondition()),
            enter = assignment(machine_, op.getBeforeArguments(), op.getInits()),
            test = block(*op.getBeforeBody(), op.getAfterArguments()),
            body = block(*op.getAfterBody(), op.getBeforeArguments()),
            leave = assignment(machine_, op.getResults(), op.getAfterArguments())] {
      enter();
      while (test(), condition != 0) body();
      leave();
    };
  }

  Step branch(scf::IfOp op) {
    return [&condition = machine_.scalar(op.getCondition()), then = block(*op.thenBlock(), op.getResults()),
            otherwise = op.elseBlock() ? block(*op.elseBlock(), op.getResults()) : Steps()] {
      condition != 0 ? then() : otherwise();
    };
  }

  Step parallel(tile::ParallelOp op) {
    SmallVector<Code*> registers;
    for (const Value index : op.getBody()->getArguments()) registers.push_back(&machine_.scalar(index));
    return [registers, &conflicts = machine_.conflicts, shape = op.getShape(), body = block(*op.getBody())] {
      conflicts.start_loop(shape);
      for_each_index(shape, [&](ArrayRef<std::int64_t> indices) {
        for (std::size_t axis = 0; axis < indices.size(); ++axis) *registers[axis] = indices[axis];
        body();
        conflicts.next_iteration();
      });
    };
  }

  Step combiner(tile::CombinerOp op) {
    Block& body = *op.getBody();
    machine_.combiner(op) = [&first = machine_.scalar(body.getArgument(0)),
                             &second = machine_.scalar(body.getArgument(1)),
                             &result = machine_.scalar(body.getTerminator()->getOperand(0)),
                             steps = block(body.without_terminator())](Code a, Code b) {
      first = a;
      second = b;
      steps();
      return result;
    };
    return [] {};
  }

  Step step(Operation* operation) {
    return TypeSwitch<Operation*, Step>(operation)
        .Case([&](scf::ForOp op) { return serial(op); })
        .Case([&](scf::WhileOp op) { return repeat(op); })
        .Case([&](scf::IfOp op) { return branch(op); })
        .Case([&](tile::ParallelOp op) { return parallel(op); })
        .Case([&](tile::CombinerOp op) { return combiner(op); })
        .Case([&](tile::PrintOp op) { return print_step(machine_, op); })
        .Case([&](tile::AssertOp op) {
          return
              [&machine = machine_, operation, text = op.getText(), &condition = machine_.scalar(op.getCondition())] {
                if (condition == 0) machine.fail(operation, "assertion failed: " + text.str(), {});
              };
        })
        .Case([&](tile::CheckOp op) {
          return [&machine = machine_, op, value = machine_.integer(op.getValue())]() mutable {
            if (*value >= op.getLow() && *value <= op.getHigh()) return;
            machine.fail(op, op.getText().str(), "store it in a wider type", {fmt::format("it is {}", *value)});
          };
        })
        .Case([&](tile::InlineOp) -> Step {
          machine_.fail(operation, "the reference interpreter cannot run inline CUDA", "use the emulator or a GPU");
        })
        .Default([&](Operation* op) {
          for (const auto translate : {arithmetic_step, memory_step, whole_tile_step}) {
            if (Step found = translate(machine_, op)) return found;
          }
          throw InternalError("the reference interpreter does not know " + op->getName().getStringRef().str());
        });
  }

  Machine& machine_;
  std::size_t dims_ = 0, arguments_ = 0;
};

void run(tile::KernelOp kernel, const runtime::Call& call) {
  Machine machine(call);
  Translator translator(machine);
  tile::GridOp grid = *kernel.getOps<tile::GridOp>().begin();
  const Steps declarations = translator.block({kernel.getBody()->begin(), grid->getIterator()});
  const Steps statements = translator.block({std::next(grid->getIterator()), kernel.getBody()->end()});
  declarations();

  Indices extents = *machine.integers(grid.getExtents());
  if (llvm::any_of(extents, [](std::int64_t extent) { return extent <= 0; })) return;
  std::ranges::reverse(extents);  // x runs fastest
  for_each_index(extents, [&](ArrayRef<std::int64_t> indices) {
    machine.block.assign(indices.rbegin(), indices.rend());
    for (const auto [result, index] : llvm::zip(grid.getIndices(), machine.block)) machine.scalar(result) = index;
    statements();
  });
  std::fflush(stdout);
}

}  // namespace
}  // namespace kiln::reference

void kiln::compiler::run_reference(const Kernel& kernel, const runtime::Call& call) {
  std::optional<runtime::ForkGuard> guard(std::in_place);
  const auto context = make_context();
  const mlir::OwningOpRef<tile::KernelOp> program = parse_kernel(*context, kernel.mlir());
  if (call.wide) (*program)->setAttr(wide_attribute, mlir::UnitAttr::get(context.get()));
  widen_indices(*program);
  guard.reset();
  reference::run(*program, call);
}

// Records loops and branches. Each body is traced into a region of its own, and its op is made when it closes, once it
// is known which variables it assigns.
#include "compiler/frontend/control.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

#include "compiler/analysis/facts.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/scalars.h"
#include "compiler/frontend/tiles.h"

namespace kiln {

using namespace frontend;
namespace scf = mlir::scf;

namespace {

using Variables = llvm::SetVector<std::uint64_t>;
using Values = llvm::SmallVector<mlir::Value>;

Values read_all(Trace& trace, const Variables& variables) {
  Values values;
  for (const std::uint64_t variable : variables) values.push_back(trace.read(variable));
  return values;
}

void write_all(Trace& trace, const Variables& variables, mlir::ValueRange values) {
  for (const auto [variable, value] : llvm::zip(variables, values)) trace.write(variable, value);
}

// Ends a closed scope with a terminator that takes `leading`, and then the last values of `variables`, whose first
// values are `initial`.
template <class Terminator, class... Leading>
void terminate(Trace& trace, Scope& body, const Variables& variables, const Values& initial, Leading... leading) {
  Values last;
  for (const auto [variable, first] : llvm::zip(variables, initial))
    last.push_back(body.values.lookup_or(variable, first));
  const mlir::OpBuilder::InsertionGuard guard(trace.builder());
  trace.builder().setInsertionPointToEnd(&body.block());
  trace.make<Terminator>(leading..., last);
}

// Ends a closed loop body. After its own `kept` block arguments it gets one for each of `carried`, and no others.
template <class Terminator, class... Leading>
void terminate_loop(Trace& trace, Scope& body, unsigned kept, const Variables& carried, Leading... leading) {
  mlir::Block& block = body.block();
  const unsigned touched = block.getNumArguments() - kept;
  Values arguments;
  for (const mlir::Value outer : read_all(trace, carried)) {
    arguments.push_back(block.addArgument(outer.getType(), trace.location()));
  }
  terminate<Terminator>(trace, body, carried, arguments, leading...);
  for (auto [variable, argument] : body.arguments) {
    const auto* found = llvm::find(carried, variable);
    argument.replaceAllUsesWith(found == carried.end() ? trace.read(variable) : arguments[found - carried.begin()]);
  }
  block.eraseArguments(kept, touched);
}

// Makes the op of a branch from its closed sides.
void finish_branch(Trace& trace, mlir::Value condition, Scope& then, Scope* otherwise) {
  Variables changed = then.assigned;
  if (otherwise) changed.set_union(otherwise->assigned);
  std::unique_ptr<Scope> empty;
  if (!otherwise && !changed.empty()) otherwise = (empty = trace.close(trace.open(Scope::Kind::branch).id)).get();
  const Values before = read_all(trace, changed);
  auto op = trace.make<scf::IfOp>(mlir::ValueRange(before).getTypes(), condition, false, false);
  terminate<scf::YieldOp>(trace, then, changed, before);
  op.getThenRegion().takeBody(*then.region);
  if (otherwise) {
    terminate<scf::YieldOp>(trace, *otherwise, changed, before);
    op.getElseRegion().takeBody(*otherwise->region);
  }
  write_all(trace, changed, op.getResults());
}

// The variable that `break_if` clears. A loop carries it only if that may happen.
std::uint64_t declare_going(Trace& trace) {
  return trace.declare_variable({constant(trace, boolean, 1), boolean}, nullptr).number;
}

// Puts the rest of the current body into a branch, which is taken unless the loop has been left.
void guard_rest(Trace& trace, std::uint64_t going) {
  const mlir::Value condition = trace.read(going);
  const std::uint64_t body = trace.scope().body;
  const Here start = trace.scope().where;
  Scope& guard = trace.open(Scope::Kind::branch);
  guard.body = body;
  guard.where = start;
  guard.finish = [&trace, condition](Scope& rest) { finish_branch(trace, condition, rest, nullptr); };
}

// Ends the scope `id`, after the guards in it.
std::unique_ptr<Scope> close_body(Trace& trace, std::uint64_t id) {
  while (trace.scope().id != id && trace.scope().body == id) {
    const std::unique_ptr<Scope> rest = trace.close(trace.scope().id);
    rest->finish(*rest);
  }
  return trace.close(id);
}

// Makes a finished block of a loop do nothing once `going` is false. Its terminator then takes `otherwise`.
void guard_block(Trace& trace, mlir::Block& block, mlir::Value going, mlir::ValueRange otherwise) {
  const mlir::OpBuilder::InsertionGuard guard(trace.builder());
  mlir::Operation* last = block.getTerminator();
  trace.builder().setInsertionPoint(last);
  auto branch = trace.make<scf::IfOp>(last->getOperandTypes(), going, true, true);
  branch.thenBlock()->getOperations().splice(branch.thenBlock()->end(), block.getOperations(), block.begin(),
                                             branch->getIterator());
  trace.builder().setInsertionPointToEnd(branch.thenBlock());
  trace.make<scf::YieldOp>(last->getOperands());
  trace.builder().setInsertionPointToEnd(branch.elseBlock());
  trace.make<scf::YieldOp>(otherwise);
  last->setOperands(branch.getResults());
}

// Opens an scf.for over i32 or i64 with a positive step, and gives its index.
Value open_for(Trace& trace, DType type, const Value& begin, const Value& end, const Value& step,
               std::optional<int> stages = {}) {
  const Values bounds{operand_as(trace, begin, type), operand_as(trace, end, type), operand_as(trace, step, type)};
  const std::uint64_t going = declare_going(trace);
  Scope& scope = trace.open(Scope::Kind::loop);
  scope.going = going;
  scope.finish = [&trace, bounds, stages, going](Scope& body) {
    auto op = trace.make<scf::ForOp>(bounds[0], bounds[1], bounds[2], read_all(trace, body.assigned));
    if (stages) op->setAttr(tile::stages_attribute, trace.builder().getI32IntegerAttr(*stages));
    terminate_loop<scf::YieldOp>(trace, body, 1, body.assigned);
    op.getRegion().takeBody(*body.region);
    // The loop keeps its bounds, and so its index stays one. Those who run it skip the trips that do nothing.
    for (const auto [variable, argument] : llvm::zip(body.assigned, op.getRegionIterArgs())) {
      if (variable == going) guard_block(trace, *op.getBody(), argument, op.getRegionIterArgs());
    }
    write_all(trace, body.assigned, op.getResults());
  };
  return trace.wrap({scope.block().addArgument(trace.type(type), trace.location()), type});
}

void need_integer(Trace& trace, DType type) {
  if (!is_integer(type)) {
    trace.refuse(fmt::format("a loop's bounds must be integers, but are {}", dtype_name(type)), "use cast(i32, ...)");
  }
}

Value open_serial(Trace& trace, const detail::LoopPlan& plan) {
  if (plan.layout) trace.refuse("only a parallel loop has a layout", "remove with_layout");
  if (plan.stages.value_or(0) < 0)
    trace.refuse(fmt::format("a loop cannot have {} stages", *plan.stages), "give 0 or more");
  auto here = [&](const Value& value) { return Operand(value, plan.where); };
  const DType type = common_type(trace, plan.bounds), wide = index_type(type);
  need_integer(trace, type);
  auto widened = [&](const Value& bound) { return here(trace.wrap({operand_as(trace, bound, wide), wide})); };
  const Operand begin = widened(plan.bounds[0]), end = widened(plan.bounds[1]), step = widened(plan.bounds[2]);
  const auto known = known_integer(trace, step.value());
  if (known == 0) trace.refuse("a loop's step cannot be 0", "use while_ for a loop without a count");

  const mlir::Value given = scalar_of(trace, step.value()).value;
  if (known > 0 || given.getDefiningOp<tile::SmCountOp>()) {
    const auto stages = trace.enclosing_parallel() ? std::nullopt : plan.stages;
    return cast(type, here(open_for(trace, wide, begin.value(), end.value(), step.value(), stages)));
  }

  // A loop that counts down counts up over -1 - i, which never overflows.
  const compiler::Facts steps = compiler::facts_of(given);
  const Operand down = steps.low >= 0 ? here(false) : here(step < here(0));
  auto turned = [&](const Operand& index) { return select(down, here(here(-1) - index), index); };
  const Value first = turned(begin), last = turned(here(select(here(step == here(0)), begin, end)));
  // No number has the size of the least step. That loop steps by 1 less, and makes up for it in its second trip.
  const std::int64_t most = llvm::maxIntN(bit_width(wide));
  const bool may_be_least = steps.low < -most;
  auto if_least = [&](const Value& holds) { return here(cast(wide, here(here(step < here(-most)) && here(holds)))); };
  const Value size = max(abs(here(max(step.value(), -most, plan.where))), 1, plan.where);
  const Value limit =
      may_be_least ? here(last) - if_least(here(here(min(first, most - 1, plan.where)) + here(1)) < here(last)) : last;
  const Operand count = here(open_for(trace, wide, first, limit, size));
  const Value index = turned(may_be_least ? here(count + if_least(count != here(first))) : count);
  const auto common =
      static_cast<int>(std::min(steps.multiple, compiler::facts_of(scalar_of(trace, begin.value()).value).multiple));
  return cast(type, here(common > 1 ? multiple_of(here(index), common) : index));
}

std::vector<Value> open_fixed_parallel(Trace& trace, const llvm::SmallVector<std::int64_t>& shape,
                                       const std::optional<FragmentLayout>& given) {
  const auto layout = given ? layout_attribute(trace, *given, shape) : nullptr;
  Scope& scope = trace.open(Scope::Kind::parallel);
  scope.finish = [&trace, shape, layout](Scope& body) {
    trace.make<tile::ParallelOp>(shape, layout).getBodyRegion().takeBody(*body.region);
  };
  std::vector<Value> indices;
  while (indices.size() < shape.size()) {
    indices.push_back(trace.wrap({scope.block().addArgument(trace.type(i32), trace.location()), i32}));
  }
  return indices;
}

// A loop with run-time or huge extents becomes serial loops over chunks, around a parallel loop with a guard.
std::vector<Value> open_chunked_parallel(Trace& trace, const detail::LoopPlan& plan) {
  if (plan.layout) {
    trace.refuse("a parallel loop with a layout needs constant extents that a tile could have", "remove with_layout");
  }
  auto here = [&](const Value& value) { return Operand(value, plan.where); };
  const std::size_t rank = plan.bounds.size();
  llvm::SmallVector<std::int64_t> chunk(rank);
  // Each thread gets 16 bytes even of the narrowest elements.
  const auto grids = trace.kernel_block().getOps<tile::GridOp>();
  std::int64_t room = std::int64_t{16} * (grids.empty() ? layout::warp_size : (*grids.begin()).getThreads());
  for (std::size_t axis = rank; axis-- > 0;) {
    // An axis of run-time length leaves the constant ones before it all of theirs, and each other one 16.
    std::int64_t guess = room;
    for (const Value& extent : llvm::ArrayRef(plan.bounds).take_front(axis))
      guess /= std::clamp<std::int64_t>(known_integer(trace, extent).value_or(16), 1, 16);
    chunk[axis] = std::clamp<std::int64_t>(
        known_integer(trace, plan.bounds[axis]).value_or(std::max<std::int64_t>(guess / 16 * 16, 16)), 1, room);
    room /= chunk[axis];
  }

  const std::uint64_t outside = trace.scope().id;
  std::vector<Value> starts, rests;
  for (const auto [extent, size] : llvm::zip(plan.bounds, chunk)) {
    const DType type = index_type(extent.dtype(Here()));
    const Operand whole = here(cast(type, here(extent)));
    const bool is_inner = trace.scope().id != outside;
    starts.push_back(here(open_for(trace, type, 0, ceil_div(whole, here(size)), 1)) * here(size));
    rests.push_back(whole - here(starts.back()));
    trace.scope().closes_parent = is_inner;
    trace.scope().finish = [&trace, finish = trace.scope().finish](Scope& body) {
      mlir::Block& block = body.block();
      finish(body);
      block.getParentOp()->setAttr(tile::chunks_attribute, trace.builder().getUnitAttr());
    };
  }
  const std::vector<Value> offsets = open_fixed_parallel(trace, chunk, {});
  trace.scope().closes_parent = true;
  Value inside = true;
  for (const auto [offset, rest] : llvm::zip(offsets, rests))
    inside = here(here(inside) && here(here(offset) < here(rest)));

  const mlir::Value condition = scalar_of(trace, inside).value;
  Scope& guard = trace.open(Scope::Kind::branch);
  guard.finish = [&trace, condition](Scope& body) { finish_branch(trace, condition, body, nullptr); };
  guard.closes_parent = true;
  std::vector<Value> indices;
  for (const auto [start, offset] : llvm::zip(starts, offsets)) indices.push_back(here(start) + here(offset));
  return indices;
}

std::vector<Value> open_parallel(const detail::LoopPlan& plan) {
  Trace& trace = tile_operation(plan.where, "parallel");
  llvm::SmallVector<std::int64_t> shape;
  std::int64_t room = most_tile_elements;
  for (const Value& extent : plan.bounds) {
    need_integer(trace, extent.dtype(Here()));
    shape.push_back(known_integer(trace, extent).value_or(0));
    room = shape.back() > 0 ? room / shape.back() : 0;
  }
  const std::vector<Value> wide =
      room > 0 ? open_fixed_parallel(trace, shape, plan.layout) : open_chunked_parallel(trace, plan);
  std::vector<Value> indices;
  for (const auto [index, extent] : llvm::zip(wide, plan.bounds)) {
    indices.push_back(cast(extent.dtype(Here()), {index, plan.where}));
  }
  return indices;
}

}  // namespace

std::unique_ptr<Scope> frontend::trace_body(Trace& trace, Scope::Kind kind, llvm::function_ref<void()> body) {
  const std::uint64_t id = trace.open(kind).id;
  try {
    body();
    return close_body(trace, id);
  } catch (...) {
    trace.abandon(id);
    throw;
  }
}

void frontend::for_each_element(llvm::ArrayRef<std::int64_t> shape, Here where,
                                llvm::function_ref<void(const std::vector<Value>&)> body) {
  struct Iteration : detail::Trip {
    using Trip::index;
    using Trip::Trip;
  } iteration(detail::LoopPlan{{shape.begin(), shape.end()}, true, {}, {}, where});
  std::vector<Value> indices;
  while (indices.size() < shape.size()) indices.push_back(iteration.index(indices.size()));
  body(indices);
  ++iteration;
}

detail::Trip::Trip(const LoopPlan& plan) {
  Trace& trace = Trace::at(plan.where);
  const std::uint64_t outside = trace.scope().id;
  try {
    indices_ = plan.parallel ? open_parallel(plan) : std::vector{open_serial(trace, plan)};
  } catch (...) {
    while (trace.scope().id != outside) trace.abandon(trace.scope().id);
    throw;
  }
  scope_ = trace.scope().id;
}

detail::Trip::~Trip() {
  if (Trace* trace = Trace::current()) trace->abandon(scope_);
}

void detail::Trip::operator++() {
  Trace& trace = Trace::at(Here());
  while (scope_ != 0) {
    const std::unique_ptr<Scope> body = close_body(trace, scope_);
    body->finish(*body);
    scope_ = body->closes_parent ? trace.scope().id : 0;
  }
}

void detail::branch(const Operand& condition, Callback<void> then, const Callback<void>* otherwise) {
  Trace& trace = Trace::at(condition.where());
  const mlir::Value test = assigned_as(trace, condition.value(), boolean);
  const auto first = trace_body(trace, Scope::Kind::branch, then);
  const auto second = otherwise ? trace_body(trace, Scope::Kind::branch, *otherwise) : nullptr;
  finish_branch(trace, test, *first, second.get());
  const auto going = trace.beyond_branches().going;
  if (going && (first->assigned.contains(*going) || (second && second->assigned.contains(*going))))
    guard_rest(trace, *going);
}

void break_if(const Operand& condition) {
  Trace& trace = Trace::at(condition.where());
  const Scope& loop = trace.beyond_branches();
  if (loop.kind == Scope::Kind::parallel) {
    trace.refuse("break_if cannot leave a parallel loop", "guard the rest of the body with if_",
                 {fmt::format("the iterations of the loop at line {} have no order", loop.where.line())});
  }
  if (!loop.going) {
    trace.refuse("break_if must be in the body of a serial, pipelined or while_ loop",
                 "guard what follows it with if_ instead");
  }
  trace.write(*loop.going, scalar_of(trace, !condition).value);
  guard_rest(trace, *loop.going);
}

void detail::repeat(Callback<Value> test, Callback<void> body, Here where) {
  Trace& trace = Trace::at(where);
  mlir::Value condition;
  const auto before = trace_body(trace, Scope::Kind::loop, [&] { condition = assigned_as(trace, test(), boolean); });
  const std::uint64_t going = declare_going(trace);
  const auto after = trace_body(trace, Scope::Kind::loop, [&] {
    trace.scope().going = going;
    body();
  });
  Variables carried = before->assigned;
  carried.set_union(after->assigned);
  const Values initial = read_all(trace, carried);
  auto op = trace.make<scf::WhileOp>(mlir::ValueRange(initial).getTypes(), initial);
  terminate_loop<scf::ConditionOp>(trace, *before, 0, carried, condition);
  terminate_loop<scf::YieldOp>(trace, *after, 0, carried);
  op.getBefore().takeBody(*before->region);
  op.getAfter().takeBody(*after->region);
  for (const auto [variable, argument] : llvm::zip(carried, op.getBeforeArguments())) {
    if (variable != going) continue;
    Values leaving{argument};
    llvm::append_range(leaving, op.getBeforeArguments());
    guard_block(trace, *op.getBeforeBody(), argument, leaving);
  }
  write_all(trace, carried, op.getResults());
}

}  // namespace kiln

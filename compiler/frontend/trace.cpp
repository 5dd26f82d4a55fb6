#include "compiler/frontend/trace.h"

#include <atomic>

#include "compiler/frontend/limits.h"

namespace kiln {
namespace frontend {
namespace {

thread_local Trace* current_trace = nullptr;
// Later scopes have larger ids, in all traces.
std::atomic<std::uint64_t> next_scope{1};

}  // namespace

SourceLine line_of(Here where) { return {where.file_name(), static_cast<int>(where.line())}; }

Trace::Trace(Here where)
    : context_(compiler::make_context()), builder_(context_.get()), outer_(current_trace), where_(where) {
  id_ = open(Scope::Kind::kernel).id;
  current_trace = this;
}

Trace::~Trace() {
  current_trace = outer_;
  while (!scopes_.empty()) scopes_.pop_back();  // inner ops use outer values
}

Trace* Trace::current() noexcept { return current_trace; }

Trace& Trace::at(Here where) {
  if (!current_trace) {
    throw Error(line_of(where), "this form is used outside a kernel", "move it into the body given to kernel()");
  }
  Trace& trace = *current_trace;
  if (trace.cut_short_) {
    throw Error(line_of(*trace.cut_short_), "the body of this loop or branch was left before its end",
                "leave a loop with break_if, or guard the rest of the body with if_",
                {"a C++ break, return or exception acts while tracing, when the body runs only once"});
  }
  if (where.line() != 0) trace.where_ = where;
  return trace;
}

void Trace::refuse(const std::string& message, const std::string& help, const std::vector<std::string>& notes) const {
  throw Error(line_of(where_), message, help, notes);
}

// Compilers disagree on columns, so there is none.
mlir::Location Trace::location() { return mlir::FileLineColLoc::get(context(), where_.file_name(), where_.line(), 0); }

void Trace::count_operation() {
  if (++operations_ > most_operations) {
    refuse(fmt::format("this kernel has more than {} operations", most_operations),
           "a C++ loop is unrolled while tracing; use serial or parallel for long ones");
  }
}

Handle Trace::record(Record record) {
  record.scope = scope().id;
  record.where = where_;
  Handle handle;
  handle.trace = id_;
  handle.number = records_.size();
  records_.push_back(std::move(record));
  return handle;
}

Value Trace::wrap(Scalar scalar) {
  // Folding may give back an op of another line.
  if (mlir::Operation* op = scalar.value.getDefiningOp(); op && op->getLoc() == location()) {
    if (const llvm::StringRef name = source_name({"Value"}); !name.empty()) declarators_.try_emplace(op, name);
  }
  return Access::make<Value>(record({scalar.value, scalar.type}));
}

llvm::StringRef Trace::source_name(std::initializer_list<std::string_view> types) {
  return source_names_.declared_at(where_.file_name(), where_.line(), where_.column(), types);
}

// Of the ops of one initialiser, the one that the name stands for is that which other statements use.
void Trace::apply_source_names() {
  for (const auto& [op, name] : declarators_) {
    auto is_near = [&](mlir::Operation* user) {
      return declarators_.lookup(user).data() == name.data() ||
             compiler::line_of(user->getLoc()) == compiler::line_of(op->getLoc());
    };
    if (!llvm::all_of(op->getUsers(), is_near)) give_name(op->getResult(0), builder_.getStringAttr(name));
  }
}

Record Trace::lookup(const Handle& handle, const char* kind) const {
  if (handle.trace == 0) refuse(fmt::format("this {} holds nothing", kind), "assign it before it is used");
  if (handle.trace != id_) {
    refuse(fmt::format("this {} belongs to another kernel", kind), "kernels share only C++ values and their arguments");
  }
  const Record& record = records_[handle.number];
  if (llvm::none_of(scopes_, [&](const auto& open) { return open->id == record.scope; })) {
    refuse(fmt::format("this {} is used after the loop or branch that made it has ended", kind),
           "carry a scalar out in a Var, and allocate a tile before the loop or branch",
           {fmt::format("it was made at line {}", record.where.line())});
  }
  return record;
}

void Trace::settle(const Handle& element) noexcept {
  if (element.trace != id_ || records_[element.number].scope != scope().id) return;
  ordering_.load_ends[records_[element.number].value.getDefiningOp()] = &scope().block().back();
}

Handle Trace::declare_variable(Scalar initial, mlir::StringAttr name) {
  Handle handle = record({{}, initial.type, {}, name});
  write(handle.number, initial.value);
  return handle;
}

mlir::Value Trace::read(std::uint64_t variable, std::size_t level) {
  Scope& scope = *scopes_[level];
  if (const mlir::Value value = scope.values.lookup(variable)) return value;
  if (scope.kind != Scope::Kind::loop) return read(variable, level - 1);
  const mlir::BlockArgument argument = scope.block().addArgument(type(records_[variable].type), location());
  scope.arguments[variable] = argument;
  return scope.values[variable] = argument;
}

void Trace::write(std::uint64_t variable, mlir::Value value) {
  const Record& record = records_[variable];
  if (const Scope* parallel = enclosing_parallel(); parallel && record.scope < parallel->id) {
    refuse("a Var from outside a parallel loop cannot be assigned inside it",
           "write a tile and reduce it, or use an atomic",
           {fmt::format("the Var is from line {}; the iterations of the loop at line {} are independent",
                        record.where.line(), parallel->where.line())});
  }
  scope().values[variable] = value;
  if (record.scope != scope().id) scope().assigned.insert(variable);
  if (record.name) give_name(value, record.name);
}

const Scope* Trace::enclosing_parallel() const {
  const auto found = llvm::find_if(scopes_, [](const auto& open) { return open->kind == Scope::Kind::parallel; });
  return found == scopes_.end() ? nullptr : found->get();
}

const Scope& Trace::beyond_branches() const {
  return **llvm::find_if(llvm::reverse(scopes_), [](const auto& open) { return open->kind != Scope::Kind::branch; });
}

Scope& Trace::open(Scope::Kind kind) {
  if (scopes_.size() > most_nesting) {
    refuse(fmt::format("loops and branches are nested more than {} deep", most_nesting),
           "join conditions with &&, or use select");
  }
  Scope& scope = *scopes_.emplace_back(std::make_unique<Scope>());
  scope.kind = kind;
  scope.id = scope.body = next_scope++;
  scope.where = where_;
  scope.region = std::make_unique<mlir::Region>();
  builder_.setInsertionPointToEnd(&scope.region->emplaceBlock());
  return scope;
}

std::unique_ptr<Scope> Trace::close(std::uint64_t id) {
  at(Here());
  if (scope().id != id) refuse("loops must end in the reverse order of their starts", "use a range for");
  std::unique_ptr<Scope> closed = std::move(scopes_.back());
  scopes_.pop_back();
  builder_.setInsertionPointToEnd(&scope().block());
  where_ = closed->where;
  return closed;
}

void Trace::abandon(std::uint64_t id) noexcept {
  if (llvm::none_of(scopes_, [&](const auto& open) { return open->id == id; })) return;
  while (scope().id >= id) {
    if (!cut_short_) cut_short_ = scope().where;
    scopes_.pop_back();
  }
}

mlir::OwningOpRef<tile::KernelOp> Trace::finish(std::string_view name) {
  if (scopes_.size() > 1) abandon(scopes_[1]->id);
  at(scopes_.front()->where);
  if (kernel_block().getOps<tile::GridOp>().empty()) {
    refuse("this kernel has no grid", "call grid({blocks}, threads) in its body");
  }
  apply_source_names();
  builder_.clearInsertionPoint();
  mlir::OwningOpRef<tile::KernelOp> kernel(make<tile::KernelOp>(name, tile::format_version));
  kernel->getBodyRegion().takeBody(*scope().region);
  put_in_order(*kernel, ordering_);
  return kernel;
}

}  // namespace frontend

std::uint64_t detail::current_scope() noexcept {
  frontend::Trace* trace = frontend::Trace::current();
  return trace ? trace->scope().id : 0;
}

void detail::Handle::assign(const Handle& other, const char* kind, Here where) {
  using frontend::Scope;
  using frontend::Trace;
  if (Trace* active = Trace::current(); active && active->scope().kind != Scope::Kind::kernel) {
    if (const Scope& scope = Trace::at(where).scope(); home < scope.body) {
      active->refuse(fmt::format("a {} declared outside the current loop or branch cannot be assigned in it", kind),
                     "keep a scalar that changes at run time in a Var: Var x = var(i32, 0)",
                     {fmt::format("the body at line {} is traced once, so the assignment would not act at run time",
                                  scope.where.line())});
    }
  }
  trace = other.trace;
  number = other.number;
}

}  // namespace kiln

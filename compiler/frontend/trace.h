// The state of one kernel while its body runs: the IR so far, the open loops and branches, and what handles name.
#pragma once

#include <fmt/format.h>
#include <kiln/language.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Builders.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compiler/frontend/order.h"
#include "compiler/frontend/source_names.h"
#include "compiler/support/module.h"

namespace kiln {

/// Opens the public handles to the front end.
struct detail::Access {
  using Kind = Value::Kind;

  template <class T>
  static auto& handle(T& object) {
    return object.handle_;
  }
  static Kind kind(const Value& value) { return value.kind_; }
  static Element element(const Value& value) { return Element(value); }
  template <class T>
  static T make(const Handle& handle) {
    T object;
    object.handle_.trace = handle.trace;
    object.handle_.number = handle.number;
    return object;
  }
};

}  // namespace kiln

namespace kiln::frontend {

using detail::Access;
using detail::Handle;

/// An SSA value and its type in the language, which has the sign that the IR's lacks.
struct Scalar {
  mlir::Value value;
  DType type = i32;
};

/// What a handle names: a scalar, a tensor, a tile, a window (with `indices`) or a variable (without `value`).
struct Record {
  mlir::Value value;
  DType type = i32;
  llvm::SmallVector<mlir::Value, 2> indices;
  mlir::StringAttr name;
  std::uint64_t scope = 0;
  Here where;
};

/// The body of the kernel, a loop or a branch. Variables become SSA values as it is traced: a loop gains a block
/// argument for each outer variable that it touches, and on closing drops those that it never assigned.
struct Scope {
  enum class Kind : std::uint8_t { kernel, loop, branch, parallel, combiner };

  mlir::Block& block() const { return region->front(); }

  Kind kind = Kind::kernel;
  std::uint64_t id = 0;
  Here where;
  std::unique_ptr<mlir::Region> region;
  llvm::DenseMap<std::uint64_t, mlir::Value> values;             // of variables, now
  llvm::DenseMap<std::uint64_t, mlir::BlockArgument> arguments;  // of outer variables, as a trip starts
  llvm::SetVector<std::uint64_t> assigned;                       // outer variables
  /// For the scopes of a range `for`: makes the op from the closed scope.
  std::function<void(Scope&)> finish;
  bool closes_parent = false;
  /// The scope whose C++ body this is. That is another only for a branch that guards what follows a `break_if`.
  std::uint64_t body = 0;
  /// For a loop that `break_if` may leave: the variable that is true until it does.
  std::optional<std::uint64_t> going;
};

SourceLine line_of(Here where);

/// While one lives, it is its thread's current trace.
class Trace {
 public:
  explicit Trace(Here where);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// The current trace, which from now on records and refuses at `where`. Throws if there is none or it is broken.
  static Trace& at(Here where);
  static Trace* current() noexcept;

  [[noreturn]] void refuse(const std::string& message, const std::string& help,
                           const std::vector<std::string>& notes = {}) const;
  Here where() const { return where_; }
  mlir::Location location();
  mlir::MLIRContext* context() { return context_.get(); }
  /// Points at the end of the current scope.
  mlir::OpBuilder& builder() { return builder_; }
  mlir::Type type(DType scalar) { return tile::scalar_type(context(), scalar); }

  template <class Op, class... Args>
  Op make(Args&&... args) {
    count_operation();
    return Op::create(builder_, location(), std::forward<Args>(args)...);
  }
  template <class Op, class... Args>
  mlir::Value fold(Args&&... args) {
    count_operation();
    return builder_.createOrFold<Op>(location(), std::forward<Args>(args)...);
  }

  Handle record(Record record);
  Value wrap(Scalar scalar);
  /// The name that the author's source declares at `where()` with one of `types`, or nothing.
  llvm::StringRef source_name(std::initializer_list<std::string_view> types);
  /// Throws unless `handle`, a `kind`, is of this trace and its scope is still open.
  Record lookup(const Handle& handle, const char* kind) const;
  /// Notes that the C++ expression that read an element ends here.
  void settle(const Handle& element) noexcept;

  Handle declare_variable(Scalar initial, mlir::StringAttr name);
  mlir::Value read(std::uint64_t variable) { return read(variable, scopes_.size() - 1); }
  void write(std::uint64_t variable, mlir::Value value);

  Scope& scope() { return *scopes_.back(); }
  const Scope* enclosing_parallel() const;
  /// The innermost scope that is no branch.
  const Scope& beyond_branches() const;
  Scope& open(Scope::Kind kind);
  /// Ends the current scope, which must be `id`, and hands it over.
  std::unique_ptr<Scope> close(std::uint64_t id);
  /// Drops scope `id` if it is still open, which breaks the trace.
  void abandon(std::uint64_t id) noexcept;

  mlir::Block& kernel_block() { return scopes_.front()->block(); }
  Ordering& ordering() { return ordering_; }
  /// The titles of declarations whose C++ expression has not ended, and their places in `ordering().declarations`.
  std::vector<std::pair<const detail::Title*, std::size_t>>& live_titles() { return live_titles_; }
  /// Moves all that was recorded into a kernel, which must not outlive this.
  mlir::OwningOpRef<tile::KernelOp> finish(std::string_view name);

 private:
  void count_operation();
  void apply_source_names();
  mlir::Value read(std::uint64_t variable, std::size_t level);

  std::unique_ptr<mlir::MLIRContext> context_;
  mlir::OpBuilder builder_;
  std::vector<std::unique_ptr<Scope>> scopes_;
  std::vector<Record> records_;
  Ordering ordering_;
  SourceNames source_names_;
  llvm::DenseMap<mlir::Operation*, llvm::StringRef> declarators_;  // in whose initialiser each op was made
  std::vector<std::pair<const detail::Title*, std::size_t>> live_titles_;
  std::optional<Here> cut_short_;  // a loop or branch whose body did not run to its end
  std::uint64_t id_ = 0;
  Trace* outer_;
  Here where_;
  int operations_ = 0;
};

}  // namespace kiln::frontend

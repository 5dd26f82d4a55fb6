// The state that the parts of the lowering to simt share.
#pragma once

#include <functional>

#include "compiler/analysis/indexing.h"
#include "compiler/lowering/emitter.h"
#include "compiler/prelude/prelude.h"
#include "compiler/support/attributes.h"
#include "runtime/launch/program.h"

namespace kiln::compiler {

/// Named barriers. 0 is the whole block's, and a block with roles has at most four warpgroups of the author's.
inline constexpr int consumers_barrier = 1, first_turn_barrier = 2, roles_barrier = 8, first_team_barrier = 9;

/// One iteration of a parallel loop.
struct Iteration {
  std::function<Int(mlir::Operation*)> register_of;  // for an access to a fragment
  Int inside;                                        // of the loop's shape; tensors are not accessed otherwise
  Int owner;                                         // among its copies; only that one writes memory
};

/// Maps tile values to simt values.
class Scope {
 public:
  explicit Scope(Scope* parent = nullptr) : parent_(parent), iteration_(parent ? parent->iteration_ : nullptr) {}

  mlir::Value operator[](mlir::Value value);
  llvm::SmallVector<mlir::Value> operator[](mlir::ValueRange values);
  void map(mlir::ValueRange from, mlir::ValueRange to);
  bool has(mlir::Value value) const { return values_.contains(value); }

  /// Asked for a value that is not mapped here, before the parent is. It may return null.
  void compute_by(std::function<mlir::Value(mlir::Value)> source) { source_ = std::move(source); }
  void enter(const Iteration* iteration) { iteration_ = iteration; }
  const Iteration* iteration() const { return iteration_; }

 private:
  Scope* parent_;
  const Iteration* iteration_;
  llvm::DenseMap<mlir::Value, mlir::Value> values_;
  std::function<mlir::Value(mlir::Value)> source_;
};

struct RingState {
  mlir::Value ring;        // a variable of the prelude's `Ring`, if slots are handed over
  mlir::Value fill, read;  // or else two of its `Cursor`, if there are several
  bool filling = false;
  Int expected_bytes;           // of the slot that a lone thread fills
  unsigned multicast_axes = 0;  // of the grid, as bits
  bool by_async = false, written_by_consumer = false;
  bool feeds_wgmma = false;  // with what cp.async brought
};

/// The batches that a flush holds back.
struct Backlog {
  int first = 0, end = 0;
  mlir::Block* block = nullptr;                     // of the flush
  mlir::Value next;                                 // a variable, which is `end` if none is left
  mlir::Value store, store_held;                    // routines: for one batch, and for the next or all that are left
  llvm::MapVector<mlir::Value, mlir::Value> saved;  // a variable for each value that says where they go
};

struct Lowering {
  Lowering(tile::KernelOp source, simt::KernelOp result, runtime::Program& description,
           std::vector<MatrixCall>& matrix_calls);

  tile::KernelOp kernel;
  simt::KernelOp function;
  runtime::Program& program;
  std::vector<MatrixCall>& calls;
  Target target;
  Schedule schedule;
  bool has_roles, has_wgmma;
  Emitter emit;

  Int origin;  // of shared memory, for the offsets of the hottest loops
  Int rank;    // in the cluster
  Int lane_number;
  mlir::Value block_number;

  mlir::Operation* places_end = nullptr;  // the last of the named places in shared memory, which open the function
  tile::ClusterMergeOp sent_parts;        // null unless the other blocks of a cluster send theirs
  llvm::DenseMap<std::pair<mlir::Value, mlir::StringAttr>, mlir::Value> places;

  // Of the running role.
  Int thread, warp;    // `warp` is known to be the same in all lanes
  bool alone = false;  // one thread runs the producer
  Int shares;          // whether the blocks of a cluster share their loads

  llvm::DenseMap<mlir::Operation*, int> argument_numbers;  // dims count apart from scalars and tensors
  llvm::DenseMap<mlir::Value, mlir::Value> fragments;
  llvm::DenseMap<mlir::Value, mlir::Value> halves;  // a variable for each tile that alternates
  llvm::MapVector<mlir::Operation*, RingState> rings;
  llvm::DenseMap<mlir::Value, Backlog> backlogs;  // by their fragments

  // parameters.cpp
  mlir::Value parameter(const runtime::Parameter& description, mlir::Type type, const llvm::Twine& name);
  mlir::Value pointer_to(tile::TensorOp tensor);
  mlir::Value stride_of(tile::TensorOp tensor, int axis);
  mlir::Value lower_declaration(mlir::Operation* op);
  void drop_unused_parameters();

  // statements.cpp
  void lower_block(mlir::Block& block, Scope& scope);
  void lower_op(mlir::Operation* op, Scope& scope);
  /// An op without effects or regions, on the given operands.
  mlir::Value lower_scalar(mlir::Operation* op, mlir::ValueRange operands);
  void note(mlir::Operation* op, const std::string& instruction);

  // parallel.cpp, reduce.cpp, exchange.cpp, scan.cpp, sort.cpp, mma.cpp, fetch.cpp, flush.cpp, merge.cpp, roles.cpp,
  // tickets.cpp
  void lower(tile::ParallelOp loop, Scope& scope);
  /// At least the iterations of one piece. `pieces` are the digits of the loop's registers that count them.
  void lower_piece(tile::ParallelOp loop, Scope& scope, const layout::Digits& pieces, Int piece);
  void lower(tile::WarpReduceOp reduce, Scope& scope);
  void lower(tile::FlipOp flip, Scope& scope);
  void lower(tile::ScanOp scan, Scope& scope);
  void lower(tile::SortKeysOp sort, Scope& scope);
  void lower(tile::MmaOp mma, Scope& scope);
  void lower(tile::MmaWaitOp wait);
  void lower(tile::FetchOp fetch, Scope& scope);
  void declare_backlog(tile::FlushOp flush, Scope& scope);
  void lower(tile::FlushOp flush, Scope& scope);
  void lower(tile::FlushHeldOp step);
  void lower(tile::MergeOp merge, Scope& scope);
  void lower(tile::ClusterMergeOp merge, Scope& scope);
  void lower(tile::RolesOp roles, Scope& scope);
  void lower(tile::RingOp ring);
  void lower_ring_step(mlir::Operation* step);
  void lower(tile::BarrierOp barrier);
  void lower(tile::MeetOp meeting);
  void lower(tile::TradeOp trade);
  void lower_turn(mlir::Operation* op);
  /// One thread sets up the barrier for `sent_parts`.
  void expect_parts();
  void set_up_tickets(int reading_warps);
  /// The piece of work for that turn of the loop over the grid. It may lie past the end.
  mlir::Value take_ticket(mlir::scf::ForOp loop, Int turn, Scope& scope);
  /// The offset of a shared tile, of its current slot, and of the barrier that a fetch into that signals.
  Int start_of(mlir::Value tile, bool from_origin);
  Int slot_of(mlir::Value tile, bool from_origin = false);
  Int fill_barrier(tile::RingOp ring);
  /// Whether this thread is the first of those that hold the same elements.
  Int owns(const layout::Fragment& layout);
  /// The named barrier of the author's threads, and their count.
  llvm::SmallVector<mlir::Value> barrier_of(mlir::Operation* op);
  /// How far apart the ranks of a cluster's neighbours along an axis of the grid are.
  int rank_stride(int axis) const { return axis == 0 ? 1 : schedule.cluster.at(axis - 1) * rank_stride(axis - 1); }
  Int lane() const { return lane_number; }
  Int elected() { return emit(emit.call("elect_one", {}, emit.getI1Type())); }
};

}  // namespace kiln::compiler

// Checks what a program declares, and that it uses each thing as declared.
#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <mlir/IR/Matchers.h>

#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"
#include "compiler/frontend/limits.h"
#include "compiler/support/module.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

void check_name(Operation* op, StringRef name) {
  auto is_word_letter = [](char letter) { return llvm::isAlnum(letter) || letter == '_'; };
  if (!name.empty() && name.size() <= most_name_length && !llvm::isDigit(name.front()) &&
      llvm::all_of(name, is_word_letter))
    return;
  refuse_op(op, fmt::format("{:?} cannot be a name", name.take_front(most_name_length).str()),
            fmt::format("use up to {} letters, digits and underscores, and begin with no digit", most_name_length));
}

std::optional<std::int64_t> constant_of(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) ? std::optional(constant.getSExtValue()) : std::nullopt;
}

bool uses_fragments(tile::ParallelOp loop) {
  bool found = false;
  for_each_op(loop, [&](Operation* op) {
    for (const Type type : op->getOperandTypes()) {
      const auto tile = dyn_cast<tile::BufferType>(type);
      found |= tile && !tile.getShared();
    }
  });
  return found;
}

class Checker {
 public:
  explicit Checker(tile::KernelOp kernel)
      : threads_(static_cast<int>((*kernel.getOps<tile::GridOp>().begin()).getThreads())) {}

  void check(Operation* op) {
    if (auto name = dyn_cast<NameLoc>(op->getLoc())) check_name(op, name.getName());
    if (auto alloc = dyn_cast<tile::AllocOp>(op)) {
      if (alloc.getTitle()) check_name(op, *alloc.getTitle());
      const auto layout = dyn_cast_if_present<tile::FragmentLayoutAttr>(alloc.getLayoutAttr());
      check_layout(op, layout);
      if (!alloc.getType().getShared())
        check_share(op, alloc.getType().getShape(), layout, "elements of this fragment");
    }
    if (auto loop = dyn_cast<tile::ParallelOp>(op)) {
      check_layout(op, loop.getLayoutAttr());
      if (uses_fragments(loop)) check_share(op, loop.getShape(), loop.getLayoutAttr(), "iterations over a fragment");
    }
    if (isa<tile::DimOp, tile::ScalarOp, tile::TensorOp>(op)) check_title(op);
    if (auto tensor = dyn_cast<tile::TensorOp>(op)) check_extents(tensor);
    if (auto tensor = dyn_cast<tile::TensorAtOp>(op)) check_packing(tensor);
    if (auto expression = dyn_cast<tile::InlineOp>(op)) check_places(expression);
    if (auto gemm = dyn_cast<tile::GemmOp>(op); gemm && gemm.getWarps()) check_warps(op, *gemm.getWarps());
    if (auto reduce = dyn_cast<tile::ReduceOp>(op); reduce && reduce.getKind() == tile::Reduction::sum)
      check_sums(op, reduce.getTo());
    if (auto scan = dyn_cast<tile::CumsumOp>(op)) check_sums(op, scan.getTo());
    for (const Value memory : accesses_of(op).writes) check_writable(op, memory);
  }

 private:
  void check_title(Operation* op) {
    const StringRef name = op->getAttrOfType<StringAttr>("title");
    check_name(op, name);
    if (const auto [first, is_new] = titles_.try_emplace(name, op); !is_new) {
      refuse_op(op, fmt::format("{} is declared twice", name.str()), "give each dim and argument its own name",
                {fmt::format("the first is at line {}", compiler::line_of(first->second->getLoc()).line)});
    }
    if (titles_.size() > most_declarations) {
      refuse_op(op, fmt::format("this kernel has more than {} dims and arguments", most_declarations), "use tensor_at");
    }
  }

  void check_extents(tile::TensorOp tensor) {
    const bool is_table = tensor.getKind() == tile::TensorKind::table;
    double bytes = bit_width(tile::dtype_of(tensor.getType())) / 8.0;
    for (const Value value : tensor.getExtents()) {
      const auto extent = constant_of(value);
      if (extent && *extent < 0) {
        refuse_op(tensor, fmt::format("{} has the negative extent {}", tensor.getTitle().str(), *extent),
                  "make it 0 or more");
      }
      if (is_table && extent.value_or(0) == 0)
        refuse_op(tensor, "a table's extents must be positive constants", "use an input");
      bytes *= static_cast<double>(extent.value_or(1));
    }
    if (is_table && (table_bytes_ += bytes) > most_table_bytes) {
      refuse_op(tensor, fmt::format("this kernel's tables take more than {} bytes", most_table_bytes),
                "pass a large array as an input");
    }
  }

  static void check_packing(tile::TensorAtOp tensor) {
    const DType type = tile::dtype_of(tensor.getType());
    if (bit_width(type) == 4 &&
        llvm::none_of(tensor.getStrides(), [](Value stride) { return constant_of(stride) == 1; })) {
      refuse_op(tensor, fmt::format("a tensor of {} needs an axis along which it is packed", dtype_name(type)),
                "give that axis the constant stride 1");
    }
  }

  static void check_places(tile::InlineOp expression) {
    for (StringRef rest = expression.getText(); rest.contains('{');) {
      rest = rest.split('{').second;
      if (std::size_t place = 0;
          !rest.consumeInteger(10, place) && rest.starts_with("}") && place >= expression.getValues().size()) {
        refuse_op(expression, fmt::format("there is no value for {{{}}}", place), "places count from {0}");
      }
    }
  }

  void check_layout(Operation* op, tile::FragmentLayoutAttr layout) const {
    if (!layout || layout.getValue().threads() == threads_) return;
    refuse_op(op,
              fmt::format("this layout is for {} threads, but the block has {}", layout.getValue().threads(), threads_),
              "make its warp digits count the block's warps, with copies if need be");
  }

  // Work on registers is unrolled, and NVRTC would take minutes over much more.
  void check_share(Operation* op, ArrayRef<std::int64_t> shape, tile::FragmentLayoutAttr layout,
                   const char* what) const {
    const std::int64_t share =
        layout ? layout.getValue().registers() : llvm::divideCeilSigned(llvm::product_of(shape), threads_);
    if (share <= most_per_thread) return;
    refuse_op(op, fmt::format("each thread would have {} {}, but the limit is {}", share, what, most_per_thread),
              "use more threads, or a serial loop over smaller tiles", {"a thread has at most 255 registers"});
  }

  void check_warps(Operation* op, ArrayRef<int> warps) const {
    if (warps[0] * warps[1] * layout::warp_size <= threads_) return;
    refuse_op(op,
              fmt::format("this gemm asks for {} by {} warps, but the block has {}", warps[0], warps[1],
                          threads_ / layout::warp_size),
              "ask for fewer, or raise the block's threads");
  }

  static void check_sums(Operation* op, Value sums) {
    if (tile::dtype_of(sums.getType()) == boolean)
      refuse_op(op, "a tile of booleans cannot hold sums", "sum into i32, or use reduce_max");
  }

  static void check_writable(Operation* op, Value memory) {
    if (auto buffer = dyn_cast<tile::BufferType>(memory.getType());
        buffer && !buffer.getShared() && isa<tile::AtomicOp>(op)) {
      refuse_op(op, "an atomic needs a tensor or a shared tile, but this is a fragment",
                "declare the tile with alloc_shared");
    }
    if (isa<tile::AtomicOp>(op) && isa<tile::BufferType>(memory.getType()) && is_retyped(memory)) {
      refuse_op(op, fmt::format("{} takes no atomics, since it is viewed as another type", describe(memory)),
                "bitcast the values instead of the tile");
    }
    if (!is_read_only(memory)) return;
    auto tensor = root_of(memory).getDefiningOp<tile::TensorOp>();
    refuse_op(op, fmt::format("{} is read-only, but is written here", describe(memory)),
              "declare it with output or inout",
              {fmt::format("it is declared with {} at line {}", stringifyTensorKind(tensor.getKind()).str(),
                           compiler::line_of(tensor.getLoc()).line)});
  }

  int threads_;
  llvm::StringMap<Operation*> titles_;
  double table_bytes_ = 0;
};

}  // namespace

void check_declarations(tile::KernelOp kernel) {
  check_name(kernel, kernel.getTitle());
  Checker checker(kernel);
  for_each_op(kernel, [&](Operation* op) { checker.check(op); });
}

}  // namespace kiln::frontend

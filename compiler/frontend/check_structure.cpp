// Keeps a loaded kernel to what tracing could have recorded, which is all that the passes are written for.
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Matchers.h>

#include "compiler/frontend/accesses.h"
#include "compiler/frontend/checks.h"
#include "compiler/frontend/limits.h"
#include "compiler/support/module.h"

namespace kiln::frontend {

using namespace mlir;

namespace {

bool is_program_op(Operation* op) {
  return is_declaration(op) ||
         isa<tile::SmCountOp, tile::TensorAtOp, tile::ViewOp, tile::ExtentOp, tile::AllocOp, tile::SliceOp,
             tile::LoadOp, tile::StoreOp, tile::AtomicOp, tile::ConvertOp, tile::MultipleOp, tile::InlineOp,
             tile::PrintOp, tile::AssertOp, tile::ParallelOp, tile::CopyInOp, tile::CopyOutOp, tile::CopyOp,
             tile::FillOp, tile::GemmOp, tile::ReduceOp, tile::ArgmaxOp, tile::CumsumOp, tile::SortOp, tile::ReshapeOp,
             tile::CombinerOp, tile::CombinedOp>(op);
}

// Whether the language has this op of arith, math or scf, on these types.
bool is_scalar_op(Operation* op) {
  if (!llvm::all_of(op->getOperandTypes(), tile::is_scalar) || !llvm::all_of(op->getResultTypes(), tile::is_scalar))
    return false;
  if (auto tanh = dyn_cast<math::TanhOp>(op); tanh && tanh.getFastmath() == arith::FastMathFlags::afn)
    return tanh.getType().isF32();
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op)) {
    if (const auto flags = fast.getFastMathFlagsAttr(); flags && flags.getValue() != arith::FastMathFlags::none)
      return false;
  }
  if (auto overflow = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    const bool may_promise = isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
                             op->getResult(0).getType().getIntOrFloatBitWidth() >= 32;
    if (overflow.hasNoUnsignedWrap() || (overflow.hasNoSignedWrap() && !may_promise)) return false;
  }
  if (isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp,
          arith::ExtUIOp, scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp>(op)) {
    return true;
  }
  if (op->getNumOperands() == 0) return false;
  const Type type = op->getOperand(0).getType();
  const unsigned width = type.getIntOrFloatBitWidth();
  if (auto loop = dyn_cast<scf::ForOp>(op)) return width >= 32 && !loop.getUnsignedCmp();
  if (isa<arith::TruncIOp>(op)) return !op->getResult(0).getType().isInteger(1);
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::MinNumFOp, arith::MaxNumFOp,
          arith::CmpFOp>(op)) {
    return width >= 16;
  }
  if (isa<arith::RemFOp, math::AbsFOp, math::FmaOp, math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::SqrtOp,
          math::RsqrtOp, math::TanhOp, math::ErfOp, math::SinOp, math::CosOp, math::FloorOp, math::RoundOp,
          math::RoundEvenOp, math::PowFOp>(op)) {
    return width >= 32;
  }
  return width > 1 && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
                          arith::RemUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp, arith::MinSIOp, arith::MinUIOp,
                          arith::MaxSIOp, arith::MaxUIOp, arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp, arith::CmpIOp,
                          arith::ExtSIOp, math::AbsIOp>(op);
}

bool is_positive(Value value) {
  auto is_positive_constant = [](Value operand) {
    APInt constant;
    return matchPattern(operand, m_ConstantInt(&constant)) && constant.isStrictlyPositive();
  };
  if (auto larger = value.getDefiningOp<arith::MaxSIOp>())
    return llvm::any_of(larger->getOperands(), is_positive_constant);
  return is_positive_constant(value) || value.getDefiningOp<tile::SmCountOp>();
}

// The passes take stages away one at a time.
constexpr int most_stages = 1024;

void check_attributes(Operation* op) {
  for (const NamedAttribute attribute : op->getDiscardableAttrs()) {
    if (isa<scf::ForOp>(op) && attribute.getName() == tile::chunks_attribute && isa<UnitAttr>(attribute.getValue()))
      continue;
    const auto stages = dyn_cast<IntegerAttr>(attribute.getValue());
    if (isa<scf::ForOp>(op) && attribute.getName() == tile::stages_attribute && stages &&
        stages.getType().isSignlessInteger(32) && stages.getInt() >= 0) {
      if (stages.getInt() > most_stages) {
        refuse_op(op, fmt::format("this loop asks for more than {} stages", most_stages), "2 to 8 are usual");
      }
      continue;
    }
    refuse_op(op, fmt::format("the attribute {} is not part of the stored format", attribute.getName().str()),
              regenerate);
  }
}

void check_op(Operation* op) {
  const std::string name = op->getName().getStringRef().str();
  if (!is_program_op(op) && !is_scalar_op(op)) {
    refuse_op(op, fmt::format("{} with these types and flags is not part of the stored format", name), regenerate);
  }
  check_attributes(op);
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && !is_positive(loop.getStep())) {
    refuse_op(op, "this loop's step may not be positive", regenerate);
  }
  int depth = 0;
  for (Operation* outer = op; !isa<tile::KernelOp>(outer->getParentOp()); outer = outer->getParentOp()) ++depth;
  if (depth > most_nesting) {
    refuse_op(op, fmt::format("loops and branches are nested more than {} deep", most_nesting),
              "join conditions, or use select");
  }
}

}  // namespace

void refuse_op(Operation* op, const std::string& message, const std::string& help,
               const std::vector<std::string>& notes) {
  throw Error(compiler::line_of(op->getLoc()), message, help, notes);
}

void check_structure(tile::KernelOp kernel) {
  if (kernel.getVersion() != tile::format_version)
    refuse_op(kernel, "this kernel is stored in an unknown version of the format", regenerate);
  check_attributes(kernel);
  int count = 0;
  for_each_op(kernel, [&](Operation* op) {
    if (++count > most_operations)
      refuse_op(op, fmt::format("this kernel has more than {} operations", most_operations), "use loops");
    check_op(op);
  });
  bool after_grid = false;
  for (Operation& op : *kernel.getBody()) {
    const bool is_statement = !is_declaration(&op) && (op.getNumRegions() > 0 || !isMemoryEffectFree(&op));
    if (after_grid ? is_declaration(&op) : is_statement) {
      refuse_op(&op, "declarations must stand before the grid, and statements after it", regenerate);
    }
    after_grid |= isa<tile::GridOp>(op);
  }
}

}  // namespace kiln::frontend

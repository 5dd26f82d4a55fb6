#include "compiler/codegen/value_names.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "dialects/simt/ops.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

// The name of `stem` with an ending, or `alone` if it has none.
std::string after(Value stem, StringRef ending, StringRef alone) {
  const StringRef name = given_name(stem);
  return name.empty() ? alone.str() : (name + ending).str();
}

std::string name_by_origin(Value value) {
  Operation* op = value.getDefiningOp();
  if (const StringRef name = given_name(value); !name.empty()) return name.str();
  if (auto get = dyn_cast<simt::GetOp>(op)) return after(get.getVariable(), "_value", "value");
  if (isa<math::AbsFOp, math::AbsIOp>(op)) return "magnitude";
  if (isa<arith::ExtSIOp, arith::ExtUIOp>(op)) return after(op->getOperand(0), "_wide", "");
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
    Operation* inner = op->getOperand(0).getDefiningOp();
    const bool is_nested =
        isa_and_present<arith::MinSIOp, arith::MaxSIOp>(inner) && given_name(op->getOperand(0)).empty();
    return after((is_nested ? inner : op)->getOperand(0), "_clamped", "");
  }
  auto call = dyn_cast<simt::CallOp>(op);
  if (!call || call.getPattern()) return "";
  if (call.getCallee().starts_with("shuffle")) return "received";
  if (call.getCallee().starts_with("load_matrices")) return "matrices";
  return call.getCallee().starts_with("load_") ? "loaded" : "";
}

// Of a call that moves data, whose operands are told apart by their types and places.
std::string name_in_access(simt::CallOp call, OpOperand& use) {
  const StringRef callee = call.getCallee();
  const unsigned place = use.getOperandNumber();
  const bool is_shared = callee.contains("_shared") || callee.contains("_matrices") || callee.contains("_nibble");
  const bool is_async = callee.starts_with("copy_async"), is_tma = callee.starts_with("tma_");
  if (!is_shared && !is_async && !is_tma && !callee.contains("_global")) return "";
  if (place == 0) return callee.contains("_global") ? "pointer" : "address";
  if (is_tma) return "coordinate";
  if (is_async) return place == 3 ? "valid_bytes" : "offset";
  if (!is_shared && place == 1) return "offset";
  return use.get().getType().isInteger(1) ? "is_inside" : "stored";
}

// What the user takes the value for, or "" if it only computes something else from it.
std::string name_by_use(OpOperand& use) {
  Operation* user = use.getOwner();
  const unsigned place = use.getOperandNumber();
  if (auto set = dyn_cast<simt::SetOp>(user); set && use.get() == set.getValue())
    return after(set.getVariable(), set.getIndex() ? "_value" : "_next", "value");
  if (isa<simt::GetOp, simt::SetOp>(user)) return "at";
  if (isa<simt::VariableOp>(user)) return after(user->getResult(0), "_initial", "initial");
  if (auto loop = dyn_cast<scf::ForOp>(user)) {
    static constexpr std::array roles = {"_first", "_end", "_step"};
    return place < roles.size() ? after(loop.getInductionVar(), roles.at(place), roles.at(place) + 1) : "initial";
  }
  if (isa<scf::IfOp, scf::ConditionOp, arith::SelectOp>(user) && place == 0) return "condition";
  if (isa<scf::YieldOp>(user)) return "next";
  // A bound is what the other side is compared with.
  if (isa<arith::CmpIOp>(user) && place == 1) return after(user->getOperand(0), "_bound", "bound");
  auto call = dyn_cast<simt::CallOp>(user);
  const std::string name = call && !call.getPattern() ? name_in_access(call, use) : "";
  return name.empty() && (user->getNumResults() != 1 || user->use_empty()) ? "argument" : name;
}

}  // namespace

StringRef given_name(Value value) {
  if (auto name = dyn_cast<NameLoc>(value.getLoc())) return name.getName().getValue();
  auto noted = dyn_cast<FusedLocWith<StringAttr>>(value.getLoc());
  return noted ? noted.getMetadata().getValue() : "";
}

std::string ValueNames::of(Value value) {
  if (std::string name = name_by_origin(value); !name.empty()) return name;
  const Purpose purpose = purpose_of(value);
  StringRef whole = purpose.name;
  if (purpose.is_part) whole.consume_back("_value");
  return (whole + (purpose.is_part ? "_part" : "")).str();
}

// Follows first uses until one has a name. All on the way remember it, so a long chain is walked once.
ValueNames::Purpose ValueNames::purpose_of(Value value) {
  SmallVector<Value> parts;
  Purpose found;
  for (Value next = value; found.name.empty();) {
    if (const auto known = purposes_.find(next); known != purposes_.end()) {
      found = known->second;
      break;
    }
    OpOperand* first = nullptr;
    for (OpOperand& use : next.getUses()) first = &use;  // they are listed from the newest
    found.name = first ? name_by_use(*first) : "value";
    if (!found.name.empty()) {
      purposes_[next] = found;
    } else {
      parts.push_back(next);
      next = first->getOwner()->getResult(0);
      found.name = given_name(next);
    }
  }
  for (const Value part : parts) purposes_[part] = {found.name, true};
  return purposes_[value];
}

}  // namespace kiln::compiler

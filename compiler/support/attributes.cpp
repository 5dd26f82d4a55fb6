#include "compiler/support/attributes.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace kiln::compiler {

using namespace mlir;

tile::KernelOp kernel_of(Operation* op) {
  return isa<tile::KernelOp>(op) ? cast<tile::KernelOp>(op) : op->getParentOfType<tile::KernelOp>();
}

tile::GridOp grid_of(tile::KernelOp kernel) { return *kernel.getBody()->getOps<tile::GridOp>().begin(); }

Target target_of(Operation* op) {
  auto arch = kernel_of(op)->getAttrOfType<StringAttr>(arch_attribute);
  return Target::named(arch ? arch.getValue() : "sm_80");
}

Schedule schedule_of(Operation* op) {
  auto schedule = kernel_of(op)->getAttrOfType<tile::ScheduleAttr>(schedule_attribute);
  return schedule ? schedule.getValue() : Schedule();
}

void set_schedule(tile::KernelOp kernel, const Schedule& schedule) {
  kernel->setAttr(schedule_attribute, tile::ScheduleAttr::get(kernel.getContext(), schedule));
}

bool in_producer(Operation* op) {
  auto roles = op->getParentOfType<tile::RolesOp>();
  return roles && roles.getProducer().isAncestor(op->getParentRegion());
}

int threads_of(Operation* op) {
  if (in_producer(op)) return static_cast<int>(op->getParentOfType<tile::RolesOp>().getWarps()) * layout::warp_size;
  auto threads = kernel_of(op)->getAttrOfType<IntegerAttr>(threads_attribute);
  return static_cast<int>(threads ? threads.getInt() : grid_of(kernel_of(op)).getThreads());
}

Value root_of(Value memory) {
  while (isa_and_present<tile::SliceOp, tile::ReshapeOp, tile::ViewOp, tile::ClipOp>(memory.getDefiningOp())) {
    memory = memory.getDefiningOp()->getOperand(0);
  }
  return memory;
}

std::string name_of(Value memory) {
  const Value root = root_of(memory);
  if (auto title = root.getDefiningOp()->getAttrOfType<StringAttr>("title")) return title.str();
  if (auto name = dyn_cast<NameLoc>(root.getLoc())) return name.getName().str();
  return is_tensor(root) ? "tensor" : "tile";
}

Location without_name(Location location) {
  while (auto name = dyn_cast<NameLoc>(location)) location = name.getChildLoc();
  if (auto noted = dyn_cast<FusedLocWith<StringAttr>>(location)) return noted.getLocations().front();
  return location;
}

bool is_shared(Value memory) {
  auto type = dyn_cast<tile::BufferType>(memory.getType());
  return type && type.getShared();
}

bool is_fragment(Value memory) { return isa<tile::BufferType>(memory.getType()) && !is_shared(memory); }

const layout::Fragment* layout_of(Operation* op) {
  auto attribute = op->getAttrOfType<tile::FragmentLayoutAttr>("layout");
  return attribute ? &attribute.getValue() : nullptr;
}

void set_layout(Operation* op, const layout::Fragment& layout) {
  op->setAttr("layout", tile::FragmentLayoutAttr::get(op->getContext(), layout.simplified()));
}

layout::Shared shared_layout_of(Value tile) {
  const Value root = root_of(tile);
  const ArrayRef<int64_t> shape = shape_of(root);
  auto given = root.getDefiningOp()->getAttrOfType<tile::SharedLayoutAttr>("layout");
  if (!given) return layout::Shared::choose(shape, bits_of(root), static_cast<int>(shape.size()) - 1);
  return {shape.vec(), bits_of(root), given.getUnitAxis(), given.getLineBytes(), given.getSwizzled()};
}

void set_layout(Operation* alloc, const layout::Shared& layout) {
  alloc->setAttr(
      "layout", tile::SharedLayoutAttr::get(alloc->getContext(), layout.unit_axis, layout.line_bytes, layout.swizzled));
}

runtime::TensorFacts tensor_facts(Value tensor) {
  Operation* root = root_of(tensor).getDefiningOp();
  if (auto described = dyn_cast<tile::TensorAtOp>(root)) {
    runtime::TensorFacts facts{.alignment = 0};
    for (auto [axis, stride] : llvm::enumerate(described.getStrides())) {
      if (getConstantIntValue(stride) == 1) facts.unit_axis = static_cast<int>(axis);
    }
    return facts;
  }
  if (auto given = root->getAttrOfType<DenseI32ArrayAttr>(facts_attribute))
    return {given[0], given[1], given[2] != 0, given[3] != 0};
  return {tile::rank_of(root->getResult(0).getType()) - 1, layout::vector_bytes, true, false};
}

tile::RingOp ring_of(Value tile) {
  for (Operation* user : root_of(tile).getUsers()) {
    if (auto ring = dyn_cast<tile::RingOp>(user)) return ring;
  }
  return nullptr;
}

bool has_handed_rings(tile::KernelOp kernel) {
  return llvm::any_of(kernel.getBody()->getOps<tile::RingOp>(), [](tile::RingOp ring) { return ring.getHanded(); });
}

void remark(Location where, const Twine& text, const Twine& help) {
  emitRemark(where, text + (help.isTriviallyEmpty() ? "" : "; help: ") + help);
}

}  // namespace kiln::compiler

// Evaluates a program's launch description.
#include "runtime/launch/plan.h"

#include <fmt/format.h>

#include <bit>
#include <cstring>

#include "runtime/launch/rules.h"
#include "runtime/launch/variants.h"

namespace kiln::runtime {
namespace {

using Kind = Parameter::Kind;

// A parameter narrower than its slot is read from the slot's first bytes.
static_assert(std::endian::native == std::endian::little);

// Only a table that needs padding is copied.
std::size_t table_storage(std::size_t bytes) { return bytes % 16 == 0 ? 0 : bytes / sizeof(EncodedMap) + 1; }

}  // namespace

std::size_t table_bytes(const Argument& table) {
  std::size_t count = 1;
  for (const Expr& extent : table.extents) count *= extent.value;
  return (count * bit_width(table.type) + 7) / 8;
}

Plan::Plan(const Binder& binder, const Program& program)
    : binder_(binder), program_(program), tape_(binder.tape()), blocks_(tape_.add(program.blocks)) {
  if (program.variant.tensors.size() != binder.signature().arguments.size())
    throw InternalError("a program lacks its variant");
  for (const TensorMap& map : program.tensor_maps) {
    const std::size_t rank = map.extents.size();
    if (rank < 1 || rank > 5 || map.strides.size() != rank - 1 || map.box.size() != rank) {
      throw InternalError("a tensor map has a wrong rank");
    }
    maps_.push_back({tape_.add(map.extents), tape_.add(map.strides)});
  }
  for (const Parameter& parameter : program.parameters) {
    if (parameter.kind == Kind::tensor_map) {
      parameters_.push_back(-1);
      ++storage_;
    } else if (parameter.kind == Kind::last_words) {
      parameters_.push_back(-1);
    } else if (parameter.kind == Kind::int32 || parameter.kind == Kind::int64) {
      parameters_.push_back(tape_.add(parameter.value));
    } else {
      parameters_.push_back(tape_.argument(parameter.index));
      if (parameter.kind == Kind::table)
        storage_ += table_storage(table_bytes(binder.signature().arguments[parameter.index]));
    }
  }
}

void Plan::evaluate(Frame& frame) const {
  const Signature& signature = binder_.signature();
  settle_strides(binder_, program_.variant, frame);
  frame.slots.grow(tape_.size());
  tape_.run(frame.slots.data(), binder_.tape().size());

  if (kiln_too_many_blocks(frame.slots[blocks_], program_.persistent ? 1 : 0, program_.cluster) != 0) {
    throw Error(signature.where,
                fmt::format("the grid of {} has more than {} blocks", signature.name,
                            program_.persistent ? "2^30" : "2^31 - 1"),
                "give each block more work");
  }
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Parameter& parameter = program_.parameters[at];
    if (parameter.kind != Kind::int32 && parameter.kind != Kind::int64) continue;
    const std::int64_t value = frame.slots[parameters_[at]];
    if (parameter.kind == Kind::int32 ? value == static_cast<std::int32_t>(value) : value != KILN_UNDEFINED) continue;
    throw Error(signature.where,
                fmt::format("{} cannot take these sizes: {} overflows or divides by zero", signature.name,
                            expr_text(parameter.value, signature)),
                "declare large dims as i64, or give each block more work");
  }
}

std::int64_t Plan::blocks(const Frame& frame, std::int64_t resident) const {
  return kiln_blocks_to_start(frame.slots[blocks_], program_.persistent ? resident : 0, program_.cluster);
}

PlainTensorMap Plan::plain_map(int index, const Frame& frame, MapEncoder& encoder) const {
  const TensorMap& map = program_.tensor_maps[index];
  const int rank = static_cast<int>(map.box.size());
  PlainTensorMap plain;
  plain.rank = rank;
  plain.element_bytes = map.element_bytes;
  plain.swizzle_bytes = map.swizzle_bytes;
  plain.is_stored = map.is_stored;
  plain.added = map.added;
  for (int axis = 0; axis < rank; ++axis) {
    plain.box[axis] = map.box[axis];
    plain.extents[axis] = frame.slots[maps_[index].extents[axis]];
    if (axis == map.edge) plain.box[axis] = kiln_edge_of(plain.extents[axis], plain.box[axis]);
    if (axis > 0) plain.strides[axis - 1] = frame.slots[maps_[index].strides[axis - 1]];
  }
  const bool empty = kiln_settle_map(rank, plain.extents, plain.strides) != 0;
  plain.base = as_pointer(empty ? encoder.zeros() : frame.slots[tape_.argument(map.argument)]);
  return plain;
}

std::span<void*> Plan::marshal(Frame& frame, MapEncoder& encoder, Parameters& parameters) const {
  // Even a load that is wholly out of range may touch a tensor's base, and an empty tensor's could be anything.
  for (const Binder::Entry& entry : binder_.tensors()) {
    std::int64_t* tensor = &frame.slots[entry.slot];
    if (kiln_is_empty(tensor, entry.rank) != 0) tensor[0] = static_cast<std::int64_t>(encoder.zeros());
  }
  parameters.pointers.grow(parameters_.size());
  parameters.storage.grow(storage_);
  EncodedMap* storage = parameters.storage.data();
  for (std::size_t at = 0; at < parameters_.size(); ++at) {
    const Parameter& parameter = program_.parameters[at];
    void*& pointer = parameters.pointers[at];
    if (parameter.kind == Kind::tensor_map) {
      encoder.encode(plain_map(parameter.index, frame, encoder), *storage);
      pointer = storage++;
    } else if (parameter.kind == Kind::last_words) {
      parameters.last_words = encoder.last_words();
      pointer = &parameters.last_words;
    } else if (parameter.kind == Kind::table) {
      pointer = as_pointer(frame.slots[parameters_[at]]);
      const std::size_t bytes = table_bytes(binder_.signature().arguments[parameter.index]),
                        used = table_storage(bytes);
      if (used == 0) continue;
      storage[used - 1] = {};
      pointer = std::memcpy(storage, pointer, bytes);
      storage += used;
    } else {
      pointer = &frame.slots[parameters_[at]];
    }
  }
  return {parameters.pointers.data(), parameters_.size()};
}

}  // namespace kiln::runtime

// mma.sync, dense and sparse: where each lane's registers lie in the matrices. Below, g is lane / 4 and t is lane % 4.
#include <fmt/format.h>

#include <algorithm>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

using kiln_guest::MatrixOperands;

int per_register(DType type) { return std::max(32 / bit_width(type), 1); }
int register_bytes(DType type) { return type == f64 ? 8 : 4; }

// Register r holds k from per * (4 * r + t), in column g.
void load_b_registers(const Warp& warp, const MatrixInstruction& instruction, Product& product) {
  const int per = per_register(instruction.b), bytes = register_bytes(instruction.b);
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto* from = static_cast<const char*>(warp.operand<MatrixOperands>(lane).b);
    for (int k = per * (lane % 4); k < instruction.k; k += 4 * per, from += bytes) {
      unpack(instruction.b, from, per, &product.b[8 * k + lane / 4], 8);
    }
  }
}

// The nibble that describes chunk `chunk` of `row`. A row has four, eight or sixteen chunks.
std::uint32_t metadata_nibble(const Warp& warp, int width, int chunks, int selector, int row, int chunk) {
  const int lanes = chunks / 4, lower = row / 8;  // lanes of a quad that one selector reads
  const int t = selector * lanes + (width >= 16 ? chunk / 4 : lower + 2 * (chunk / 8));
  const int nibble = width >= 16 ? 4 * lower + chunk % 4 : chunk % 8;
  return warp.operand<MatrixOperands>(4 * (row % 8) + t).meta >> 4 * nibble & 15;
}

}  // namespace

const MatrixInstruction& matrix_instruction(const Thread& thread, const char* spelling) {
  Launch& launch = thread.launch();
  for (const MatrixInstruction& known : launch.instructions) {
    if (known.spelling == spelling) return known;
  }
  const std::optional<MatrixInstruction> parsed = parse_matrix_instruction(spelling);
  if (!parsed) thread.report(fmt::format("there is no instruction {}", spelling));
  thread.require(parsed->warpgroup ? launch.has_warpgroups : launch.version >= parsed->first_version, spelling);
  launch.product.prepare();
  return launch.instructions.emplace_back(*parsed);
}

// Register r holds k from per * (4 * (r / 2) + t), in row g + 8 * (r % 2). Eight-row shapes have only register 0.
void load_a_registers(const Warp& warp, const MatrixInstruction& instruction, Product& product) {
  const int per = per_register(instruction.a), bytes = register_bytes(instruction.a), columns = instruction.a_columns();
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto* from = static_cast<const char*>(warp.operand<MatrixOperands>(lane).a);
    for (int k = per * (lane % 4); k < columns; k += 4 * per) {
      for (int row = lane / 4; row < instruction.warp_rows(); row += 8, from += bytes) {
        unpack(instruction.a, from, per, &product.a[row * columns + k]);
      }
    }
  }
}

void place_a(const Thread& thread, const MatrixInstruction& instruction, Product& product) {
  const int columns = instruction.a_columns();
  int* b_row = product.b_row.data();
  if (!instruction.sparse) {
    for (int row = 0; row < instruction.warp_rows(); ++row) {
      for (int k = 0; k < columns; ++k) *b_row++ = k;
    }
    return;
  }
  // A nibble keeps two of a chunk's four places. A place is a pair of 4-bit elements, or half of a tf32.
  const int width = bit_width(instruction.a), kept = width == 32 ? 1 : width == 4 ? 4 : 2, chunks = columns / kept;
  const int selector = thread.warp->operand<MatrixOperands>(0).selector;
  if (selector < 0 || selector >= 16 / chunks) {
    thread.report(fmt::format("{} has no selector {}", instruction.spelling, selector));
  }
  for (int row = 0; row < instruction.warp_rows(); ++row) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const std::uint32_t nibble = metadata_nibble(*thread.warp, width, chunks, selector, row, chunk);
      const std::array<int, 2> places = {static_cast<int>(nibble & 3), static_cast<int>(nibble >> 2)};
      if (places[0] >= places[1] || (width == 32 && nibble != 0x4 && nibble != 0xe)) {
        thread.report(fmt::format("the sparse metadata has the illegal nibble {:#x}", nibble),
                      {fmt::format("it describes row {} of this warp's share, from column {}", row, 2 * kept * chunk)},
                      "each nibble must name two places in rising order, as `compress` writes them");
      }
      for (int i = 0; i < kept; ++i) {
        const int place = width == 32 ? places[0] / 2 : width == 4 ? 2 * places[i / 2] + i % 2 : places[i];
        *b_row++ = 2 * kept * chunk + place;
      }
    }
  }
}

void mma(Thread& thread, MatrixOperands& operands) {
  if (!thread.gather("mma", &operands)) return;
  Warp& warp = *thread.warp;
  const MatrixInstruction& instruction = matrix_instruction(thread, operands.spelling);
  const auto lane_bytes = [](int elements, DType type) { return elements * bit_width(type) / 8 / warp_size; };
  if (instruction.warpgroup || operands.a_bytes != lane_bytes(instruction.m * instruction.a_columns(), instruction.a) ||
      operands.b_bytes != lane_bytes(instruction.k * instruction.n, instruction.b) ||
      operands.d_bytes != lane_bytes(instruction.m * instruction.n, instruction.d)) {
    thread.report(fmt::format("{} is given the wrong number of registers", operands.spelling));
  }
  Product& product = thread.launch().product;
  load_a_registers(warp, instruction, product);
  place_a(thread, instruction, product);
  load_b_registers(warp, instruction, product);
  std::array<void*, warp_size> sums{};
  for (int lane = 0; lane < warp_size; ++lane) sums[lane] = warp.operand<MatrixOperands>(lane).d;
  product.add_to(instruction, sums.data(), true);
  warp.resume();
}

}  // namespace kiln::runtime::emulator

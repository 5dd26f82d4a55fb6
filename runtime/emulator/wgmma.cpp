// wgmma. Each warp computes its 16 rows when it issues one, but into a buffer: until the wait, the accumulator's own
// registers hold a mark, by which any use of them is caught.
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

using kiln_guest::MatrixOperands;
using kiln_guest::owned_register;
using LanePointers = std::array<std::uint32_t*, warp_size>;

// An operand in shared memory, and the part of it that this warp reads.
struct SharedOperand {
  std::uint64_t descriptor = 0;
  bool mn_major = false;
  DType type = f16;
  int first = 0, count = 0;  // along m or n
  int depth = 0;             // elements along k
};

// Element (mn, k) goes to `to[(mn - first) * mn_stride + k * k_stride]`.
void load_shared_operand(const Thread& thread, const SharedOperand& operand, std::uint32_t ticket, double* to,
                         std::ptrdiff_t mn_stride, std::ptrdiff_t k_stride) {
  constexpr std::uint64_t field = 0x3fff, used_bits = field | field << 16 | field << 32 | std::uint64_t{3} << 62;
  constexpr std::array<int, 4> widths = {16, 128, 64, 32};
  if ((operand.descriptor & ~used_bits) != 0) {
    thread.report(fmt::format("the matrix descriptor {:#018x} has bits set outside its fields", operand.descriptor));
  }
  if (operand.mn_major && bit_width(operand.type) != 16) thread.report("wgmma can transpose only 16-bit operands");
  const auto bytes_in = [&](int shift) { return static_cast<std::int64_t>(operand.descriptor >> shift & field) * 16; };
  const std::int64_t start = bytes_in(0) - kiln_guest::shared_base;
  const int width = widths[operand.descriptor >> 62], size = bit_width(operand.type) / 8, per_chunk = 16 / size;

  // The operand is a grid of lines, `width` bytes each, in stacks of eight.
  std::int64_t next_panel = bytes_in(16), next_stack = bytes_in(32);
  if (operand.mn_major && width == 16) std::swap(next_panel, next_stack);
  const auto read = [&](std::int64_t line, std::int64_t element, double* values, std::ptrdiff_t stride) {
    const std::int64_t byte = element * size;
    const std::int64_t at = start + line / 8 * next_stack + line % 8 * width + byte / width * next_panel + byte % width;
    const char* chunk = touch_shared(thread, *thread.block, Use::wgmma_read, 2 * swizzled(at, width), 32, ticket);
    unpack(operand.type, chunk, per_chunk, values, stride);
  };
  for (int i = 0; i < operand.count; i += operand.mn_major ? per_chunk : 1) {
    for (int k = 0; k < operand.depth; k += operand.mn_major ? 1 : per_chunk) {
      double* values = to + i * mn_stride + k * k_stride;
      if (operand.mn_major) {
        read(k, operand.first + i, values, mn_stride);
      } else {
        read(operand.first + i, k, values, k_stride);
      }
    }
  }
}

std::uint32_t* values_of(HeldRegisters& held, int lane) {
  return &held.values[static_cast<std::size_t>(lane) * held.words];
}

void save(HeldRegisters& held) {
  for (int lane = 0; lane < warp_size; ++lane) std::copy_n(held.lanes[lane], held.words, values_of(held, lane));
}

bool unchanged(HeldRegisters& held) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const std::span words(held.lanes[lane], held.words);
    const bool same = held.in_flight && held.accumulator
                          ? std::ranges::count(words, owned_register) == held.words
                          : std::equal(words.begin(), words.end(), values_of(held, lane));
    if (!same) return false;
  }
  return true;
}

[[noreturn]] void report_touched(const Thread& thread, const HeldRegisters& held, std::string_view how) {
  thread.report(fmt::format("{} {} while a wgmma that uses them may still be in flight",
                            held.accumulator ? "the accumulator's registers" : "the registers of A", how),
                {fmt::format("the wgmma is at {}", thread.launch().place(held.line))});
}

// Gives the registers to a new wgmma. The result lasts until the next call.
HeldRegisters& hold(const Thread& thread, const LanePointers& lanes, int words, bool accumulator) {
  WgmmaState& state = thread.warp->wgmma;
  const auto is_same = [&](const HeldRegisters& held) {
    return held.lanes[0] == lanes[0] && held.words == words && held.accumulator == accumulator;
  };
  std::erase_if(state.held, [&](const HeldRegisters& held) {
    const std::less<> less;
    if (is_same(held) || !less(held.lanes[0], lanes[0] + words) || !less(lanes[0], held.lanes[0] + held.words))
      return false;
    if (held.in_flight && (accumulator || held.accumulator)) report_touched(thread, held, "go to a different wgmma");
    return !held.in_flight;
  });
  auto held = std::ranges::find_if(state.held, is_same);
  const bool known = held != state.held.end();
  if (!known) {
    held = state.held.insert(held, {.lanes = lanes, .words = words, .accumulator = accumulator});
    held->values.resize(static_cast<std::size_t>(words) * warp_size);
  }
  if (held->in_flight) {
    if (!unchanged(*held)) report_touched(thread, *held, "were written");
  } else {
    if (!state.fenced || (known && !unchanged(*held))) {
      thread.report("missing wgmma fence: other code may have used this wgmma's registers since the last one");
    }
    save(*held);
    for (int lane = 0; accumulator && lane < warp_size; ++lane) std::fill_n(lanes[lane], words, owned_register);
  }
  held->in_flight = true;
  held->group = state.commits;
  held->line = thread.line();
  return *held;
}

void check_uniform(const Thread& thread, const MatrixOperands& own) {
  const auto issue_of = [&](const MatrixOperands& operands) {
    return Warpgroup::Issue{thread.line(), operands.a_descriptor, operands.b_descriptor, operands.accumulate};
  };
  Warpgroup& group = thread.block->warpgroups[thread.index / (4 * warp_size)];
  const std::size_t number = thread.warp->wgmma.issued++;
  if (number == group.issues.size()) group.issues.push_back(issue_of(own));
  for (int lane = 0; lane < warp_size; ++lane) {
    if (issue_of(thread.warp->operand<MatrixOperands>(lane)) == group.issues[number]) continue;
    thread.warp->lanes[lane].report(
        "the threads of a warpgroup must issue the same wgmma, with the same descriptors",
        {fmt::format("others issued theirs at {}", thread.launch().place(group.issues[number].line))});
  }
  group.sleepers.wake();
}

// The ticket of the group that is not yet committed.
std::uint32_t join_open_group(const Thread& thread) {
  WgmmaState& state = thread.warp->wgmma;
  if (state.groups.empty() || state.groups.back().number != state.commits) {
    state.groups.push_back({state.commits, thread.cluster().add_ticket(thread, "a wgmma", thread.block->rank)});
  }
  state.groups.back().issued = state.issued;
  return state.groups.back().ticket;
}

}  // namespace

void wgmma(Thread& thread, MatrixOperands& operands) {
  if (!thread.converge("wgmma", &operands)) return;
  Warp& warp = *thread.warp;
  warpgroup_of(thread, "wgmma");
  const MatrixInstruction& instruction = matrix_instruction(thread, operands.spelling);
  check_uniform(thread, operands);
  LanePointers d{}, a{};
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& given = warp.operand<MatrixOperands>(lane);
    if (!instruction.warpgroup || given.d_bytes < 2 * instruction.n || (given.a != nullptr && given.a_bytes < 16)) {
      thread.report(fmt::format("the registers of {} lie outside their fragment", operands.spelling));
    }
    d[lane] = static_cast<std::uint32_t*>(given.d);
    a[lane] = static_cast<std::uint32_t*>(const_cast<void*>(given.a));
  }

  const std::uint32_t ticket = join_open_group(thread);
  Product& product = thread.launch().product;
  const int depth = instruction.a_columns();
  if (operands.a != nullptr) {
    hold(thread, a, 4, false);
    load_a_registers(warp, instruction, product);
  } else {
    const int first = 16 * (thread.index / warp_size % 4);
    load_shared_operand(thread, {operands.a_descriptor, operands.a_mn_major, instruction.a, first, 16, depth}, ticket,
                        product.a.data(), depth, 1);
  }
  place_a(thread, instruction, product);
  load_shared_operand(thread,
                      {operands.b_descriptor, operands.b_mn_major, instruction.b, 0, instruction.n, instruction.k},
                      ticket, product.b.data(), 1, instruction.n);

  HeldRegisters& held = hold(thread, d, instruction.n / 2, true);
  std::array<void*, warp_size> sums{};
  for (int lane = 0; lane < warp_size; ++lane) sums[lane] = values_of(held, lane);
  product.add_to(instruction, sums.data(), operands.accumulate);
  warp.resume();
}

void wgmma_fence(Thread& thread) {
  if (!thread.converge("wgmma_fence")) return;
  warpgroup_of(thread, "wgmma");
  WgmmaState& state = thread.warp->wgmma;
  state.fenced = true;
  for (HeldRegisters& held : state.held) {
    if (!held.in_flight) save(held);
  }
  thread.warp->resume();
}

void wgmma_commit(Thread& thread) {
  if (!thread.converge("wgmma_commit")) return;
  warpgroup_of(thread, "wgmma");
  ++thread.warp->wgmma.commits;
  thread.warp->resume();
}

void wgmma_wait(Thread& thread, int groups_left) {
  if (!thread.converge("wgmma_wait")) return;
  const std::span<Warp* const> warps = warpgroup_of(thread, "wgmma");
  WgmmaState& state = thread.warp->wgmma;
  const auto ends = [&](std::uint32_t group) { return group + groups_left < state.commits; };
  for (; !state.groups.empty() && ends(state.groups.front().number); state.groups.pop_front()) {
    const WgmmaState::Group& group = state.groups.front();
    while (std::ranges::any_of(warps, [&](const Warp* warp) { return warp->wgmma.issued < group.issued; })) {
      thread.sleep(thread.block->warpgroups[thread.index / (4 * warp_size)].sleepers,
                   "the rest of the warpgroup to issue a wgmma");
    }
    thread.cluster().tickets[group.ticket].waited = thread.warp->order.convergence();
  }
  for (HeldRegisters& held : state.held) {
    if (!held.in_flight || !ends(held.group)) continue;
    if (!unchanged(held)) report_touched(thread, held, "were written");
    for (int lane = 0; held.accumulator && lane < warp_size; ++lane) {
      std::copy_n(values_of(held, lane), held.words, held.lanes[lane]);
    }
    held.in_flight = false;
    state.fenced = false;
  }
  thread.warp->resume();
}

void check_not_held(const Thread& thread, const void* word) {
  for (const HeldRegisters& held : thread.warp->wgmma.held) {
    const std::uint32_t* first = held.lanes[thread.lane];
    const std::less<const void*> less;
    if (held.in_flight && held.accumulator && !less(word, first) && less(word, first + held.words)) {
      report_touched(thread, held, "are used");
    }
  }
}

}  // namespace kiln::runtime::emulator

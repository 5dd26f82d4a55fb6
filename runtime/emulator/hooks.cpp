// The entries of the table that an emulated kernel calls through.
#include <fmt/format.h>

#include <cstdarg>
#include <cstdio>
#include <regex>

#include "runtime/emulator/instructions.h"

namespace kiln::runtime::emulator {
namespace {

using kiln_guest::Narrow;
using kiln_guest::Query;
using kiln_guest::Simple;

Thread& self() { return Cluster::current(); }

void enter(kiln_guest::Cursor* cursor) {
  constexpr std::ptrdiff_t for_calls = std::ptrdiff_t{512} << 10;
  Thread& thread = self();
  if (thread.fiber.room_below(__builtin_frame_address(0)) < for_calls) {
    thread.report("one thread's variables are too large for the emulator", {}, "use smaller fragments");
  }
  thread.cursor = cursor;
}

int query(Query what) {
  const Thread& thread = self();
  switch (what) {
    case Query::thread: return thread.index;
    case Query::block: return thread.block->index;
    case Query::blocks: return thread.launch().blocks;
    case Query::rank: break;
  }
  return thread.block->rank;
}

void fence_proxies(Thread& thread, bool global_too) {
  thread.require(thread.launch().version >= 90, "proxy fence");
  thread.warp->order.fence(thread.lane, Path::shared_fence);
  if (global_too) thread.warp->order.fence(thread.lane, Path::global_fence);
}

void simple(Simple instruction, int first, int second) {
  Thread& thread = self();
  switch (instruction) {
    case Simple::sync_warp: return sync_warp(thread);
    case Simple::sync_block: return meet_at_barrier(thread, 0, thread.launch().program.threads, true);
    case Simple::sync_cluster: return sync_cluster(thread);
    case Simple::sync_threads: return meet_at_barrier(thread, first, second, true);
    case Simple::arrive_threads: return meet_at_barrier(thread, first, second, false);
    case Simple::grow_registers: return set_registers(thread, first, true);
    case Simple::shrink_registers: return set_registers(thread, first, false);
    case Simple::wait_for_earlier_grids: thread.waited_for_grids = thread.now(); return;
    case Simple::commit_copies: return commit(thread.copies);
    case Simple::wait_copies: return wait_copies(thread, first);
    case Simple::arrive_after_copies: return arrive_after_copies(thread, first);
    case Simple::init_barrier: return init_barrier(thread, first, second);
    case Simple::fence_barrier_init: return fence_barrier_init(thread);
    case Simple::arrive: return arrive(thread, first, thread.block->rank, 0);
    case Simple::arrive_in_cluster: return arrive(thread, first, second, 0);
    case Simple::arrive_expecting: return arrive(thread, first, thread.block->rank, second);
    case Simple::may_stay_unwritten: return may_stay_unwritten(thread, first, second);
    case Simple::expect_bytes: return expect_bytes(thread, first, second);
    case Simple::wait_barrier: return wait_barrier(thread, first, second);
    case Simple::fence_async_shared: return fence_proxies(thread, false);
    case Simple::fence_async: return fence_proxies(thread, true);
    case Simple::commit_stores: return commit(thread.stores);
    case Simple::wait_store_reads: return wait_stores(thread, first, true);
    case Simple::wait_stores: return wait_stores(thread, first, false);
    case Simple::wgmma_fence: return wgmma_fence(thread);
    case Simple::wgmma_commit: return wgmma_commit(thread);
    case Simple::wgmma_wait: return wgmma_wait(thread, first);
  }
}

// NOLINTNEXTLINE(cert-dcl50-cpp,modernize-avoid-variadic-functions): it stands for the device's printf
void print(const char* format, ...) {
  va_list values, again;
  va_start(values, format);
  va_copy(again, values);
  std::string text(std::max(std::vsnprintf(nullptr, 0, format, values), 0), '\0');
  std::vsnprintf(text.data(), text.size() + 1, format, again);
  va_end(again);
  va_end(values);
  if (const auto& take = self().launch().options.print) {
    take(text);
  } else {
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }
}

// A finding names its line anyway.
std::string without_place(std::string_view text) {
  const std::regex place("^.*?:[0-9]+: ");
  return std::regex_replace(std::string(text), place, "", std::regex_constants::format_first_only);
}

void fail(const char* text) { self().report(without_place(text)); }

void fail_range(const char* text, long long value, long long low, long long high) {
  self().report(fmt::format("{}: {} is not from {} to {}", without_place(text), value, low, high));
}

void check_register(const void* word, int index, int words) {
  if (index < 0 || index >= words) {
    self().report(fmt::format("out of bounds: register {} of a fragment that has {}", index, words));
  }
  check_not_held(self(), word);
}

char* shared_bytes(int use, int offset, int high, int bits) {
  const Thread& thread = self();
  return touch_shared(thread, *thread.block, static_cast<Use>(use), 2 * std::int64_t{offset} + high, bits / 4);
}

std::int64_t nibble_of(long long element, int element_bits) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(element) * (element_bits / 4));
}

char* global_bytes(int use, const void* base, long long element, int element_bits, int count) {
  const int nibbles = count * element_bits / 4;
  if (nibbles > 2 * Cell::bytes) self().report("no instruction moves more than 16 bytes for a thread");
  return touch_global(self(), {static_cast<Use>(use), base, nibble_of(element, element_bits), nibbles, nibbles});
}

DType type_of(Narrow type) {
  constexpr std::array<DType, 4> types = {f16, bf16, e4m3, e5m2};
  return types[static_cast<int>(type)];
}

constexpr kiln_guest::Hooks table = {
    .enter = enter,
    .tick = [] { self().cluster().tick(self()); },
    .query = query,
    .simple = simple,
    .shuffle = [](unsigned long long value, int lane) -> unsigned long long { return shuffle(self(), value, lane); },
    .any_thread = [](auto... operands) { return any_thread(self(), operands...); },
    .print = print,
    .fail = fail,
    .fail_range = fail_range,
    .check_register = check_register,
    .shared_bytes = shared_bytes,
    .cluster_bytes = [](int offset, int rank, int bits) { return read_from_rank(self(), offset, rank, bits / 4); },
    .global_bytes = global_bytes,
    .pointer_at = [](const void* pointer) { self().launch().loaded_pointers.insert(pointer); },
    .move_matrices = [](auto... operands) { move_matrices(self(), operands...); },
    .copy_async =
        [](int bytes, int offset, const void* base, long long element, int element_bits, int valid_bytes) {
          copy_async(self(), bytes, offset, base, nibble_of(element, element_bits), valid_bytes);
        },
    .send_to_rank = [](int offset, int barrier, int rank, const char* data,
                       int bytes) { send_to_rank(self(), offset, barrier, rank, std::string_view(data, bytes)); },
    .prefetch_map = [](const void* map) { find_map(self(), map); },
    .tma_load = [](int offset, const void* map, int barrier, int mask, const int* coordinates,
                   int rank) { tma_load(self(), offset, map, barrier, mask, std::span(coordinates, rank)); },
    .tma_prefetch = [](const void* map, const int* coordinates,
                       int rank) { tma_prefetch(self(), map, std::span(coordinates, rank)); },
    .tma_store = [](int offset, const void* map, bool adds, const int* coordinates,
                    int rank) { tma_store(self(), offset, map, adds, std::span(coordinates, rank)); },
    .mma = [](kiln_guest::MatrixOperands* operands) { mma(self(), *operands); },
    .wgmma = [](kiln_guest::MatrixOperands* operands) { wgmma(self(), *operands); },
    .encode = [](Narrow type, double value) { return static_cast<unsigned>(encode_value(type_of(type), value)); },
    .decode = [](Narrow type,
                 unsigned bits) { return value_table(type_of(type))[bits & ((1U << bit_width(type_of(type))) - 1)]; },
};

}  // namespace

const kiln_guest::Hooks& hooks() { return table; }

}  // namespace kiln::runtime::emulator

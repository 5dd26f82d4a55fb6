// Takes scratch memory from the pool or for a graph.
#include "runtime/cuda/scratch.h"

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>
#include <bit>

#include "runtime/cuda/context.h"

namespace kiln::runtime::cuda {
namespace {

constexpr int capture_active = 1, release_threshold = 4;
constexpr unsigned no_destructor_sync = 1, move_reference = 1;

void check_allocation(Result result, std::size_t bytes) {
  if (result != 0)
    fail(result, fmt::format("allocate {} bytes of scratch memory", bytes), "pass a workspace of your own");
}

// One of eight sizes in each doubling, so that blocks suit later captures and waste little.
std::size_t block_size(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 1 << 16);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Handle ScratchPool::memory_pool() {
  if (Handle known = pool_) return known;
  const std::scoped_lock lock(mutex_);
  if (Handle known = pool_) return known;
  if (!gpu_.has_memory_pools) {
    throw Error({}, fmt::format("{} has no stream-ordered allocator", gpu_.name), "pass a workspace of your own");
  }
  const PoolProperties properties = {.gpu = gpu_.device};
  Handle pool = nullptr;
  check(driver().create_pool(&pool, &properties), "make a memory pool");
  // By default a pool gives everything back at each synchronisation, and the next launch would pay to map it again.
  std::uint64_t kept = std::uint64_t{256} << 20;
  check(driver().set_pool_attribute(pool, release_threshold, &kept), "set up a memory pool");
  return pool_ = pool;
}

ScratchPool::GraphBlock& ScratchPool::lend_to_graph(std::size_t bytes, Stream stream, std::uint64_t capture,
                                                    Handle graph) {
  const Driver& api = driver();
  const std::scoped_lock lock(mutex_);
  GraphBlock* idle = nullptr;
  for (GraphBlock& block : blocks_) {
    if (block.lent || block.bytes < bytes) continue;
    if (!block.in_graph) {
      if (idle == nullptr || block.bytes < idle->bytes) idle = &block;
    } else if (block.capture == capture && block.stream == stream && block.thread == std::this_thread::get_id()) {
      block.lent = true;
      return block;
    }
  }
  if (idle == nullptr) {
    Address address = 0;
    check_allocation(api.allocate(&address, block_size(bytes)), bytes);
    idle = &blocks_.emplace_back();
    idle->address = address;
    idle->bytes = block_size(bytes);
  }
  idle->capture = capture;
  idle->stream = stream;
  idle->thread = std::this_thread::get_id();

  // The driver calls this from a thread of its own, where it may not be called back.
  const auto on_release = [](void* block) { static_cast<GraphBlock*>(block)->in_graph = false; };
  Handle owner = nullptr;
  check(api.create_user_object(&owner, idle, on_release, 1, no_destructor_sync), "give scratch memory to a graph");
  check(api.retain_user_object(graph, owner, 1, move_reference), "give scratch memory to a graph");
  idle->in_graph = true;
  idle->lent = true;
  return *idle;
}

Scratch::Scratch(ScratchPool& pool, std::size_t bytes, Stream stream) : stream_(stream) {
  const RelaxedCapture relaxed;
  int status = 0;
  std::uint64_t capture = 0;
  Handle graph = nullptr;
  check(driver_.capture_info(stream, &status, &capture, &graph, nullptr, nullptr), "use the stream");
  if (status == capture_active) {
    block_ = &pool.lend_to_graph(bytes, stream, capture, graph);
    address_ = block_->address;
  } else {
    check_allocation(driver_.allocate_async(&address_, bytes, pool.memory_pool(), stream), bytes);
  }
}

Scratch::~Scratch() {
  if (block_ != nullptr) {
    block_->lent = false;
  } else if (address_ != 0) {
    const RelaxedCapture relaxed;
    driver_.free_async(address_, stream_);
  }
}

}  // namespace kiln::runtime::cuda

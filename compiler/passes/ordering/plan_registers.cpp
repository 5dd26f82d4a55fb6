// Decides how many threads a block with roles has, how many such blocks share an SM, and who gets the registers.
// Needs: shared memory allocated. Guarantees: each `tile.roles` says so.
#include "compiler/analysis/liveness.h"
#include "compiler/passes/passes.h"
#include "compiler/support/attributes.h"

namespace kiln::compiler {

using namespace mlir;

namespace {

void plan(tile::RolesOp roles, int shared_bytes) {
  constexpr int warpgroup = 128, most_blocks = 4, most_registers = 240, register_file = 65536;
  constexpr int for_addresses = 48;  // beside the fragments
  const Target target = target_of(roles);
  const int consumers = threads_of(roles), need = fragment_registers(kernel_of(roles)) + for_addresses;
  int widest = 0;
  roles.walk([&](tile::MmaOp mma) { widest = std::max(widest, mma.getWarpgroup() ? mma.getShape()[1] / 2 + 32 : 0); });
  bool copies = false;
  roles.getProducer().walk([&](tile::ParallelOp) { copies = true; });
  const bool is_tight = need * consumers + 40 * warpgroup > register_file;
  const int least_for_producer = roles.getWarps() > 1 ? 72 : copies ? 56 : is_tight ? 24 : 40;

  // Each quarter of a multiprocessor has 512 registers a lane, for every fourth warp.
  auto entry = [](int threads, int blocks) {
    return 512 / static_cast<int>(llvm::divideCeil(blocks * threads, warpgroup)) / 8 * 8;
  };
  const int lean = consumers + static_cast<int>(roles.getWarps()) * layout::warp_size, full = consumers + warpgroup;
  for (int blocks = std::clamp(target.shared_per_sm / (shared_bytes + target.reserved_shared()), 1, most_blocks);;
       --blocks) {
    if (blocks > 1 && blocks * full > target.threads_per_sm) continue;
    roles.setBlocks(blocks);
    roles.setRegisters(std::min(entry(lean, blocks), most_registers));
    const int start = entry(full, blocks), pool = start * full;
    if (entry(lean, blocks) >= std::min(need, most_registers) + 16 || start <= least_for_producer) {
      if (blocks == 1 || entry(lean, blocks) >= need + 16) return;
      continue;
    }
    const int most = std::min((pool - least_for_producer * warpgroup) / consumers / 8 * 8, most_registers);
    if (blocks > 1 && (most < need || start < widest)) continue;
    const int consumer = roles.getWarps() > 1 ? std::clamp((need + 23) / 8 * 8, start, std::max(start, most)) : most;
    if (consumer <= start) return;
    roles.setIdleWarps((full - lean) / layout::warp_size);
    roles.setRegisters(consumer);
    return roles.setProducerRegisters(std::min((pool - consumer * consumers) / warpgroup / 8 * 8, start));
  }
}

}  // namespace

void plan_registers(tile::KernelOp kernel) {
  for (const tile::RolesOp roles : collect<tile::RolesOp>(kernel))
    plan(roles, static_cast<int>(kernel->getAttrOfType<IntegerAttr>(shared_bytes_attribute).getInt()));
}

}  // namespace kiln::compiler

// Each error and remark of the passes, with its line.
#include <fmt/format.h>

#include <ctime>

#include "compiler/jit/compilation.h"
#include "tests/unit/language/support.h"

namespace kiln::test {
namespace {

// Marks the line that the message must name.
#define ON_NEXT_LINE line_ = __LINE__ + 1

class Messages : public testing::Test {
 protected:
  // Traces `body` with the tensors below.
  Kernel trace(const std::function<void()>& body, int threads = 128) {
    kernel_line_ = __LINE__ + 1;
    return kernel("messages", [&] {
      n_ = dim("N");
      a_ = input("A", f16, {n_, n_});
      b_ = inout("B", f16, {n_, n_});
      c_ = output("C", f32, {n_, n_});
      places_ = inout("places", i32, {n_});
      grid_line_ = __LINE__ + 1;
      auto [block] = grid({n_}, threads);
      block_ = block;
      body();
    });
  }

  void expect_remark(const Kernel& kernel, const char* arch, const std::string& text,
                     const CompileOptions& options = {}) const {
    const Compiled compiled = compile(kernel, arch, options);
    std::vector<std::string> remarks;
    for (const runtime::Note& note : compiled.compilation().program().report.remarks) {
      remarks.push_back(fmt::format("{}:{}: {}", note.where.file, note.where.line, note.text));
    }
    EXPECT_THAT(remarks, testing::Contains(testing::StartsWith(fmt::format("{}:{}: {}", __FILE__, line_, text))));
  }

  Tile loaded(DType type, const std::vector<int>& shape, const char* name = "t") const {
    const Tile tile = alloc_shared(type, shape, {.name = name});
    copy(a_.at(0, 0), tile);
    return tile;
  }

  static Tile zeros(const std::vector<int>& shape, const char* name = "c") {
    const Tile tile = fragment(f32, shape, {.name = name});
    clear(tile);
    return tile;
  }

  // One gemm of tiles that are (m, k) and (k, n).
  Kernel product(DType type, int m, int n, int k, const GemmOptions& options = {}) {
    return trace([&] {
      const Tile a = loaded(type, {m, k}, "a"), b = loaded(type, {k, n}, "b"), c = zeros({m, n});
      ON_NEXT_LINE;
      gemm(a, b, c, options);
      copy(c, c_.at(0, 0));
    });
  }

  // A pipelined loop that squares each tile that `window` gives, and then runs `after`.
  Kernel pipeline(const std::function<Window(Value)>& window, const std::function<void(Tile)>& after = {}) {
    return trace([&] {
      const Tile a = alloc_shared(f16, {64, 64}, {.name = "a"}), c = zeros({64, 64});
      for (const Value k : pipelined(n_, 3)) {
        ON_NEXT_LINE;
        copy(window(k), a);
        gemm(a, a, c);
        if (after) after(a);
      }
      store_line_ = __LINE__ + 1;
      copy(c, c_.at(block_ * 64, 0));
    });
  }

  Kernel plain_pipeline(const std::function<void(Tile)>& after = {}) {
    return pipeline([&](Value k) { return a_.at(k * 64, 0); }, after);
  }

  // NOLINTBEGIN(readability-identifier-naming)
  Value n_, block_;
  Tensor a_, b_, c_, places_;
  int line_ = 0, kernel_line_ = 0, grid_line_ = 0, store_line_ = 0;
  // NOLINTEND(readability-identifier-naming)
};

TEST_F(Messages, TooMuchSharedMemory) {
  const Kernel large = trace([&] {
    ON_NEXT_LINE;
    const Tile q = alloc_shared(f16, {128, 64}), k = alloc_shared(f16, {256, 64}), v = alloc_shared(f16, {256, 64});
    for (const Tile& tile : {q, k, v}) copy(a_.at(0, 0), tile);
    for (auto [i, j] : parallel(128, 64)) c_(i, j) = q(i, j) + k(i, j) + v(i, j);
  });
  expect_error([&] { compile(large, "sm_75"); },
               fmt::format("{0}: error: this kernel needs 80 KiB of shared memory, but sm_75 has 64 KiB\n"
                           "  note: q takes 16 KiB (line {0}), k takes 32 KiB (line {0}), v takes 32 KiB (line {0}), "
                           "already at one stage\n"
                           "  help: use a smaller tile",
                           line_),
               __FILE__, line_);
  EXPECT_NO_THROW(compile(large, "sm_80"));
}

TEST_F(Messages, ASplitThatDoesNotFitTheBlock) {
  const Kernel split = product(f16, 64, 64, 64, {.warps_m = 3, .warps_n = 1});
  expect_error([&] { compile(split, "sm_80"); },
               "a split of 3 by 1 warps does not divide the block's 4\n  help: change the split", __FILE__, line_);
}

TEST_F(Messages, TheLargestTileIsRefusedAtOnce) {
  const Kernel largest = product(f16, 64, 64, 1 << 14);
  const std::clock_t start = std::clock();
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"}) {
    EXPECT_THAT([&] { compile(largest, arch); }, testing::ThrowsMessage<Error>(testing::HasSubstr("needs 4096 KiB")));
  }
  EXPECT_LT(std::clock() - start, 2 * CLOCKS_PER_SEC);
}

TEST_F(Messages, AnUnknownTarget) {
  expect_error([&] { compile(product(f16, 64, 64, 64), "sm_70"); },
               "'sm_70' is not an architecture that Kiln knows\n  help: use sm_75", "", 0);
}

TEST_F(Messages, ChoiceOfInstructions) {
  expect_remark(product(f32, 64, 64, 16), "sm_80",
                "sm_80 has no tensor-core instruction that is exact for f32 times f32; this gemm uses scalar code");
  expect_remark(product(e4m3, 64, 64, 64), "sm_80", "e4m3 times e4m3 is widened to f16 times f16");
  expect_remark(product(f16, 64, 64, 20), "sm_80", "64x64x20 is padded to 64x64x32");
  expect_remark(
      product(f16, 32, 64, 64), "sm_90a",
      "this gemm uses mma.sync, which has two thirds of wgmma's speed; help: wgmma needs a multiple of 128 threads");
  expect_remark(product(e4m3, 64, 64, 64), "sm_90a", "wgmma cannot read b as it lies");
  const Kernel sparse = trace([&] {
    const Tile a = loaded(f16, {64, 32}), meta = loaded(i16, {64, 4}), b = loaded(f16, {64, 64}), c = zeros({64, 64});
    ON_NEXT_LINE;
    gemm_sp(a, meta, b, c);
  });
  expect_remark(sparse, "sm_75", "sm_75 has no sparse instruction for these types; A is expanded to dense");
}

TEST_F(Messages, FragmentsThatLeaveTheRegisters) {
  const Kernel transposed = trace([&] {
    const Tile c = zeros({64, 64}), sum = zeros({64, 64});
    for (auto [i, j] : parallel(64, 64)) {
      ON_NEXT_LINE;
      sum(i, j) = c(i, j) + c(j, i);
    }
    copy(sum, c_.at(0, 0));
  });
  expect_remark(transposed, "sm_80", "c passes through shared memory here, since other threads hold its elements");
  const Kernel single = trace([&] {
    const Tile c = zeros({64, 64});
    ON_NEXT_LINE;
    if_(c(3, 5) > 0, [&] { c_(0, 0) = 1; });
  });
  expect_remark(single, "sm_80", "c passes through shared memory here, since every thread needs this element");
  const Kernel gathered = trace([&] {
    const Tile table = fragment(f32, {64}, {.name = "table"});
    copy(a_.at(0, 0), table);
    ON_NEXT_LINE;
    for (const Value i : parallel(64)) c_(0, i) = table(places_(i));
  });
  expect_remark(gathered, "sm_80", "table is kept in shared memory, since no thread can know here which register");
}

TEST_F(Messages, CopiesThatCannotUseTma) {
  const Kernel plain = plain_pipeline();
  expect_remark(plain, "sm_90a", "this copy of A cannot use TMA: the rows of A do not start at multiples of 16 bytes",
                {.operands = {{.name = "A", .alignment = 4}}});
  line_ = store_line_;
  expect_remark(plain, "sm_90a", "each thread takes 32 4-byte stores of C here; help: let the rows of C start at",
                {.operands = {{.name = "C", .alignment = 4}}});
  expect_remark(pipeline([&](Value k) { return a_.at(0, k); }), "sm_90a",
                "only the device knows whether this window is aligned");
}

TEST_F(Messages, CopiesThatCannotRunAhead) {
  const Kernel rewritten = pipeline([&](Value k) { return b_.at(k, 0); }, [&](Tile a) { copy(a, b_.at(0, 0)); });
  for (const char* arch : {"sm_75", "sm_80", "sm_90a"})
    expect_remark(rewritten, arch,
                  "this load of B does not run ahead: the loop may change B; help: read from an input");
  expect_remark(pipeline([&](Value k) { return a_.at(places_(k), 0); }, [&](Tile) { places_(1) = 0; }), "sm_90a",
                "this load of A does not run ahead: the loop may change places");
}

TEST_F(Messages, ObstaclesInTheLoop) {
  const auto loop = [&](const std::function<void(Tile, Value, Var&)>& body, bool reads_after = false) {
    return trace([&] {
      const Tile a = loaded(f16, {64, 64}, "a");
      Var row = var(i32, 0);
      for (const Value k : pipelined(n_, 3)) body(a, k, row);
      if (reads_after) copy(a, b_.at(0, 0));
    });
  };
  const auto fetch = [&](const Tile& a, const Value& row) {
    ON_NEXT_LINE;
    copy(a_.at(row, 0), a);
    copy(a, c_.at(0, 0));
  };
  const std::string ring = "this load of A does not run ahead: ";
  const auto fresh = [] { return alloc_shared(f16, {64, 64}); };
  expect_remark(loop([&](Tile a, Value k, Var&) { fetch(a, k); }, true), "sm_80",
                ring + "a must keep what it held before");
  expect_remark(loop([&](Tile, Value k, Var&) { if_(k > 1, [&] { fetch(fresh(), k); }); }), "sm_80",
                ring + "it stands in a branch or an inner loop");
  expect_remark(loop([&](Tile, Value k, Var& row) {
                  row += k;
                  fetch(fresh(), row);
                }),
                "sm_80", ring + "its address depends on a Var");
  expect_remark(loop([&](Tile, Value, Var&) { fetch(fresh(), cast(i32, zeros({64, 64})(13, 2))); }), "sm_80",
                ring + "its address depends on the fragment c");
}

TEST_F(Messages, ShortOfRegistersOrSharedMemory) {
  const Kernel deep = trace([&] {
    const int tile_line = __LINE__ + 1;
    const Tile a = alloc_shared(f16, {256, 96}, {.name = "a"});
    for (const Value k : pipelined(n_, 5)) {
      store_line_ = __LINE__ + 1;
      copy(a_.at(k, 0), a);
      copy(a, c_.at(k, 0));
    }
    line_ = tile_line;
  });
  expect_remark(deep, "sm_80", "shared memory has room for 3 of the 5 stages of a");
  line_ = store_line_;
  expect_remark(deep, "sm_75", "this load of A does not run ahead: it would take too many registers");

  // Rings hold their memory throughout, so these fit only without them.
  const Kernel two_loops = trace([&] {
    for (int part = 0; part < 2; ++part) {
      const Tile a = alloc_shared(f16, {256, 256});
      for (const Value k : pipelined(n_, 2)) {
        copy(a_.at(k, 0), a);
        copy(a, c_.at(k, 0));
      }
    }
  });
  line_ = kernel_line_;
  expect_remark(two_loops, "sm_90a", "shared memory is too short for rings, staged stores and copies of operands");
}

TEST_F(Messages, SchedulesThatAreDeclined) {
  const Kernel counting = plain_pipeline([&](Tile) { atomic_add(places_(0), 1); });
  line_ = grid_line_;
  expect_remark(counting, "sm_90a", "blocks do not share loads by multicast, since the kernel has atomics",
                {.schedule = {.cluster = {2}}});

  const Kernel chained = trace([&] {
    const Tile a = alloc_shared(f16, {64, 64}), c = zeros({64, 64});
    for (const Value k : pipelined(n_, 2)) {
      copy(a_.at(k, 0), a);
      gemm(a, a, c);
      for (auto [i, j] : parallel(64, 64)) c(i, j) *= tanh(c(i, j));
      ON_NEXT_LINE;
      gemm(a, a, c);
    }
    copy(c, c_.at(0, 0));
  });
  expect_remark(chained, "sm_90a", "this gemm is waited for at once, since the next trip needs its tiles");
  line_ -= 2;
  expect_remark(chained, "sm_90a", "tanh takes about 15 instructions for each element; help: fast_tanh");
}

}  // namespace
}  // namespace kiln::test

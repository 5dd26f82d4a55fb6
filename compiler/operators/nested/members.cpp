#include "nested/members.h"

#include <fmt/format.h>
#include <kiln/ops/define/checks.h>

#include <algorithm>
#include <cstdint>
#include <string>

namespace kiln::ops {
namespace {

constexpr Checks check("nested_bmm");
constexpr std::int64_t longest = 1 << 30;

// One matrix, and the half-bytes that it spans.
struct Placed {
  const char* operand;
  std::size_t index;
  bool written;
  const TensorView* view;
  std::int64_t first = 0, end = 0;

  std::string name() const { return fmt::format("{}[{}]", operand, index); }
};

std::size_t count_of(const char* name, const Matrices& matrices) {
  if (matrices.list() != nullptr) return matrices.list()->size();
  if (matrices.dense()->rank() != 3) {
    check.refuse(name, fmt::format("must be a list of matrices or have rank 3, but is {}", matrices.dense()->str()));
  }
  return matrices.dense()->extent(0);
}

TensorView member_of(const Matrices& matrices, std::size_t index) {
  return matrices.list() != nullptr ? (*matrices.list())[index]
                                    : matrices.dense()->indexed(0, static_cast<std::int64_t>(index));
}

// Names are only spelt out for a mistake, since a call may have thousands of members.
void check_matrix(Placed& placed, const TensorView& model) {
  const TensorView& view = *placed.view;
  if (view.rank() != 2) check.rank(placed.name(), view, {2});
  if (view.dtype() != model.dtype()) check.same_type(placed.name(), view, "a[0]", model);
  const auto refuse = [&](const std::string& complaint) { check.refuse(placed.name(), complaint); };
  if (view.memory() != model.memory() ||
      (view.gpu_index() != model.gpu_index() && std::min(view.gpu_index(), model.gpu_index()) >= 0)) {
    refuse("is not on the same device as 'a[0]'");
  }
  if (placed.written && view.read_only()) refuse("is written, but its view is read-only");
  if (std::max(view.extent(0), view.extent(1)) > longest)
    refuse(fmt::format("must have no extent above 2^30, but is {}", view.str()));
  if (view.size() == 0) return;

  const int bits = bit_width(view.dtype());
  if (view.data() == nullptr) refuse("has a null address");
  if (reinterpret_cast<std::uintptr_t>(view.data()) % (bits / 8) != 0) {
    refuse(fmt::format("starts at {}, which is not a multiple of its element's {} bytes", view.data(), bits / 8));
  }
  const auto span = view.span();
  if (!span) {
    refuse(fmt::format("reaches past any memory, with shape {} and strides {}", view.extents().str(),
                       view.strides().str()));
  }
  placed.first = span.value()[0];
  placed.end = span.value()[1];
  if (placed.written && view.overlaps_itself()) {
    refuse(fmt::format("is written, but its strides {} put several elements in one place", view.strides().str()));
  }
}

void check_shapes(const Member& member, std::size_t index) {
  const auto& [a, b, out] = member;
  if (a.extent(1) != b.extent(0)) {
    check.refuse(
        fmt::format("b[{}]", index),
        fmt::format("must have as many rows as 'a[{}]' has columns, but they are {} and {}", index, b.str(), a.str()));
  }
  if (out.extent(0) != a.extent(0) || out.extent(1) != b.extent(1)) {
    check.shape(fmt::format("out[{}]", index), out, {a.extent(0), b.extent(1)}, "(M, N)");
  }
}

// In the order of their addresses, each matrix is compared with the earlier ones that reach as far as it.
void check_overlaps(std::vector<Placed>& matrices) {
  std::ranges::sort(matrices, {}, &Placed::first);
  std::vector<const Placed*> inputs, outputs;
  for (const Placed& matrix : matrices) {
    const auto compare_with = [&](std::vector<const Placed*>& earlier) {
      std::erase_if(earlier, [&](const Placed* other) { return other->end <= matrix.first; });
      for (const Placed* other : earlier) {
        if (!matrix.view->overlaps(*other->view)) continue;
        check.refuse((matrix.written ? matrix : *other).name(),
                     fmt::format("is written, but overlaps '{}'", (matrix.written ? *other : matrix).name()),
                     "pass separate memory");
      }
    };
    compare_with(outputs);
    if (matrix.written) compare_with(inputs);
    (matrix.written ? outputs : inputs).push_back(&matrix);
  }
}

}  // namespace

std::vector<Member> checked_members(const Matrices& a, const Matrices& b, const Matrices& out) {
  const std::size_t count = count_of("a", a);
  for (const auto& [name, other] : {std::pair("b", &b), std::pair("out", &out)}) {
    if (count_of(name, *other) == count) continue;
    check.refuse(name, fmt::format("must have {} members like 'a', but has {}", count, count_of(name, *other)));
  }
  if (count == 0) return {};
  const TensorView model = member_of(a, 0);
  check.type("a[0]", model, {f16, bf16, f32, f64});

  std::vector<Member> members;
  std::vector<Placed> matrices;
  members.reserve(count);  // so that they stay where `matrices` point
  matrices.reserve(3 * count);
  for (std::size_t index = 0; index < count; ++index) {
    members.push_back({member_of(a, index), member_of(b, index), member_of(out, index)});
    const auto place = [&](const char* operand, const TensorView& view, bool written) {
      Placed placed = {operand, index, written, &view};
      check_matrix(placed, model);
      if (view.size() > 0) matrices.push_back(placed);
    };
    place("a", members.back().a, false);
    place("b", members.back().b, false);
    place("out", members.back().out, true);
    check_shapes(members.back(), index);
  }
  check_overlaps(matrices);
  return members;
}

void check_memory(const std::vector<Member>& members, Memory memory) {
  if (members.empty() || members.front().a.memory() == memory) return;
  check.refuse("a[0]",
               memory == Memory::gpu ? "is in host memory, but the kernel runs on a GPU"
                                     : "is in GPU memory, but the kernel runs on the CPU",
               "copy it to the device");
}

}  // namespace kiln::ops

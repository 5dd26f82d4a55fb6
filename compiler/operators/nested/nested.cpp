// `ops::nested_bmm`: its launches. Operands that the product's kernel cannot load at full speed are repacked first.
#include <kiln/arithmetic.h>
#include <kiln/ops/define/launcher.h>
#include <kiln/ops/define/registration.h>
#include <kiln/ops/nested.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "nested/kernels.h"
#include "nested/members.h"
#include "nested/tiles.h"

namespace kiln::ops {
namespace {

constexpr int vector_bytes = 16, cache_line_bytes = 128;

std::int64_t address_of(const TensorView& view) { return reinterpret_cast<std::intptr_t>(view.data()); }

// Launches `make` on all records, as many at a time as its tables hold.
template <template <class> class Record, class CountTiles>
void launch_records(Launcher& launcher, KernelMaker make, const Settings& settings,
                    const std::vector<Record<std::int64_t>>& records, const CountTiles& tiles_of) {
  constexpr std::int64_t most_tiles = 1 << 29;
  const int capacity = settings["capacity"];
  std::vector<std::int32_t> firsts(capacity);
  std::vector<Record<std::int64_t>> table(capacity);
  for (auto next = records.begin(); next != records.end();) {
    int count = 0;
    std::int64_t tiles = 0;
    for (; next != records.end() && count < capacity && tiles < most_tiles; ++next, ++count) {
      table[count] = *next;
      firsts[count] = static_cast<std::int32_t>(tiles);
      tiles += tiles_of(*next);
    }
    launcher.launch(make, settings,
                    {TensorView(firsts.data(), i32, {capacity}, Memory::host),
                     TensorView(table.data(), i64, {capacity, words_of<Record>}, Memory::host), count, tiles});
  }
}

// One operand of all members, as lines that the kernel can load.
class Lines {
 public:
  /// The lines are columns if most elements lie that way.
  Lines(std::vector<Member>& members, TensorView Member::* operand) : members_(members), operand_(operand) {
    std::int64_t lead = 0;
    for (const Member& member : members) {
      const TensorView& view = member.*operand;
      lead += view.size() *
              (int{view.stride(0) == 1 && view.extent(0) > 1} - int{view.stride(1) == 1 && view.extent(1) > 1});
    }
    transposed_ = lead > 0;
  }

  bool transposed() const { return transposed_; }

  /// The room for the matrices that need repacking.
  std::int64_t repacked_elements() const {
    std::int64_t elements = 0;
    for (const Member& member : members_) elements += is_loadable(of(member)) ? 0 : room_for(of(member));
    return elements;
  }

  /// Gives those matrices places in `scratch` from `used` on, and adds the copies that will fill them.
  void repack(const TensorView& scratch, std::int64_t& used, std::vector<RepackRecord<std::int64_t>>& copies) {
    for (Member& member : members_) {
      const TensorView from = of(member);
      if (is_loadable(from)) continue;
      const TensorView to = scratch.restrided(from.extents(), {padded_pitch(from), 1}, used);
      used += room_for(from);
      copies.push_back({from.extent(0), from.extent(1), address_of(from), from.stride(0), from.stride(1),
                        address_of(to), to.stride(0)});
      member.*operand_ = transposed_ ? to.transposed() : to;
    }
  }

  std::int64_t pitch(const Member& member) const { return pitch_of(of(member)); }

 private:
  TensorView of(const Member& member) const { return transposed_ ? (member.*operand_).transposed() : member.*operand_; }

  static std::int64_t pitch_of(const TensorView& lines) {
    return lines.extent(0) > 1 && lines.size() > 0 ? lines.stride(0) : 0;
  }

  // Asynchronous copies move 4 bytes or more, so wider types need no alignment.
  static bool is_loadable(const TensorView& lines) {
    if (lines.size() == 0) return true;
    const int bytes = bit_width(lines.dtype()) / 8;
    const bool aligned = (address_of(lines) | pitch_of(lines) * bytes) % vector_bytes == 0;
    return (lines.stride(1) == 1 || lines.extent(1) == 1) && (aligned || bytes > 2);
  }

  static std::int64_t padded_pitch(const TensorView& lines) {
    const int bytes = bit_width(lines.dtype()) / 8;
    const int unit = (lines.extent(1) * bytes > cache_line_bytes ? cache_line_bytes : vector_bytes) / bytes;
    return ceil_div(lines.extent(1), unit) * unit;
  }

  static std::int64_t room_for(const TensorView& lines) {
    const int unit = 8 * cache_line_bytes / bit_width(lines.dtype());
    return ceil_div(lines.extent(0) * padded_pitch(lines), unit) * unit;
  }

  std::vector<Member>& members_;
  TensorView Member::* operand_;
  bool transposed_ = false;
};

}  // namespace

void nested_bmm(const Matrices& a, const Matrices& b, const Matrices& out, const NestedBmmOptions& options) {
  const std::vector<Member> given = checked_members(a, b, out);
  const TensorView model =
      given.empty() ? TensorView(static_cast<void*>(nullptr), f16, {0, 0}, Memory::host) : given.front().out;
  Launcher::run("nested_bmm", options.call, model, [&](Launcher& launcher) {
    check_memory(given, launcher.device().memory());
    std::vector<Member> members = given;  // repacking redirects them, and this may run twice
    std::erase_if(members, [](const Member& member) { return member.out.size() == 0; });

    std::int64_t outputs = 0, depth = 0;
    for (const Member& member : members) {
      outputs += member.out.size();
      depth += member.a.extent(1);
    }
    const DType type = model.dtype();
    Settings tiles =
        launcher.choose(choose_nested(launcher.machine(), type, members), {model, std::ssize(members), outputs, depth});
    const int rows = tiles.take("repack_rows"), columns = tiles.take("repack_columns");
    const int capacity = tiles.take("repack_capacity");

    Lines left(members, &Member::a), right(members, &Member::b);
    if (const std::int64_t elements = left.repacked_elements() + right.repacked_elements(); elements > 0) {
      const TensorView scratch = launcher.temporary(type, {elements});
      std::vector<RepackRecord<std::int64_t>> copies;
      std::int64_t used = 0;
      left.repack(scratch, used, copies);
      right.repack(scratch, used, copies);
      launch_records(launcher, repack_kernel,
                     {{"type", type}, {"rows", rows}, {"columns", columns}, {"capacity", capacity}}, copies,
                     [&](const auto& copy) { return ceil_div(copy.rows, rows) * ceil_div(copy.columns, columns); });
    }

    std::vector<ProductRecord<std::int64_t>> products;
    products.reserve(members.size());
    for (const Member& member : members) {
      const std::int64_t k = member.a.extent(1);
      products.push_back({member.out.extent(0), member.out.extent(1), k, k > 0 ? address_of(member.a) : 0,
                          left.pitch(member), k > 0 ? address_of(member.b) : 0, right.pitch(member),
                          address_of(member.out), member.out.extent(0) > 1 ? member.out.stride(0) : 0,
                          member.out.extent(1) > 1 ? member.out.stride(1) : 1});
    }
    std::ranges::sort(products, std::greater(), &ProductRecord<std::int64_t>::k);
    const int bm = tiles["block_m"], bn = tiles["block_n"];
    launch_records(launcher, nested_kernel,
                   tiles + Settings{{"type", type},
                                    {"a_transposed", left.transposed()},
                                    {"b_transposed", right.transposed()},
                                    {"dispatch", static_cast<int>(Schedule::Dispatch::back_and_forth)}},
                   products, [&](const auto& product) { return ceil_div(product.m, bm) * ceil_div(product.n, bn); });
  });
}

template <>
struct Passed<Matrices> {
  static constexpr auto kind = Parameter::Kind::matrices;
  static Matrices read(const Given& given) {
    const auto* list = std::get_if<std::vector<TensorView>>(&given.argument);
    return list != nullptr ? Matrices(*list) : Matrices(given.tensor());
  }
};

const Registration registration({"nested_bmm", "`out[i] = a[i] @ b[i]`, for lists of matrices or 3-D tensors."},
                                nested_bmm, {"a", "b", written("out")}, nested_configurations);

}  // namespace kiln::ops

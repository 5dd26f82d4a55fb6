#include <kiln/ops/define/checks.h>

#include <fmt/format.h>
#include <kiln/error.h>

#include <algorithm>

namespace kiln::ops {
namespace {

// "a, b or c".
template <class Item, class Text>
std::string alternatives(std::initializer_list<Item> items, Text text_of) {
  std::string text;
  for (const Item& item : items) {
    text += fmt::format("{}{}", text.empty() ? "" : &item + 1 == items.end() ? " or " : ", ", text_of(item));
  }
  return text;
}

}  // namespace

void Checks::rank(std::string_view name, const TensorView& view, std::initializer_list<int> ranks) const {
  if (std::ranges::find(ranks, view.rank()) != ranks.end()) return;
  refuse(name, fmt::format("must have rank {}, but is {}", alternatives(ranks, std::identity()), view.str()));
}

void Checks::type(std::string_view name, const TensorView& view, std::initializer_list<DType> types) const {
  if (std::ranges::find(types, view.dtype()) != types.end()) return;
  refuse(name, fmt::format("must be {}, but is {}", alternatives(types, dtype_name), view.str()));
}

void Checks::same_type(std::string_view name, const TensorView& view, std::string_view other_name,
                       const TensorView& other) const {
  if (view.dtype() == other.dtype()) return;
  refuse(name, fmt::format("must be {} like '{}', but is {}", dtype_name(other.dtype()), other_name, view.str()));
}

void Checks::shape(std::string_view name, const TensorView& view, const Sizes& extents,
                   std::string_view meaning) const {
  if (std::ranges::equal(view.extents(), extents)) return;
  refuse(name, fmt::format("must have the shape {} = {}, but is {}", meaning, extents.str(), view.str()));
}

void Checks::disjoint(std::string_view name, const TensorView& written, std::string_view other_name,
                      const TensorView& other) const {
  if (!written.overlaps(other)) return;
  refuse(name, fmt::format("is written, but overlaps '{}'", other_name), "pass separate memory");
}

void Checks::refuse(std::string_view name, const std::string& complaint, const std::string& help,
                    const SourceLine& where) const {
  throw Error(where, fmt::format("argument '{}' of {} {}", name, operator_, complaint), help);
}

}  // namespace kiln::ops

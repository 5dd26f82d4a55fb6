// Uninitialised room that stays on the stack unless it is unusually large.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

namespace kiln::runtime {

template <class Element, std::size_t InPlace>
class SmallBuffer {
 public:
  explicit SmallBuffer(std::size_t size = 0) { grow(size); }
  SmallBuffer(const SmallBuffer&) = delete;
  SmallBuffer& operator=(const SmallBuffer&) = delete;
  ~SmallBuffer() = default;

  /// Keeps the elements, but may move them.
  void grow(std::size_t size) {
    if (size > InPlace && size > spilled_.size()) {
      if (spilled_.empty()) spilled_.assign(data_, data_ + size_);
      spilled_.resize(size);
      data_ = spilled_.data();
    }
    size_ = std::max(size_, size);
  }

  Element* data() { return data_; }
  const Element* data() const { return data_; }
  Element& operator[](std::size_t index) { return data_[index]; }
  const Element& operator[](std::size_t index) const { return data_[index]; }

 private:
  std::array<Element, InPlace> in_place_;
  std::vector<Element> spilled_;
  Element* data_ = in_place_.data();
  std::size_t size_ = 0;
};

}  // namespace kiln::runtime

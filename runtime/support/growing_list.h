// A list that only grows, so that readers need no lock.
#pragma once

#include <atomic>
#include <utility>

namespace kiln::runtime {

template <class Element>
class GrowingList {
 public:
  GrowingList() = default;
  GrowingList(const GrowingList&) = delete;
  GrowingList& operator=(const GrowingList&) = delete;
  ~GrowingList() {
    for (Node* node = first_.load(); node != nullptr;) delete std::exchange(node, node->next.load());
  }

  /// The oldest element that passes `test`, or null.
  template <class Test>
  Element* find(Test test) const {
    for (Node* node = first_.load(std::memory_order_acquire); node != nullptr;
         node = node->next.load(std::memory_order_acquire)) {
      if (test(node->element)) return &node->element;
    }
    return nullptr;
  }

  /// One thread at a time may add.
  template <class... Parts>
  Element& add(Parts&&... parts) {
    auto* node = new Node{Element{std::forward<Parts>(parts)...}};
    end_->store(node, std::memory_order_release);
    end_ = &node->next;
    ++size_;
    return node->element;
  }

  int size() const { return size_; }

 private:
  struct Node {
    Element element;
    std::atomic<Node*> next = nullptr;
  };

  std::atomic<Node*> first_ = nullptr;
  std::atomic<Node*>* end_ = &first_;
  std::atomic<int> size_ = 0;
};

}  // namespace kiln::runtime

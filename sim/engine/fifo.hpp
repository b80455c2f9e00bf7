#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace ringcast {

// A queue whose items lie side by side, and which allocates nothing once it has warmed up.
template <class Item>
class Fifo {
 public:
  Fifo() = default;
  Fifo(const Fifo&) = delete;
  Fifo(Fifo&&) = delete;
  Fifo& operator=(const Fifo&) = delete;
  Fifo& operator=(Fifo&&) = delete;
  ~Fifo() = default;

  [[nodiscard]] bool empty() const { return head_ == tail_; }
  [[nodiscard]] Item& front() const { return *head_; }
  [[nodiscard]] std::span<Item> first(std::size_t count) const { return {head_, count}; }

  // Makes `count` more items at the back, for the caller to overwrite.
  Item* extend(std::ptrdiff_t count = 1) {
    if (count > end_ - tail_) make_room(count);
    tail_ += count;
    return tail_ - count;
  }

  void pop(std::ptrdiff_t count = 1) {
    head_ += count;
    if (empty()) head_ = tail_ = storage_.data();
  }

 private:
  [[gnu::noinline]] void make_room(std::ptrdiff_t count) {
    const std::ptrdiff_t size = tail_ - head_;
    if (head_ != storage_.data()) std::copy(head_, tail_, storage_.data());
    if (2 * size + count > std::ssize(storage_)) storage_.resize(3 * size + count);
    head_ = storage_.data();
    tail_ = head_ + size;
    end_ = head_ + storage_.size();
  }

  Item* head_ = nullptr;
  Item* tail_ = nullptr;
  Item* end_ = nullptr;
  std::vector<Item> storage_;
};

}  // namespace ringcast

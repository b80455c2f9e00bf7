#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringcast {

// A queue whose front items lie side by side, and which allocates nothing once it has warmed up.
template <class Item>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return head_ == items_.size(); }
  [[nodiscard]] Item& front() { return items_[head_]; }
  [[nodiscard]] const Item& front() const { return items_[head_]; }
  [[nodiscard]] std::span<Item> first(std::size_t count) { return {items_.data() + head_, count}; }
  [[nodiscard]] std::span<Item> last(std::size_t count) { return std::span(items_).last(count); }

  void push(const Item& item) {
    make_room();
    items_.push_back(item);
  }
  void push(std::span<const Item> more) {
    make_room();
    if (more.size() == 1) {
      items_.push_back(more.front());
    } else {
      items_.insert(items_.end(), more.begin(), more.end());
    }
  }

  void pop(std::size_t count = 1) {
    head_ += count;
    if (empty()) {
      items_.clear();
      head_ = 0;
    }
  }

 private:
  void make_room() {
    if (head_ > 0 && items_.size() == items_.capacity() && 2 * head_ >= items_.size()) {
      items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(head_));
      head_ = 0;
    }
  }

  std::vector<Item> items_;
  std::size_t head_ = 0;
};

}  // namespace ringcast

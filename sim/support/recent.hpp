// A cache of a function's last four results, for callers that repeat a few arguments.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <utility>

namespace ringcast {

template <class Key, class Value>
class Recent {
 public:
  template <class Compute>
  const Value& at(const Key& key, Compute compute) {
    for (const auto& entry : entries_) {
      if (entry && entry->first == key) return entry->second;
    }
    oldest_ = (oldest_ + 1) % entries_.size();
    return entries_[oldest_].emplace(key, compute()).second;
  }

 private:
  std::array<std::optional<std::pair<Key, Value>>, 4> entries_;
  std::size_t oldest_ = 0;
};

}  // namespace ringcast

#pragma once

#include <vector>

#include "sim/workload/slice.hpp"

namespace ringcast::verifier {

// Finds the items whose ranges meet a given one.
template <class Item>
class RangeIndex {
 public:
  RangeIndex() = default;
  template <class RangeOf>
  RangeIndex(const std::vector<Item>& items, RangeOf range_of) {
    for (const Item& item : items) entries_.push_back({range_of(item), 0, item});
    std::ranges::stable_sort(entries_, {}, [](const Entry& entry) { return entry.range.begin; });
    Index reach = 0;
    for (Entry& entry : entries_) entry.reach = reach = std::max(reach, entry.range.end);
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }

  template <class Visit>
  void for_each_meeting(Range range, Visit visit) const {
    auto entry = std::ranges::partition_point(
        entries_, [&](const Entry& each) { return each.reach <= range.begin; });
    for (; entry != entries_.end() && entry->range.begin < range.end; ++entry) {
      if (entry->range.end > range.begin) visit(entry->item);
    }
  }

 private:
  struct Entry {
    Range range;
    Index reach;  // The furthest end of this range and those before it.
    Item item;
  };

  std::vector<Entry> entries_;
};

}  // namespace ringcast::verifier

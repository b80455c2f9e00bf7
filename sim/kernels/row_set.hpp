#pragma once

#include <vector>

#include "sim/workload/slice.hpp"

namespace ringcast {

// Some rows of a tensor, as ranges in order that do not touch.
class RowSet {
 public:
  // Quickest when `rows` come after all that are there.
  void include(Range rows);

  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] Index count() const;
  // From the first row to the last.
  [[nodiscard]] Range span() const {
    return empty() ? Range{} : Range{ranges_.front().begin, ranges_.back().end};
  }

  friend RowSet operator|(RowSet a, const RowSet& b);
  friend RowSet operator&(const RowSet& a, const RowSet& b);
  friend RowSet operator-(const RowSet& a, const RowSet& b);

 private:
  std::vector<Range> ranges_;
};

}  // namespace ringcast

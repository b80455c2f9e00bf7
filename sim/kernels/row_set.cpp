#include "sim/kernels/row_set.hpp"

#include "sim/workload/cut.hpp"

namespace ringcast {

void RowSet::include(Range rows) {
  if (rows.empty()) return;
  if (empty() || rows.begin > ranges_.back().end) {
    ranges_.push_back(rows);
  } else if (rows.begin >= ranges_.back().begin) {
    ranges_.back().end = std::max(ranges_.back().end, rows.end);
  } else {
    ranges_.push_back(rows);
    ranges_ = united(std::move(ranges_));
  }
}

Index RowSet::count() const {
  Index rows = 0;
  for (const Range range : ranges_) rows += range.size();
  return rows;
}

RowSet operator|(const RowSet& a, const RowSet& b) {
  RowSet either;
  auto other = b.ranges_.begin();
  for (const Range range : a.ranges_) {
    for (; other != b.ranges_.end() && other->begin < range.begin; ++other) either.include(*other);
    either.include(range);
  }
  for (; other != b.ranges_.end(); ++other) either.include(*other);
  return either;
}

RowSet operator&(const RowSet& a, const RowSet& b) {
  RowSet both;
  auto left = a.ranges_.begin();
  auto right = b.ranges_.begin();
  while (left != a.ranges_.end() && right != b.ranges_.end()) {
    both.include(left->within(*right));
    ++(left->end < right->end ? left : right);
  }
  return both;
}

RowSet operator-(const RowSet& a, const RowSet& b) {
  RowSet rest;
  auto hole = b.ranges_.begin();
  for (Range range : a.ranges_) {
    for (; hole != b.ranges_.end() && hole->end <= range.end; ++hole) {
      rest.include({range.begin, hole->begin});
      range.begin = std::max(range.begin, hole->end);
    }
    if (hole != b.ranges_.end()) range.end = std::min(range.end, hole->begin);
    rest.include(range);
  }
  return rest;
}

}  // namespace ringcast

#pragma once

#include <boost/icl/interval_set.hpp>

#include "runtime/program/slicing.hpp"

namespace ringcast::runtime {

using RowSet = boost::icl::interval_set<Index, std::less, boost::icl::right_open_interval<Index>>;

inline void include(RowSet& set, Range rows) {
  if (!rows.empty()) set += RowSet::interval_type(rows.begin, rows.end);
}

inline RowSet rows_of(std::span<const Run> runs) {
  RowSet set;
  for (const Run& run : runs) include(set, run.rows());
  return set;
}

// Each row, less the first that either side holds.
inline RowMap map_of(const RowSet& set, Index first_from = 0, Index first_to = 0) {
  RowMap rows;
  for (const auto& interval : set) {
    rows.push_back({interval.lower() - first_from, interval.lower() - first_to,
                    interval.upper() - interval.lower()});
  }
  return rows;
}

// Gives queries that see no key their output, or their gradient.
void clear_queries(const FusedAttention& form, const RowSet& rows, std::vector<Primitive>& into);

std::vector<Primitive> gather_blocks(const MaskedCall& call);

}  // namespace ringcast::runtime

#pragma once

#include <compare>
#include <functional>
#include <map>
#include <vector>

#include "sim/workload/work.hpp"

namespace ringcast {

// Adds work to whole regions of a table, at a cost that does not grow with their size. Sums are
// kept as differences along both axes; maxima, which few regions have, are kept by region.
class WorkGrid {
 public:
  // Where a region starts or ends in each row: at a column, or so far after the row's own number.
  enum class From : std::uint8_t { start, row };
  struct Edge {
    int column;
    From from = From::start;

    [[nodiscard]] int in(Index row) const {
      return from == From::row ? static_cast<int>(row) + column : column;
    }
    friend auto operator<=>(const Edge&, const Edge&) = default;
  };

  WorkGrid(Index rows, Index columns);

  // An edge after the row is 1 or 2 columns after it. The last column is in no region.
  void add(Range rows, Edge begin, Edge end, const Work& work);

  void for_each_row(const std::function<void(std::span<const Work>)>& take) const;

 private:
  struct Region {
    Index first_row;
    Index end_row;
    Edge begin;
    Edge end;
    friend auto operator<=>(const Region&, const Region&) = default;
  };
  using Peaks = std::map<Region, Work>;

  void add_step(Range rows, Edge edge, const Work& work, int times);

  Index columns_;
  std::vector<std::map<Edge, Work>> steps_;  // What changes from the row before.
  Peaks peaks_;
};

}  // namespace ringcast

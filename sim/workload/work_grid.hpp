#pragma once

#include <array>
#include <vector>

#include "sim/workload/work.hpp"

namespace ringcast {

// Adds work to whole regions of a table, at a cost that does not grow with their size. Sums are
// kept as differences along both axes; maxima, which few regions have, wait for the end.
class WorkGrid {
 public:
  // Where a region starts or ends in each row: at a column, or so far after the row's own number.
  struct Edge {
    int column;
    bool after_row = false;

    [[nodiscard]] int in(Index row) const {
      return after_row ? static_cast<int>(row) + column : column;
    }
  };

  WorkGrid(Index rows, Index columns);

  // An edge after the row is 1 or 2 columns after it. The last column is in no region.
  void add(Range rows, Edge begin, Edge end, const Work& work);

  // Row by row.
  std::vector<Work> cells() &&;

 private:
  struct Peak {
    Range rows;
    Edge begin;
    Edge end;
    Work work;
  };

  void add_step(Range rows, Edge edge, const Work& work, int times);
  void raise_peaks(Index row);

  Index rows_;
  Index columns_;
  std::vector<Work> cells_;
  std::vector<std::array<Work, 2>> diagonals_;
  std::vector<Peak> peaks_;
};

}  // namespace ringcast

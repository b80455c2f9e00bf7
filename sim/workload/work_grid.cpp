#include "sim/workload/work_grid.hpp"

#include <utility>

namespace ringcast {

WorkGrid::WorkGrid(Index rows, Index columns)
    : rows_(rows), columns_(columns), cells_(rows * columns), diagonals_(rows) {}

void WorkGrid::add(Range rows, Edge begin, Edge end, const Work& work) {
  if (work.pairs == 0) return;
  add_step(rows, begin, work, 1);
  add_step(rows, end, work, -1);
  const auto is_small = [](const TileLoad& load) { return load.longest <= 1 && load.widest <= 1; };
  if (is_small(work.forward) && is_small(work.backward)) return;
  peaks_.push_back({rows, begin, end, work});
  // Listing more of them than there are cells would save nothing.
  if (peaks_.size() > cells_.size()) {
    for (Index row = 0; row < rows_; ++row) raise_peaks(row);
    peaks_.clear();
  }
}

void WorkGrid::add_step(Range rows, Edge edge, const Work& work, int times) {
  const auto at = [&](Index row) -> Work& {
    return edge.after_row ? diagonals_[row].at(edge.column - 1)
                          : cells_[row * columns_ + edge.column];
  };
  at(rows.begin).add_sums(work, times);
  if (rows.end < rows_) at(rows.end).add_sums(work, -times);
}

void WorkGrid::raise_peaks(Index row) {
  for (const Peak& peak : peaks_) {
    if (!peak.rows.contains(row)) continue;
    for (int column = peak.begin.in(row); column < peak.end.in(row); ++column) {
      cells_[row * columns_ + column].raise_maxima(peak.work);
    }
  }
}

[[gnu::flatten]] std::vector<Work> WorkGrid::cells() && {
  std::vector<Work> steps(columns_);
  std::array<Work, 2> diagonal_steps;
  for (Index row = 0; row < rows_; ++row) {
    for (const int i : {0, 1}) diagonal_steps.at(i).add_sums(diagonals_[row].at(i));
    Work sum;
    for (Index column = 0; column < columns_; ++column) {
      Work& cell = cells_[row * columns_ + column];
      steps[column].add_sums(cell);
      sum.add_sums(steps[column]);
      if (column == row + 1 || column == row + 2) sum.add_sums(diagonal_steps.at(column - row - 1));
      for (TileLoad* load : {&sum.forward, &sum.backward}) {
        load->longest = load->widest = load->tiles > 0 ? 1 : 0;
      }
      const Work raised = std::exchange(cell, sum);
      cell.raise_maxima(raised);
    }
    raise_peaks(row);
  }
  return std::move(cells_);
}

}  // namespace ringcast

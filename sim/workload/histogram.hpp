#pragma once

#include <optional>
#include <vector>

#include "sim/workload/documents.hpp"

namespace ringcast {

class Random;

// A pack whose short documents are not drawn yet. They hardly change its cost, so thousands of
// outlines can be compared in the time that a few whole packs would take.
struct Outline {
  struct Stretch {
    Index tokens;
    bool is_one_document;  // If not, it is to be filled with short ones.
  };
  std::vector<Stretch> stretches;
  double area = 0;  // The expected sum of squared lengths.
};

// How common each length of document is. Lengths are uniform within a bin.
class Histogram {
 public:
  struct Bin {
    Index shortest;
    Index longest;  // Included, as LongCA-bench draws it.
    double weight;
  };

  // The bins may be in any order.
  explicit Histogram(std::vector<Bin> bins);

  [[nodiscard]] const std::vector<Bin>& bins() const { return bins_; }
  [[nodiscard]] Index draw(Random& random) const;
  // Draws lengths until they fill `tokens`, clipping the last.
  [[nodiscard]] Lengths fill(Index tokens, Random& random) const;

 private:
  std::vector<Bin> bins_;
  std::vector<double> weight_through_;
};

// Draws what Histogram::fill does, in two stages. The number of short documents before the next
// long one is geometric, so their tokens are taken to be exponential, with the same mean.
class Outliner {
 public:
  Outliner(const Histogram& histogram, Index tokens);

  [[nodiscard]] Outline draw(Random& random) const;
  [[nodiscard]] Lengths fill_in(const Outline& outline, Random& random) const;

 private:
  Index tokens_;
  std::optional<Histogram> short_;
  std::optional<Histogram> long_;
  double long_share_ = 0;  // Of the documents.
  double short_mean_ = 0;  // Length.
  double short_area_ = 0;  // For each token in short documents.
};

}  // namespace ringcast

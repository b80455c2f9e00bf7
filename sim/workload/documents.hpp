#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/workload/slice.hpp"

// Document lengths: written out, read from a file of packs, or drawn from a histogram.
namespace ringcast {

class Random;

using Lengths = std::vector<Index>;

// Lengths separated by commas, semicolons or spaces.
Lengths parse_lengths(std::string_view text);

struct NumberedPack {
  std::size_t line;
  Lengths lengths;
};

// One pack a line; # starts a comment.
std::vector<NumberedPack> parse_packs(std::string_view text, std::string_view place);

class Histogram {
 public:
  struct Bin {
    Index shortest;
    Index longest;  // Included, as LongCA-bench draws it.
    double weight;
  };

  explicit Histogram(const std::vector<Bin>& bins);

  // Whether a file holds a histogram rather than packs.
  static bool is_histogram(std::string_view text);
  // LongCA-bench's JSON ({"[0,32)": weight}) or MagiAttention's CSV ("[0, 10]",count).
  static Histogram parse(std::string_view text, std::string_view place);

  // Draws lengths until they fill `tokens`, clipping the last.
  [[nodiscard]] Lengths fill(Index tokens, Random& random) const;

 private:
  std::vector<Bin> bins_;
  std::vector<double> weight_through_;
};

// The shipped histogram that LongCA-bench uses at this length.
std::string_view benchmark_histogram_name(Index tokens);

// LongCA-bench's distributed mixture: 40% of the tokens from `histogram`, the rest from documents
// of 8,192 to 30,720 tokens, shuffled.
Lengths draw_mixture(const Histogram& histogram, Index tokens, Random& random);

// Documents of one to eight whole blocks, as LongCA-bench draws them for block_causal_document.
Lengths draw_whole_blocks(Index tokens, Index block, Random& random);

}  // namespace ringcast

// Draws the packs to simulate, from histograms or from a data set.
#pragma once

#include <functional>

#include "sim/workload/histogram.hpp"
#include "sim/workload/mask.hpp"
#include "sim/workload/sampling.hpp"

namespace ringcast {

struct SampledPacks {
  std::vector<Pack> packs;
  Sampling sampling;
};

// Random packs, each made of one or more histograms' documents.
class PackSource {
 public:
  PackSource(const Histogram& histogram, Index tokens) : parts_{{histogram, tokens}} {}

  // LongCA-bench's distributed mixture: 40% of the tokens from `histogram`, the rest from documents
  // of 8,192 to 30,720 tokens, shuffled.
  static PackSource benchmark_mixture(const Histogram& histogram, Index tokens);

  [[nodiscard]] SampledPacks sample(std::size_t count, bool stratified, Random& random) const;

 private:
  struct Part {
    Histogram histogram;
    Index tokens;
  };

  [[nodiscard]] Lengths join(const std::function<Lengths(std::size_t part)>& draw,
                             Random& random) const;

  std::vector<Part> parts_;
};

// Chooses `count` of a data set's packs, or all of them if it has no more than that.
SampledPacks sample_packs(std::vector<Lengths> all, std::size_t count, bool stratified,
                          Random& random);

// Documents of one to eight whole blocks, as LongCA-bench draws them for block_causal_document.
SampledPacks sample_whole_blocks(Index tokens, Index block, std::size_t count, Random& random);

// The shipped histogram that LongCA-bench uses at this length.
std::string_view benchmark_histogram_name(Index tokens);
Histogram shipped_histogram(std::string_view name);

}  // namespace ringcast

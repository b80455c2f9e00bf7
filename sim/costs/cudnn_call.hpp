// What one attention call becomes on cuDNN, which takes only rectangles and causal bands. This
// estimates from the call's totals what runtime/program/slicing.cpp does slice by slice.
//
// Documents are batched into ragged kernels; other slices get a kernel each. A band is cut where
// its edge ends, and slices that share rows run in turn, with those rows summed in fp32. For a
// block-sparse mask, each query block's keys are gathered. Counts are for one head, as in Work.
#pragma once

#include <boost/container/static_vector.hpp>

#include "sim/workload/kernels.hpp"

namespace ringcast {

// This many gathered keys, counted once for each query head that reads them, keep the SMs busy, and
// take 2 GiB of workspace backward.
inline constexpr Index kGatherBudget = Index{1} << 21;

// How many of a KV head's `gathered` rows one kernel takes.
inline Index gather_capacity(Index gathered, Index key_rows, int readers,
                             Index budget = kGatherBudget) {
  return std::min(gathered, std::max(key_rows, budget / readers));
}

class CudnnCall {
 public:
  // Some kernels that are alike.
  struct Part {
    double count;
    double blocks;
    double tiles_each;
  };
  using Parts = boost::container::static_vector<Part, 4>;

  // `shape` has the call's own heads.
  CudnnCall(const MaskSpec& mask, const Shape& shape, bool backward, const Work& work,
            Index query_rows, Index key_rows);

  [[nodiscard]] const Parts& further_kernels() const { return further_; }
  [[nodiscard]] double kernels() const;
  [[nodiscard]] double extra_tiles() const { return extra_tiles_; }
  [[nodiscard]] double empty_blocks() const { return empty_blocks_; }
  // Rows, once for each kernel that has them.
  [[nodiscard]] double query_visits() const { return queries_.visits; }
  [[nodiscard]] double key_visits() const { return keys_.visits; }

  // These three are for all heads.
  [[nodiscard]] double copy_launches() const;
  [[nodiscard]] double copied_bytes() const;
  [[nodiscard]] double workspace_bytes() const;

 private:
  struct Side {
    double rows;
    double visits;
    double widest;      // The rows that one kernel spans.
    double shared = 0;  // Those with an fp32 sum.
    double summed = 0;  // The rows that the sum spans.
  };

  void gather(const Work& work);
  void layer(const MaskSpec& mask, const Work& work);
  void cut_windows(const MaskSpec& mask, const Work& work);
  void cut_trapezoids(const Work& work);

  Shape shape_;
  bool backward_;
  bool ragged_;
  TileLoad load_;
  TileShape tile_;
  Side queries_;
  Side keys_;
  Parts further_;
  double capacity_ = 0;  // Of gathered keys.
  double extra_tiles_ = 0;
  double empty_blocks_ = 0;
};

}  // namespace ringcast

// A planned call in numbers: the tiles of each kernel, and the rows that move between them. Counts
// are for one head, as in Work.
#pragma once

#include <array>

#include "sim/workload/kernels.hpp"

namespace ringcast {

struct KernelLoad {
  TileLoad tiles;
  std::int64_t segments = 0;
  // Summed over the segments.
  std::int64_t query_rows = 0;
  std::int64_t key_rows = 0;
  // From the first segment to the last, which is what the workspace must cover; 0 if not known.
  std::int64_t query_span = 0;
  std::int64_t key_span = 0;
  bool ragged = false;
};

// The sizes of a RowSums.
struct SumLoad {
  std::int64_t covered = 0;
  std::int64_t span = 0;
  std::int64_t opened = 0;
  std::int64_t added = 0;
  std::int64_t closed = 0;
  std::int64_t copies = 0;  // The kernels that do all this, for one tensor.
};

struct PassLoad {
  std::vector<KernelLoad> kernels;
  SumLoad queries;
  SumLoad keys;  // Only backward.
};

struct CallLoad {
  PassLoad forward;
  PassLoad backward;

  [[nodiscard]] const PassLoad& of(Pass pass) const {
    return pass == Pass::forward ? forward : backward;
  }
};

// Plans both passes over some tight slices. The result has no `plan` if each pass is one kernel
// over the uncut slices, since its totals then say everything.
Work count_cudnn_call(std::vector<Slice> slices, const Tiling& tiling);

// The one kernel of a call that has no `plan`.
KernelLoad only_kernel(const Work& work, Pass pass, bool ragged);

// A block-sparse call, whose KV heads each gather their keys and run `rounds` kernels.
struct GatherLoad {
  KernelLoad kernel;  // The mean of them.
  std::int64_t rounds;
  std::int64_t capacity;  // The rows of keys that are gathered at once.
};
// `shape` has the call's own heads.
GatherLoad gather_load(const Work& work, Pass pass, Index key_rows, const Shape& shape);

}  // namespace ringcast

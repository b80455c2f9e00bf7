#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "sim/support/names.hpp"
#include "sim/workload/mask.hpp"
#include "sim/workload/tokens.hpp"

// Counts what a kernel call does: allowed pairs, and the tiles that cover them.
namespace ringcast {

enum class Pass : std::uint8_t { forward, backward, total };
constexpr auto names_of(Pass /*tag*/) { return name_list("forward", "backward", "total"); }

// A thread block owns `owned` rows (queries forward, keys backward) and walks the other axis in
// steps of `walked`.
struct TileShape {
  Index owned = 128;
  Index walked = 128;
};

enum class TileGrid : std::uint8_t {
  per_slice,      // Tiles start at each slice's corner, as in a variable-length call.
  per_call,       // One grid over the call, of which tiles without an allowed pair are skipped.
  dense,          // One grid, and nothing is skipped.
  explicit_mask,  // The same, and every pair is looked up in a mask.
};

struct Work;
struct CallLoad;

struct Tiling {
  TileShape forward;
  TileShape backward;
  TileGrid grid = TileGrid::per_slice;
  bool gathers_blocks = true;  // If not, a block-sparse mask is laid over the grid.
  // These two are for a kernel that cannot take any slices in one launch, and so needs a plan.
  bool ragged = false;  // One launch can take several slices, if they share no rows.
  Work (*count_planned)(std::vector<Slice> slices, const Tiling& tiling) = nullptr;
};

struct TileLoad {
  std::int64_t tiles = 0;
  std::int64_t blocks = 0;        // Thread blocks with at least one tile.
  std::int64_t edged_blocks = 0;  // Those of slices with a diagonal edge.
  std::int64_t longest = 0;       // Tiles of the busiest one.
  std::int64_t widest = 0;        // Thread blocks of the slice that has most.
  std::int64_t mixed_tiles = 0;   // Tiles in which the mask is looked up pair by pair.
  std::int64_t window_blocks =
      0;  // Thread blocks of slices that hide early keys from late queries.

  TileLoad& operator+=(const TileLoad& other);
  friend bool operator==(const TileLoad&, const TileLoad&) = default;
};

// For one head; for a block-sparse mask, summed over one head of each KV head in the call.
struct Work {
  std::int64_t pairs = 0;
  // Summed over slices, so a row that two slices share counts twice.
  std::int64_t query_rows = 0;
  std::int64_t key_rows = 0;
  TileLoad forward;
  TileLoad backward;
  std::int64_t slices = 0;  // That have their own grid of tiles.

  // Counts that tell a WorkTable whether one kernel takes all the slices.
  std::int32_t rectangles = 0;  // Of more than one pair.
  std::int32_t irregular = 0;   // Neither rectangles nor triangles, or parts of one mask slice.

  // Set by Tiling::count_planned: either the rows that its one kernel spans, or all its kernels.
  std::int64_t query_span = 0;
  std::int64_t key_span = 0;
  std::shared_ptr<const CallLoad> plan;

  // Adds `times` copies of `other`, leaving the maxima alone.
  void add_sums(const Work& other, std::int64_t times = 1);
  void raise_maxima(const Work& other);
  Work& operator+=(const Work& other);
  friend bool operator==(const Work&, const Work&) = default;
};

// With tiles that start at the slice's corner.
TileLoad count_tiles(const Slice& local, Pass pass, const Tiling& tiling);
Work count_slice(const Slice& local, const Tiling& tiling);

// A call on the KV heads `kv_heads`, which matter only to a block-sparse mask.
Work count_work(const Mask& mask, std::span<const Run> queries, std::span<const Run> keys,
                const Tiling& tiling, Range kv_heads);

// One head of a block-sparse mask, with each query block's keys gathered into one run of rows.
Work count_blocks(std::span<const BlockPiece> queries, const BlockMap::KeyCounts& keys,
                  Index key_rows, const Tiling& tiling);

}  // namespace ringcast

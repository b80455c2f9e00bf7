// The attention masks: which keys each query sees, as a list of slices or as block maps.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sim/support/names.hpp"
#include "sim/workload/block_map.hpp"
#include "sim/workload/slice.hpp"

namespace ringcast {

enum class MaskKind : std::uint8_t {
  full,
  causal,
  full_sliding_window,
  causal_sliding_window,
  full_document,
  causal_document,
  share_question,
  causal_blockwise,
  global_sliding,
  prefix_lm_causal,
  prefix_lm_document,
  block_causal_document,
  uniform_block,
  variable_block,
  full_sliding_window_document,
  causal_sliding_window_document,
};
constexpr auto names_of(MaskKind /*tag*/) {
  return name_list("full", "causal", "full_sliding_window", "causal_sliding_window",
                   "full_document", "causal_document", "share_question", "causal_blockwise",
                   "global_sliding", "prefix_lm_causal", "prefix_lm_document",
                   "block_causal_document", "uniform_block", "variable_block",
                   "full_sliding_window_document", "causal_sliding_window_document");
}

// The options that FlashAttention takes. The masks of their eight combinations are called regular.
struct MaskFlags {
  bool causal = false;
  bool window = false;
  bool documents = false;

  friend bool operator==(const MaskFlags&, const MaskFlags&) = default;
};
MaskKind regular_mask(MaskFlags flags);
// Nothing for a mask that is not regular.
std::optional<MaskFlags> flags_of(MaskKind kind);

// `full` and `causal`, which a kernel selects with a single causal flag.
constexpr bool is_plain(MaskKind kind) {
  return kind == MaskKind::full || kind == MaskKind::causal;
}
constexpr bool is_block_sparse(MaskKind kind) {
  return kind == MaskKind::uniform_block || kind == MaskKind::variable_block;
}
bool is_regular(MaskKind kind);
// Regular, and without documents.
bool is_one_band(MaskKind kind);
bool has_documents(MaskKind kind);
bool has_window(MaskKind kind);
bool has_prefix(MaskKind kind);
bool has_blocks(MaskKind kind);

struct MaskSpec {
  MaskKind kind = MaskKind::causal;
  Index tokens = 0;
  Index kv_tokens = 0;  // If it differs from `tokens`, the diagonal ends in the last key.
  Index window = 0;
  Index prefix = 0;
  Index global_tokens = 0;
  Index block = 0;
  double keep = 1;
};

// One draw of a mask's random parts.
struct Pack {
  std::vector<Index> documents;  // Their lengths; empty for a mask without documents.
  std::uint64_t seed = 0;        // The seed of the block maps.
};

class Mask {
 public:
  Mask(const MaskSpec& spec, const Pack& pack, int kv_heads);

  // Its `tokens` are the pack's own, which may be fewer than the scenario's.
  [[nodiscard]] const MaskSpec& spec() const { return spec_; }

  // The whole sequence is one document unless the mask has several.
  [[nodiscard]] const std::vector<Range>& documents() const { return documents_; }

  // Disjoint, non-empty, and free of empty rows and columns. None for a block-sparse mask.
  [[nodiscard]] const std::vector<Slice>& slices() const { return slices_; }

  // One for each KV head, for a block-sparse mask.
  [[nodiscard]] const std::vector<BlockMap>& block_maps() const { return block_maps_; }

  // No query sees a later key or another document's.
  [[nodiscard]] bool is_causal_within_documents() const;

  // The allowed pairs of one head. If heads differ, it is their mean.
  [[nodiscard]] double pairs() const;

 private:
  void add_slices();
  void add_document_slices(Range document);
  void add(const Slice& slice);

  MaskSpec spec_;
  std::vector<Range> documents_;
  std::vector<Slice> slices_;
  std::vector<BlockMap> block_maps_;
};

}  // namespace ringcast

#include "sim/workload/mask.hpp"

#include <array>

#include "sim/support/error.hpp"
#include "sim/support/random.hpp"

namespace ringcast {
namespace {

using enum MaskKind;

Slice causal_part(Range queries, Range keys) { return {queries, keys, -kUnbounded, 0}; }

struct RegularMask {
  MaskKind kind;
  MaskFlags flags;
};
constexpr std::array<RegularMask, 8> kRegularMasks{{
    {full, {}},
    {causal, {.causal = true}},
    {full_sliding_window, {.window = true}},
    {causal_sliding_window, {.causal = true, .window = true}},
    {full_document, {.documents = true}},
    {causal_document, {.causal = true, .documents = true}},
    {full_sliding_window_document, {.window = true, .documents = true}},
    {causal_sliding_window_document, {.causal = true, .window = true, .documents = true}},
}};

bool has_flag(MaskKind kind, bool MaskFlags::*flag) {
  return flags_of(kind).value_or(MaskFlags{}).*flag;
}

}  // namespace

MaskKind regular_mask(MaskFlags flags) {
  return std::find_if(kRegularMasks.begin(), kRegularMasks.end(),
                      [&](const RegularMask& mask) { return mask.flags == flags; })
      ->kind;
}

std::optional<MaskFlags> flags_of(MaskKind kind) {
  for (const RegularMask& mask : kRegularMasks) {
    if (mask.kind == kind) return mask.flags;
  }
  return std::nullopt;
}

bool is_regular(MaskKind kind) { return flags_of(kind).has_value(); }
bool is_one_band(MaskKind kind) { return is_regular(kind) && !has_documents(kind); }
bool has_documents(MaskKind kind) {
  return has_flag(kind, &MaskFlags::documents) || kind == share_question ||
         kind == causal_blockwise || kind == prefix_lm_document || kind == block_causal_document;
}
bool has_window(MaskKind kind) {
  return has_flag(kind, &MaskFlags::window) || kind == global_sliding;
}
bool has_prefix(MaskKind kind) { return kind == prefix_lm_causal || kind == prefix_lm_document; }
bool has_blocks(MaskKind kind) { return kind == block_causal_document || is_block_sparse(kind); }

Mask::Mask(const MaskSpec& spec, const Pack& pack, int kv_heads) : spec_(spec) {
  Index end = 0;
  for (const Index length : has_documents(spec.kind) ? pack.documents : std::vector{spec.tokens}) {
    documents_.push_back({end, end + length});
    end += length;
  }
  invariant(end <= spec.tokens, "a pack's documents fit in its tokens");
  if (has_documents(spec.kind)) spec_.tokens = spec_.kv_tokens = end;

  if (!is_block_sparse(spec.kind)) {
    add_slices();
    return;
  }
  Random random(pack.seed);
  for (int head = 0; head < kv_heads; ++head) {
    block_maps_.emplace_back(spec.tokens, spec.block, spec.kind == variable_block, spec.keep,
                             random);
  }
}

void Mask::add_slices() {
  const Range queries{0, spec_.tokens};
  const Range keys{0, spec_.kv_tokens};
  const Index diagonal = spec_.kv_tokens - spec_.tokens;
  const Index window = spec_.window;
  switch (spec_.kind) {
    case full:
      return add({queries, keys});
    case causal:
      return add({queries, keys, -kUnbounded, diagonal});
    case full_sliding_window:
      return add({queries, keys, diagonal - window, diagonal + window});
    case causal_sliding_window:
      return add({queries, keys, diagonal - window, diagonal});
    case global_sliding: {
      const Range global{0, std::min(spec_.global_tokens, spec_.tokens)};
      const Range rest{global.end, spec_.tokens};
      add({global, keys});
      add({rest, global});
      return add({rest, rest, -window, window});
    }
    case share_question:
      add({{documents_.front().end, spec_.tokens}, documents_.front()});
      break;
    case causal_blockwise:
      add({documents_.back(), {0, documents_.back().begin}});
      break;
    default:
      break;
  }
  for (const Range document : documents_) add_document_slices(document);
}

void Mask::add_document_slices(Range document) {
  if (spec_.kind == full_document) {
    add({document, document});
  } else if (has_window(spec_.kind)) {
    add({document, document, -spec_.window, is_causal_within_documents() ? 0 : spec_.window});
  } else if (has_prefix(spec_.kind)) {
    const Range prefix = document.within({document.begin, document.begin + spec_.prefix});
    add({prefix, prefix});
    add(causal_part({prefix.end, document.end}, document));
  } else if (spec_.kind == block_causal_document) {
    for (Index begin = document.begin; begin < document.end;) {
      const Index end = std::min(document.end, (begin / spec_.block + 1) * spec_.block);
      add({{begin, end}, {document.begin, end}});
      begin = end;
    }
  } else {
    add(causal_part(document, document));
  }
}

void Mask::add(const Slice& slice) {
  const Slice tight = slice.tightened();
  if (!tight.queries.empty()) slices_.push_back(tight);
}

bool Mask::is_causal_within_documents() const { return has_flag(spec_.kind, &MaskFlags::causal); }

double Mask::pairs() const {
  double total = 0;
  for (const Slice& slice : slices_) total += static_cast<double>(slice.pairs());
  const Runs everything{{0, spec_.tokens}};
  for (const BlockMap& map : block_maps_) {
    const BlockMap::KeyCounts counts(map, everything);
    std::int64_t of_head = 0;
    for (const BlockPiece& piece : block_pieces(map.query_edges(), everything)) {
      of_head += piece.rows.size() * counts.seen_by(piece.block);
    }
    total += static_cast<double>(of_head);
  }
  return total / static_cast<double>(std::max<std::size_t>(1, block_maps_.size()));
}

}  // namespace ringcast

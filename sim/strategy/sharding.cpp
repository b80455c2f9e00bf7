#include "sim/strategy/sharding.hpp"

namespace ringcast {

Sharding::Sharding(const Mask& mask, Layout layout, const Tiling& tiling, WorkTables* shared)
    : mask_(mask),
      layout_(std::move(layout)),
      tiling_(tiling),
      tables_(shared != nullptr ? *shared : own_tables_) {
  for (int index = 0; index < layout_.shards(); ++index) {
    for (const Half half : {Half::both, Half::front, Half::back}) {
      sets_.emplace_back(layout_.rows_per_shard() / (half == Half::both ? 1 : 2),
                         [this, index, half] { return layout_.runs(index, half); });
    }
  }
}

const WorkTable& Sharding::work(Range kv_heads) const {
  const Index key = is_block_sparse(mask_.spec().kind) ? kv_heads.begin : 0;
  return tables_.try_emplace(key, mask_, layout_, tiling_, kv_heads).first->second;
}

}  // namespace ringcast

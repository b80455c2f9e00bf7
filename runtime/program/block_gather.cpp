#include "runtime/program/block_gather.hpp"

namespace ringcast::runtime {
namespace {

// The keys that the busiest head's query blocks see, all told.
Index most_gathered(const MaskedCall& call) {
  Index most = 0;
  for (int head = 0; head < call.form.k.heads; ++head) {
    const BlockMap& map = call.mask.block_maps().at(call.first_kv_head + head);
    const BlockMap::KeyCounts counts(map, call.keys);
    Index rows = 0;
    for (const BlockPiece& query : block_pieces(map.query_edges(), call.queries)) {
      rows += counts.seen_by(query.block);
    }
    most = std::max(most, rows);
  }
  return most;
}

// One KV head at a time, since each has its own block map. The keys of as many query blocks as fit
// are gathered at once.
class BlockGather {
 public:
  explicit BlockGather(const MaskedCall& call)
      : call_(call),
        capacity_(gather_capacity(most_gathered(call), count_tokens(call.keys),
                                  call.form.q.batch * call.form.q.heads / call.form.k.heads,
                                  call.gather_budget)) {
    const FusedAttention& form = call.form;
    const auto one_head = [&](const Tensor& like) {
      return call.scratch_like(like.some_heads(0, 1), like.type, capacity_);
    };
    gathered_ = {one_head(form.k), one_head(form.v)};
    if (!call.backward()) return;
    const RowSet keys = rows_of(call.keys);
    const Index rows = keys.span().end;
    for (const Tensor& gradient : {form.dk, form.dv}) {
      gradients_.push_back(one_head(gradient));
      sums_.push_back(call.scratch_like(gradient, DataType::fp32, rows));
      primitives_.emplace_back(FillRows{sums_.back(), map_of(keys)});
    }
  }

  std::vector<Primitive> run() && {
    for (int head = 0; head < call_.form.k.heads; ++head) attend(head);
    if (call_.backward()) {
      const RowMap keys = map_of(rows_of(call_.keys));
      primitives_.emplace_back(CopyRows{sums_[0], call_.form.dk, keys});
      primitives_.emplace_back(CopyRows{sums_[1], call_.form.dv, keys});
    }
    return std::move(primitives_);
  }

 private:
  [[nodiscard]] FusedAttention kernel_of(int head) const {
    FusedAttention kernel = call_.form;
    const int group = kernel.q.heads / kernel.k.heads;
    for (Tensor* tensor : {&kernel.q, &kernel.out, &kernel.lse, &kernel.dout, &kernel.dq}) {
      *tensor = tensor->some_heads(head * group, group);
    }
    kernel.plan.ragged = true;
    kernel.k = gathered_[0];
    kernel.v = gathered_[1];
    if (call_.backward()) std::tie(kernel.dk, kernel.dv) = std::pair(gradients_[0], gradients_[1]);
    return kernel;
  }

  void attend(int head) {
    const BlockMap& map = call_.mask.block_maps().at(call_.first_kv_head + head);
    const std::vector<BlockPiece> keys = block_pieces(map.key_edges(), call_.keys);
    const BlockMap::KeyCounts counts(map, call_.keys);
    std::vector<BlockPiece> queries = block_pieces(map.query_edges(), call_.queries);
    std::sort(queries.begin(), queries.end(),
              [](const BlockPiece& a, const BlockPiece& b) { return a.rows.begin < b.rows.begin; });

    FusedAttention kernel = kernel_of(head);
    RowMap gather;
    RowSet blind;
    Index filled = 0;
    for (const BlockPiece& query : queries) {
      const Index seen = counts.seen_by(query.block);
      if (seen == 0) {
        blind.include(query.rows);
        continue;
      }
      if (filled + seen > capacity_) {
        launch(head, std::exchange(kernel, kernel_of(head)), std::exchange(gather, {}));
        filled = 0;
      }
      kernel.plan.segments.push_back({query.rows, {filled, filled + seen}});
      for (const BlockPiece& key : keys) {
        if (!map.keeps(query.block, key.block)) continue;
        append_rows(gather, {key.rows.begin, filled, key.rows.size()});
        filled += key.rows.size();
      }
    }
    clear_queries(kernel, blind, primitives_);
    if (filled > 0) launch(head, std::move(kernel), std::move(gather));
  }

  void launch(int head, FusedAttention kernel, RowMap rows) {
    primitives_.emplace_back(CopyRows{call_.form.k.some_heads(head, 1), gathered_[0], rows});
    primitives_.emplace_back(CopyRows{call_.form.v.some_heads(head, 1), gathered_[1], rows});
    primitives_.emplace_back(std::move(kernel));
    for (RowSpan& span : rows) std::swap(span.from, span.to);
    for (std::size_t i = 0; i < sums_.size(); ++i) {
      primitives_.emplace_back(
          CopyRows{gradients_[i], sums_[i].some_heads(head, 1), rows, Write::add_repeated});
    }
  }

  const MaskedCall& call_;
  Index capacity_;
  std::vector<Tensor> gathered_;  // Each of these holds K's and then V's.
  std::vector<Tensor> gradients_;
  std::vector<Tensor> sums_;
  std::vector<Primitive> primitives_;
};

}  // namespace

std::vector<Primitive> gather_blocks(const MaskedCall& call) { return BlockGather(call).run(); }

}  // namespace ringcast::runtime

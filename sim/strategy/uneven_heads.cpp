#include "sim/strategy/uneven_heads.hpp"

namespace ringcast {

View UnevenHeads::to_heads(const View& piece) {
  const int own = static_cast<int>(own_heads().size());
  View share = piece.over(shard_);
  share.heads = static_cast<std::int16_t>(piece.heads / kv_heads_ * own);

  const View of_piece = allocate_by_head(piece, kv_heads_);
  builder_.launch_copy(Permute{piece, of_piece, kv_heads_, false});
  const View of_share = allocate_by_head(share, own);
  exchange(of_piece, of_share, *piece.layout, true);
  share = builder_.allocate(share);
  builder_.launch_copy(Permute{share, of_share, own, true});
  builder_.release(of_piece);
  builder_.release(of_share);
  return share;
}

View UnevenHeads::to_tokens(const View& share, const View& form) {
  const int own = static_cast<int>(own_heads().size());
  const View of_share = allocate_by_head(share, own);
  builder_.launch_copy(Permute{share, of_share, own, false});
  const View of_piece = allocate_by_head(form, kv_heads_);
  exchange(of_piece, of_share, *form.layout, false);
  const View piece = builder_.allocate(form);
  builder_.launch_copy(Permute{piece, of_piece, kv_heads_, true});
  builder_.release(of_piece);
  builder_.release(of_share);
  return piece;
}

Range UnevenHeads::own_heads() const {
  return head_share({0, kv_heads_}, group_.size, group_.index_of(builder_.rank()));
}

// [KV head][rows][batch][heads of one KV head][dim].
View UnevenHeads::allocate_by_head(const View& whole, int kv_heads) {
  View split = whole.over(unnamed_(whole.layout->rows() * kv_heads));
  split.heads = static_cast<std::int16_t>(whole.heads / kv_heads);
  return builder_.allocate(split);
}

// Both buffers are made of parts of one size: one KV head's rows of one member's piece.
void UnevenHeads::exchange(const View& of_piece, const View& of_share, const TokenSet& piece,
                           bool to_heads) {
  const int self = group_.index_of(builder_.rank());
  const Range own = own_heads();
  const auto piece_part = [&](Index head) {
    return of_piece.rows_from(head * piece.rows(), piece);
  };
  const auto share_part = [&](Index head, int member) {
    return of_share.rows_from(((head - own.begin) * group_.size + member) * piece.rows(), piece);
  };
  const auto post = [&](bool sends, int member, const View& part) {
    sends ? builder_.send(group_.rank(member), part.region())
          : builder_.receive(group_.rank(member), part.region());
  };
  for (Index head = own.begin; head < own.end; ++head) {
    const std::array parts{piece_part(head), share_part(head, self)};
    builder_.copy(parts.at(to_heads ? 0 : 1), parts.at(to_heads ? 1 : 0), piece);
  }
  for (int member = 0; member < group_.size; ++member) {
    if (member == self) continue;
    const Range theirs = head_share({0, kv_heads_}, group_.size, member);
    for (Index head = theirs.begin; head < theirs.end; ++head) {
      post(to_heads, member, piece_part(head));
    }
    for (Index head = own.begin; head < own.end; ++head) {
      post(!to_heads, member, share_part(head, member));
    }
  }
  builder_.wait(builder_.all_to_all(kCollectiveStream, group_, false));
}

}  // namespace ringcast

#pragma once

#include <memory>
#include <optional>

#include "sim/strategy/part.hpp"

namespace ringcast {

// The heads that member `index` of `groups` works on. With fewer heads than groups, one is shared.
inline Range head_share(Range heads, int groups, int index) {
  const Index first = heads.begin + heads.size() * index / groups;
  return {first, first + std::max<Index>(1, heads.size() / groups)};
}

// Ulysses' all-to-all: the group trades its pieces of a shard for shares of the heads, runs the
// inner part on the whole shard, and trades back.
class HeadExchange final : public Part {
 public:
  HeadExchange(Builder& builder, const Habits& habits, Group group, const TokenSet& shard,
               std::unique_ptr<Part> inner)
      : Part(builder, habits), group_(group), shard_(shard), inner_(std::move(inner)) {}

  Sections forward(Tensors& tensors) override;
  Sections backward(Tensors& tensors) override;

 private:
  struct Transfer {
    std::optional<View> staged;
    View arriving;
    Ticket ticket;
  };

  Transfer post(const View& input, bool staged);
  Transfer start_to_heads(const View& piece);
  View finish_to_heads(const Transfer& transfer);
  Transfer start_to_tokens(const View& share);
  View finish_to_tokens(const Transfer& transfer, const View& form);
  View arrive(const Transfer& transfer);
  [[nodiscard]] bool transposes_again(const View& share) const;

  Group group_;
  const TokenSet& shard_;
  std::unique_ptr<Part> inner_;
  Tensors shares_;
};

}  // namespace ringcast

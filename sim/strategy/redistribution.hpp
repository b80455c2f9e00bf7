#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "sim/strategy/part.hpp"
#include "sim/support/gallop.hpp"

namespace ringcast {

// Which member holds each token.
class Ownership {
 public:
  explicit Ownership(std::span<const TokenSet* const> shards);

  // Calls `visit(member, part)` for each held part of `tokens`, which are in order.
  template <class Visit>
  void for_each_part(std::span<const Range> tokens, Visit visit) const {
    auto first = parts_.begin();
    for (const Range range : tokens) {
      first = gallop(first, parts_.end(),
                     [&](const Held& part) { return part.tokens.end <= range.begin; });
      for (auto held = first; held != parts_.end() && held->tokens.begin < range.end; ++held) {
        visit(held->member, held->tokens.within(range));
      }
    }
  }

 private:
  struct Held {
    Range tokens;
    int member;
  };
  std::vector<Held> parts_;
};

// One all-to-all of unequal parts that gives every member the keys it wants, and its transpose,
// which sums their gradients back: MagiAttention's group-cast and group-reduce.
class Redistribution {
 public:
  // From which member `receiver` gets the tokens that `owner` owns.
  using SourceOf = std::function<int(int receiver, int owner)>;

  // A transfer between its posting and its unpacking.
  struct InFlight {
    Kv from;
    Kv packed;
    Kv arriving;
    Ticket ticket;
  };

  Redistribution(const Ownership& ownership, std::vector<std::vector<Range>> wanted,
                 SourceOf source_of);

  // In token order.
  [[nodiscard]] const TokenSet& wanted(int member) const { return members_[member].wanted; }

  [[nodiscard]] InFlight start_cast(Builder& builder, Group group, const Kv& held, Stream stream,
                                    bool native) const;
  // Gives a new tensor over wanted(member).
  Kv finish_cast(Builder& builder, Group group, const InFlight& flight) const;

  [[nodiscard]] InFlight start_reduce(Builder& builder, Group group, const Kv& gradients,
                                      Stream stream, bool native) const;
  // Adds into `sum`, which is over the held tokens, and releases the gradients.
  void finish_reduce(Builder& builder, Group group, const InFlight& flight, const Kv& sum) const;

 private:
  struct Member {
    TokenSet wanted;
    TokenSet outgoing;  // By receiver; a token is there once for each that wants it.
    TokenSet incoming;  // By source.
    TokenSet kept;      // Wanted, and already here.
  };

  [[nodiscard]] Index rows(int source, int receiver) const {
    return rows_[static_cast<std::size_t>(receiver) * wanted_.size() + source];
  }
  [[nodiscard]] Runs between(std::span<const int> sources, std::span<const int> receivers) const;
  InFlight start(Builder& builder, Group group, const Kv& from, bool casts, Stream stream,
                 bool native) const;

  const Ownership& ownership_;
  std::vector<std::vector<Range>> wanted_;
  SourceOf source_of_;
  std::vector<std::int32_t> rows_;
  std::deque<Member> members_;
};

}  // namespace ringcast

#include "sim/workload/documents.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "sim/support/error.hpp"
#include "sim/support/limits.hpp"
#include "sim/support/units.hpp"

namespace ringcast {
namespace {

std::vector<Lengths> concatenated(std::span<const Index> documents, Index tokens) {
  std::vector<Lengths> packs;
  Index room = 0;
  for (Index left : documents) {
    while (left > 0) {
      if (room == 0) {
        packs.emplace_back();
        room = tokens;
      }
      const Index piece = std::min(left, room);
      push_document(packs.back(), piece);
      left -= piece;
      room -= piece;
    }
  }
  if (room > 0 && packs.size() > 1) packs.pop_back();
  return packs;
}

std::vector<Lengths> packed_in_order(const Lengths& documents, Index tokens) {
  std::vector<Lengths> packs;
  Index room = 0;
  for (const Index length : documents) {
    if (length > room) {
      packs.emplace_back();
      room = tokens;
    }
    push_document(packs.back(), length);
    room -= length;
  }
  return packs;
}

std::vector<Lengths> packed_by_best_fit(Lengths documents, Index tokens) {
  std::sort(documents.rbegin(), documents.rend());
  std::vector<Lengths> packs;
  std::multimap<Index, std::size_t> by_room;
  for (const Index length : documents) {
    auto fullest = by_room.lower_bound(length);
    if (fullest == by_room.end()) {
      fullest = by_room.emplace(tokens, packs.size());
      packs.emplace_back();
    }
    auto pack = by_room.extract(fullest);
    push_document(packs[pack.mapped()], length);
    pack.key() -= length;
    if (pack.key() > 0) by_room.insert(std::move(pack));
  }
  return packs;
}

}  // namespace

void push_document(Lengths& lengths, Index length) {
  if (std::ssize(lengths) == limits::kDocuments) {
    throw InputError("a pack holds more than the limit of {} documents", limits::kDocuments);
  }
  lengths.push_back(length);
}

Index total_of(const Lengths& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), Index{0});
}

double area_of(const Lengths& lengths) {
  double area = 0;
  for (const Index length : lengths) area += static_cast<double>(length * length);
  return area;
}

std::vector<Lengths> pack_documents(std::span<const Index> documents, Index tokens,
                                    Packing packing) {
  Index pieces = 0;
  for (const Index length : documents) pieces += ceil_div(length, tokens);
  if (pieces > limits::kTotalDocuments) {
    throw InputError("cut to {} tokens, it has more than the limit of {} documents; give a sample",
                     tokens, limits::kTotalDocuments);
  }
  if (packing == Packing::concatenate) return concatenated(documents, tokens);
  Lengths cut;
  for (const Index length : documents) {
    cut.insert(cut.end(), length / tokens, tokens);
    if (length % tokens > 0) cut.push_back(length % tokens);
  }
  return packing == Packing::in_order ? packed_in_order(cut, tokens)
                                      : packed_by_best_fit(std::move(cut), tokens);
}

}  // namespace ringcast

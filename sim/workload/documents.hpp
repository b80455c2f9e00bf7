#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/support/names.hpp"
#include "sim/workload/slice.hpp"

namespace ringcast {

// Of the documents in a pack, or in a data set.
using Lengths = std::vector<Index>;

// Refuses a pack past the limit on documents.
void push_document(Lengths& lengths, Index length);

Index total_of(const Lengths& lengths);
// The sum of the squares, which attention's cost follows.
double area_of(const Lengths& lengths);

// How a trainer makes packs of a data set.
enum class Packing : std::uint8_t {
  concatenate,  // Joins all documents and cuts the stream, as pre-training does.
  best_fit,     // Longest first, each whole into the fullest pack that has room.
  in_order,     // Each whole into the current pack, or else into a new one.
};
constexpr auto names_of(Packing /*tag*/) {
  return name_list("concatenate", "best_fit", "in_order");
}

// Packs of at most `tokens`. A longer document is cut into pieces of that length. What is left at
// the end of a concatenation is dropped, unless it is all there is.
std::vector<Lengths> pack_documents(std::span<const Index> documents, Index tokens,
                                    Packing packing);

}  // namespace ringcast

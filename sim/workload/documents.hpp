// Document lengths, and the ways in which a trainer packs documents into sequences.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/support/names.hpp"
#include "sim/workload/slice.hpp"

namespace ringcast {

// The lengths of the documents in a pack, or in a data set.
using Lengths = std::vector<Index>;

// Appends a length. Throws if the pack already has the most documents allowed.
void push_document(Lengths& lengths, Index length);

Index total_of(const Lengths& lengths);
// A pack's area is the sum of its squared lengths. Attention's cost is roughly proportional to it.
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

// Makes packs of at most `tokens`. A longer document is cut into pieces of that length. With
// `concatenate`, a last pack that is not full is dropped, unless it is the only one.
std::vector<Lengths> pack_documents(std::span<const Index> documents, Index tokens,
                                    Packing packing);

}  // namespace ringcast
